//! The calls of the OCI distribution specification, for one repository. Every digest is verified.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use http::{Method, StatusCode};
use reqwest::{Client, RequestBuilder, Response, redirect};
use sha2::{Digest, Sha256};
use url::Url;

use super::auth::{self, Authorization};
use super::response::{self, MAX_JSON_BYTES, Refusal, successful, unreachable};
use crate::config::Reference;
use crate::net::outbound;

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// The others are asked for too, so that an image is refused for what it is, and not as missing.
const MANIFESTS: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json";

const DIGEST: &str = "docker-content-digest";

const MAX_REDIRECTS: usize = 5;

const TIMEOUT: Duration = Duration::from_secs(10);
const BLOB_TIMEOUT: Duration = Duration::from_secs(300);

pub struct Repository {
    http: Client,
    /// `/v2/NAME/` at the registry.
    url: Url,
    /// The name under which Docker keeps its credentials.
    server: String,
    name: String,
    authorization: Authorization,
    /// Whether a download has begun or has been refused as one too many, or credentials have been refused.
    pub has_used_quota: bool,
}

pub fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

impl Repository {
    pub async fn open(Reference { host, repository, .. }: &Reference) -> Result<Self> {
        // The library would send credentials on a second redirect within another origin.
        let within_origin = redirect::Policy::custom(|hop| {
            let is_near = hop.url().origin() == hop.previous()[0].origin();
            if is_near && hop.previous().len() <= MAX_REDIRECTS { hop.follow() } else { hop.stop() }
        });
        let http = outbound::client().redirect(within_origin).timeout(TIMEOUT).build()?;
        let (host, server) = match host.as_str() {
            "docker.io" | "index.docker.io" => {
                ("registry-1.docker.io", "https://index.docker.io/v1/")
            }
            other => (other, other),
        };
        let mut url: Url = format!("https://{host}/v2/").parse()?;
        if auth::is_loopback(&url) {
            let plain: Url = format!("http://{host}/v2/").parse()?;
            // A server that wants TLS says so with a 400, or hangs up.
            let answer = http.get(plain.clone()).send().await;
            if answer.map_or_else(|it| it.is_timeout(), |it| it.status() != StatusCode::BAD_REQUEST)
            {
                url = plain;
            }
        }
        let (url, name) = (url.join(&format!("./{repository}/"))?, repository.clone());
        Ok(Self {
            http,
            url,
            server: server.into(),
            name,
            authorization: Authorization::None,
            has_used_quota: false,
        })
    }

    /// Changes when the credentials for it do.
    pub async fn credentials_digest(&self) -> String {
        digest_of(format!("{:?}", auth::credentials(&self.server).await).as_bytes())
    }

    /// It costs little, and registries that limit pulls do not count it. None if the registry does not say.
    pub async fn manifest_digest(&mut self, version: &str) -> Result<Option<String>> {
        let path = format!("manifests/{version}");
        match self.send(Method::HEAD, &path, |it| it.header(ACCEPT, MANIFESTS)).await {
            Ok(response) => Ok(header(&response, DIGEST).map(String::from)),
            // Another request would count against the account.
            Err(error) if self.has_used_quota => Err(error),
            Err(_) => Ok(None),
        }
    }

    pub async fn manifest(&mut self, version: &str) -> Result<Bytes> {
        let path = format!("manifests/{version}");
        let response = self.send(Method::GET, &path, |it| it.header(ACCEPT, MANIFESTS)).await?;
        let claims = [Some(version), header(&response, DIGEST)];
        let expected =
            claims.into_iter().flatten().find(|it| it.starts_with("sha256:")).map(String::from);
        let manifest = response::read(response, MAX_JSON_BYTES).await?;
        expected.map_or(Ok(()), |digest| verify("manifest", &manifest, &digest))?;
        Ok(manifest)
    }

    pub async fn blob(&mut self, digest: &str, size: usize) -> Result<Bytes> {
        let path = format!("blobs/{digest}");
        let response = self.send(Method::GET, &path, |it| it.timeout(BLOB_TIMEOUT)).await?;
        let blob = response::read(response, size).await?;
        verify("component", &blob, digest).map(|()| blob)
    }

