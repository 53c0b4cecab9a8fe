//! A server that policies' calls go to: its connections, its credentials, and one exchange with it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use http::header::{ACCEPT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use serde_json::Value;
use url::Url;

use crate::config::{Secret, Token};
use crate::net::body::{self, ReadError, Room};
use crate::net::client::{Address, Client};
use crate::net::connector::Connector;
use crate::net::headers::JSON;
use crate::net::oauth::{self, Grant, OAuth};
use crate::net::outbound;

/// For a model's server that is busy or fails.
const RETRIES: u32 = 2;

pub struct Endpoint {
    client: Client,
    credentials: HeaderMap,
    oauth: Option<Arc<OAuth>>,
}

pub struct Answer {
    pub status: u16,
    pub body: Bytes,
    headers: HeaderMap,
    /// The token that the request had.
    grant: Option<Arc<Grant>>,
}

impl Endpoint {
    pub fn new(
        connector: Connector,
        credentials: HeaderMap,
        token: &Option<Token>,
    ) -> anyhow::Result<Box<Self>> {
        Ok(Box::new(Self { client: Client::new(connector), credentials, oauth: OAuth::of(token)? }))
    }

    /// Asks a model, for which a repeat does no harm.
    pub async fn ask(
        &self,
        url: &Url,
        body: &Value,
        most: ByteSize,
        timeout: Duration,
    ) -> Result<Answer, String> {
        let (body, mut attempts) = (Some(Bytes::from(body.to_string())), 0);
        loop {
            let answer = self.exchange(url, HeaderMap::new(), body.clone(), most, timeout).await?;
            attempts += 1;
            match outbound::pause_before_retry(answer.status, &answer.headers, attempts) {
                Some(pause) if attempts <= RETRIES => tokio::time::sleep(pause).await,
                _ => return Ok(answer),
            }
        }
    }

    /// A POST of JSON, or with no body a GET. It follows no redirect, and reads a reply of at `most` this size.
    pub async fn exchange(
        &self,
        url: &Url,
        mut headers: HeaderMap,
        body: Option<Bytes>,
        most: ByteSize,
        timeout: Duration,
    ) -> Result<Answer, String> {
        headers.extend(self.credentials.clone());
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let method = body.as_ref().map_or(Method::GET, |_| Method::POST);
        headers.extend(body.as_ref().map(|_| (CONTENT_TYPE, JSON)));
        let late = || format!("gave no reply within {}", humantime::format_duration(timeout));
        let exchange = async {
            let address = Address::new(url).map_err(|error| error.to_string())?;
            let mut is_first = true;
            let (response, grant) = loop {
                let (grant, mut headers) = (oauth::grant(&self.oauth).await?, headers.clone());
                grant.iter().for_each(|it| it.authorize(&mut headers));
                let sent = self.client.send(method.clone(), &address, headers, body.as_slice());
                let response = sent.await.map_err(|error| error.to_string())?;
                let is_stale = grant.as_ref().is_some_and(|it| it.is_stale(response.status()));
                if !(is_stale && std::mem::take(&mut is_first)) {
                    break (response, grant);
                }
            };
            let (head, mut body) = response.into_parts();
            match body::read(&mut body, most.0, Room::Unlimited, timeout).await {
                Ok(body) => {
                    Ok(Answer { status: head.status.as_u16(), body, headers: head.headers, grant })
                }
                Err(ReadError::TooLarge | ReadError::NoRoom) => {
                    Err(format!("gave a reply larger than the limit of {most}"))
                }
                Err(ReadError::Stalled) => Err(late()),
                Err(ReadError::Broken(cause)) => Err(format!("broke off the connection: {cause}")),
            }
        };
        tokio::time::timeout(timeout, exchange).await.unwrap_or_else(|_| Err(late()))
    }
}

impl Answer {
    /// Servers quote a token that they refuse, and some echo every header, in JSON or in a URL.
    pub fn text_without<'a>(&'a self, secrets: impl Iterator<Item = &'a Secret>) -> String {
        // What stands before a space is a scheme, such as `Token`.
        let secrets = secrets.filter_map(|secret| secret.expose().rsplit(' ').next());
        let spellings =
            secrets.chain(self.grant.as_deref().map(Grant::secret)).flat_map(|secret| {
                let encoded = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
                [
                    secret.to_owned(),
                    secret.replace('/', r"\/"),
                    secret.replace('=', r"\u003d"),
                    secret.replace('+', r"\u002B"),
                    encoded,
                ]
            });
        let text = String::from_utf8_lossy(&self.body).into_owned();
        spellings.fold(text, |text, it| text.replace(&it, "[secret]"))
    }
}
