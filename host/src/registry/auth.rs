//! Answers a registry's challenge, with the credentials that `docker login` has saved.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use reqwest::{Client, RequestBuilder};
use serde_json::Value;
use url::Url;

use super::response::{self, MAX_JSON_BYTES};
use crate::a2a::error::excerpt;

const HELPER_TIMEOUT: Duration = Duration::from_secs(10);

/// How requests say who is calling.
#[derive(Default, PartialEq)]
pub enum Authorization {
    #[default]
    None,
    Basic(String, String),
    Bearer(String),
}

impl Authorization {
    pub fn apply(&self, request: RequestBuilder) -> RequestBuilder {
        match self {
            Self::None => request,
            Self::Basic(user, password) => request.basic_auth(user, Some(password)),
            Self::Bearer(token) => request.bearer_auth(token),
        }
    }
}

/// They are read for each challenge, so a rotated password needs no restart. `server` is the
/// name that Docker keeps them under. An error says why there are none, and a registry may need none.
pub async fn credentials(server: &str) -> Result<DockerCredential, String> {
    let server = server.to_owned();
    let read = tokio::task::spawn_blocking(move || docker_credential::get_credential(&server));
    let Ok(Ok(read)) = tokio::time::timeout(HELPER_TIMEOUT, read).await else {
        return Err(format!("Docker's credential helper gave no answer within {HELPER_TIMEOUT:?}"));
    };
    read.map_err(|error| match error {
        CredentialRetrievalError::NoCredentialConfigured => {
            "Docker has no credentials for it".into()
        }
        CredentialRetrievalError::ConfigNotFound | CredentialRetrievalError::ConfigReadError => {
            "Docker's config.json is missing, unreadable or not JSON".into()
        }
        CredentialRetrievalError::HelperFailure { helper, stdout, stderr } => {
            format!("{helper} failed: {:?}", excerpt(format!("{stderr} {stdout}").trim(), 200))
        }
        other => format!("Docker's credentials are unusable ({other})"),
    })
}

/// `challenge` is the `WWW-Authenticate` of the registry at `registry`.
pub async fn answer(
    http: &Client,
    registry: &Url,
    challenge: &str,
    scope: &str,
    credential: Option<DockerCredential>,
) -> Result<Authorization> {
    let (basic, identity) = match credential {
        Some(DockerCredential::UsernamePassword(user, password)) => {
            (Authorization::Basic(user, password), None)
        }
        Some(DockerCredential::IdentityToken(token)) => (Authorization::None, Some(token)),
        None => (Authorization::None, None),
    };
    let Some(parameters) = bearer_parameters(challenge) else { return Ok(basic) };
    let realm: Option<Url> = parameters.get("realm").and_then(|realm| realm.parse().ok());
    let realm = realm.context("the registry names no server for tokens")?;
    ensure!(
        realm.scheme() == "https" || (registry.scheme() == "http" && is_loopback(&realm)),
        "the registry's server for tokens does not use HTTPS"
    );
    let mut fields = vec![("scope", scope)];
    fields.extend(parameters.get("service").map(|service| ("service", *service)));
    let request = match &identity {
        None => basic.apply(http.get(realm).query(&fields)),
        Some(token) => {
            fields.extend([("grant_type", "refresh_token"), ("client_id", "modalgate")]);
            let mut form = url::form_urlencoded::Serializer::new(String::new());
            let form = form.extend_pairs(&fields).append_pair("refresh_token", token).finish();
            http.post(realm).header("content-type", "application/x-www-form-urlencoded").body(form)
        }
    };
    let granted =
        response::successful(request.send().await.map_err(response::unreachable)?).await?;
    let granted: Value =
        serde_json::from_slice(&response::read(granted, MAX_JSON_BYTES).await?).unwrap_or_default();
    let token = granted["token"].as_str().or(granted["access_token"].as_str());
    Ok(Authorization::Bearer(token.context("the registry gave no token")?.into()))
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Domain(name)) => name == "localhost",
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Those of a `Bearer` challenge. Only a scope holds a comma, and the caller knows its own scope.
fn bearer_parameters(challenge: &str) -> Option<BTreeMap<String, &str>> {
    let (_, list) =
        challenge.split_once(' ').filter(|(it, _)| it.eq_ignore_ascii_case("bearer"))?;
    let pairs = list.split(',').filter_map(|pair| pair.split_once('='));
    Some(
        pairs
            .map(|(key, it)| (key.trim().to_ascii_lowercase(), it.trim().trim_matches('"')))
            .collect(),
    )
}