    pub async fn put_blob(&mut self, blob: Bytes) -> Result<()> {
        let started =
            self.send(Method::POST, "blobs/uploads/", |it| it.header("content-length", 0)).await?;
        let place = header(&started, LOCATION.as_str()).and_then(|it| started.url().join(it).ok());
        let mut place = place.context("the registry gave no place to upload to")?;
        place.query_pairs_mut().append_pair("digest", &digest_of(&blob));
        let upload = |request: RequestBuilder| {
            request
                .timeout(BLOB_TIMEOUT)
                .header(CONTENT_TYPE, "application/octet-stream")
                .body(blob.clone())
        };
        self.send(Method::PUT, place.as_str(), upload).await.map(drop)
    }

    pub async fn put_manifest(&mut self, tag: &str, manifest: Bytes) -> Result<()> {
        let upload = |it: RequestBuilder| it.header(CONTENT_TYPE, MANIFEST).body(manifest.clone());
        self.send(Method::PUT, &format!("manifests/{tag}"), upload).await.map(drop)
    }

    /// `path` is within the repository, or a whole URL. Only the registry's own origin gets credentials.
    async fn send(
        &mut self,
        method: Method,
        path: &str,
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response> {
        let (http, url) = (self.http.clone(), self.url.join(path)?);
        let own = self.url.origin();
        // Blobs often lie on another host.
        let send = async |authorization: &Authorization| {
            let mut url = url.clone();
            for _ in 0..=MAX_REDIRECTS {
                let request = finish(http.request(method.clone(), url.clone()));
                let request =
                    if url.origin() == own { authorization.apply(request) } else { request };
                let response = request.send().await.map_err(unreachable)?;
                match header(&response, LOCATION.as_str())
                    .filter(|_| response.status().is_redirection())
                {
                    Some(location) => url = response.url().join(location)?,
                    None => return Ok(response),
                }
            }
            bail!("the registry redirects more than {MAX_REDIRECTS} times")
        };
        let mut response = send(&self.authorization).await?;
        // Some registries answer a token that has expired with these, and no challenge.
        if matches!(response.status().as_u16(), 400 | 403)
            && self.authorization != Authorization::None
        {
            self.authorization = Authorization::None;
            response = send(&self.authorization).await?;
        }
        if response.status() == StatusCode::UNAUTHORIZED
            && response.url().origin() == self.url.origin()
        {
            let credential = auth::credentials(&self.server).await;
            let advice = match &credential {
                Ok(_) => format!("cannot get in with Docker's credentials for {}", self.server),
                Err(why) => format!("{why}; run `docker login {}`", self.server),
            };
            let challenge = header(&response, WWW_AUTHENTICATE.as_str()).unwrap_or_default();
            let scope = format!(
                "repository:{}:{}",
                self.name,
                if method.is_safe() { "pull" } else { "pull,push" }
            );
            let has_credential = credential.is_ok();
            let authorization =
                auth::answer(&http, &self.url, challenge, &scope, credential.ok()).await;
            let refusal = authorization.as_ref().err().and_then(|it| it.downcast_ref::<Refusal>());
            self.has_used_quota |= refusal.is_some_and(|it| {
                it.status == 429 || (has_credential && it.status.is_client_error())
            });
            self.authorization = authorization.context(advice.clone())?;
            response = send(&self.authorization).await?;
            if matches!(response.status().as_u16(), 401 | 403) {
                self.has_used_quota |= has_credential;
                return successful(response).await.context(advice);
            }
        }
        let status = response.status();
        self.has_used_quota |= status == StatusCode::TOO_MANY_REQUESTS
            || (method == Method::GET && status.is_success());
        successful(response).await
    }
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn verify(what: &str, bytes: &[u8], expected: &str) -> Result<()> {
    let found = digest_of(bytes);
    ensure!(
        found == expected,
        "the {what} does not match its digest: expected {expected}, found {found}"
    );
    Ok(())
}
