//! Calls to a running proxy's admin API.

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use reqwest::{Method, RequestBuilder, Response};
use serde_json::Value;

use crate::config::HttpUrl;
use crate::net::outbound;

/// Never a flag, which would show in the process list.
const TOKEN_VARIABLE: &str = "MODALGATE_ADMIN_TOKEN";

#[derive(Args)]
pub struct Admin {
    /// The proxy's admin address. Its token, if it has one, is read from MODALGATE_ADMIN_TOKEN
    #[arg(
        id = "admin",
        long,
        global = true,
        value_name = "URL",
        env = "MODALGATE_ADMIN",
        default_value = "http://127.0.0.1:9090"
    )]
    pub url: HttpUrl,
}

impl Admin {
    pub async fn get(&self, path: &[&str]) -> Result<Value> {
        self.call(Method::GET, path, |request| request).await
    }

    /// `path` lies under `/api/v1`, and `finish` adds a query or a body.
    pub async fn call(
        &self,
        method: Method,
        path: &[&str],
        finish: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Value> {
        json(self.open(method, path, finish).await?).await
    }

    /// As [`Self::call`], for a body that is read as it comes.
    pub async fn open(
        &self,
        method: Method,
        path: &[&str],
        finish: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response> {
        let mut url = self.url.under("api/v1");
        url.path_segments_mut().expect("an http URL has a path").extend(path);
        let mut request = finish(outbound::client().build()?.request(method, url));
        if let Ok(token) = std::env::var(TOKEN_VARIABLE) {
            request = request.bearer_auth(token.trim());
        }
        let response = request.send().await.map_err(|error| {
            anyhow!(
                "cannot reach {}: {}",
                self.url.origin().ascii_serialization(),
                outbound::cause(error)
            )
        });
        let response =
            response.context("is `modalgate serve` running? --admin gives its address")?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        match json(response).await?["error"].as_str() {
            _ if status == 401 => bail!("the admin API wants its token; set {TOKEN_VARIABLE}"),
            Some(error) => bail!("{error}"),
            None => {
                bail!("HTTP {status}: --admin must be the admin address, not the one for traffic")
            }
        }
    }
}

async fn json(response: Response) -> Result<Value> {
    let status = response.status();
    response
        .json()
        .await
        .with_context(|| format!("HTTP {status}: that is not modalgate's admin API"))
}
