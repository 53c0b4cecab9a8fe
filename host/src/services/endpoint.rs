//! A model's server, which takes JSON at one URL.

use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use http::HeaderMap;
use serde_json::Value;
use url::Url;

use super::service::exchange;
use crate::net::client::Client;
use crate::net::connector::Connector;

pub struct Endpoint {
    client: Client,
    url: Url,
    credentials: HeaderMap,
}

impl Endpoint {
    pub fn new(connector: &Connector, url: Url, credentials: HeaderMap) -> Box<Self> {
        Box::new(Self { client: Client::new(connector.clone()), url, credentials })
    }

    /// Gives the status, and a reply of at `most` this size.
    pub async fn post(
        &self,
        body: &Value,
        most: ByteSize,
        timeout: Duration,
    ) -> Result<(u16, Bytes), String> {
        let (headers, body) = (self.credentials.clone(), Some(body.to_string().into()));
        exchange(&self.client, &self.url, headers, body, most, timeout).await
    }
}
