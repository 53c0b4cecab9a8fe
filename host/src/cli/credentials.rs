//! What the commands that call agents send with each request.

use anyhow::{Context, Result};
use clap::Args;
use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

#[derive(Args)]
pub struct Credentials {
    /// A bearer token. The variable keeps it out of the process list
    #[arg(long, env = "MODALGATE_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A request header; may be repeated
    #[arg(long, short = 'H', value_name = "NAME: VALUE", value_parser = parse_header)]
    header: Vec<(HeaderName, HeaderValue)>,
}

impl Credentials {
    pub fn headers(self) -> Result<HeaderMap> {
        let mut headers = HeaderMap::from_iter(self.header);
        if let Some(token) = self.token.filter(|token| !token.is_empty()) {
            let value = format!("Bearer {}", token.trim()).parse();
            headers
                .entry(AUTHORIZATION)
                .or_insert(value.context("the token has a character that HTTP does not allow")?);
        }
        Ok(headers)
    }
}

fn parse_header(text: &str) -> Result<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once(':').context("expected NAME: VALUE")?;
    Ok((name.trim().parse()?, value.trim().parse()?))
}
