//! A small A2A 1.0 client, for the commands that call agents. Depends on `a2a` and `config`.

use anyhow::{Context, Result, anyhow, bail};
use base64::Engine;
use bytes::Bytes;
use http::HeaderMap;
use serde_json::{Value, json};

use crate::a2a::card::{self, Card};
use crate::a2a::error::excerpt;
use crate::a2a::reply::Reply;
use crate::a2a::sse::{self, Events};
use crate::a2a::{VERSION, VERSION_HEADER, media};
use crate::config::HttpUrl;

pub struct Client(reqwest::Client);

/// The responses to one call: one, or those of a stream.
pub struct Responses {
    http: reqwest::Response,
    /// None unless the reply is a stream.
    events: Option<Events>,
}

impl Client {
    /// For agents on the same host as `agent`. Every request carries `headers`.
    pub fn new(agent: &HttpUrl, mut headers: HeaderMap) -> Result<Self> {
        headers.entry(VERSION_HEADER).or_insert(http::HeaderValue::from_static(VERSION));
        Ok(Self(builder(agent).default_headers(headers).build()?))
    }

    pub async fn send(&self, agent: &HttpUrl, message: Value, stream: bool) -> Result<Responses> {
        let method = if stream { "SendStreamingMessage" } else { "SendMessage" };
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": { "message": message } });
        let endpoint = self
            .card(agent)
            .await
            .map_or_else(|| url::Url::clone(agent), |card| card.endpoint(agent));
        let http = self
            .0
            .post(endpoint)
            .json(&call)
            .send()
            .await
            .map_err(|error| unreachable(agent, error))?;
        let is_stream = http
            .headers()
            .get("content-type")
            .is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"));
        Ok(Responses { http, events: is_stream.then(Events::default) })
    }

    /// Without a card the URL itself is called, which gives the better error.
    async fn card(&self, agent: &HttpUrl) -> Option<Card> {
        let response = self.0.get(agent.under(card::PATHS[0])).send().await.ok()?;
        Card::parse(&response.bytes().await.ok()?).ok()
    }
}

impl Responses {
    /// The value of the header `Modalgate-NAME`.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.http.headers().get(format!("modalgate-{name}"))?.to_str().ok()
    }

    pub async fn next(&mut self) -> Result<Option<(Value, Reply)>> {
        let Some(json) = self.next_json().await? else { return Ok(None) };
        let reply = Reply::parse(&json).with_context(|| {
            let start = excerpt(&String::from_utf8_lossy(&json), 200);
            format!("the answer is not JSON-RPC: HTTP {}: {start}", self.http.status())
        })?;
        Ok(Some((serde_json::from_slice(&json)?, reply)))
    }

    async fn next_json(&mut self) -> Result<Option<Bytes>> {
        let Some(events) = &mut self.events else {
            let mut body = Vec::new();
            while let Some(chunk) = self.http.chunk().await? {
                body.extend(chunk);
            }
            // From here on it reads as a stream that has ended.
            self.events = Some(Events::default());
            return Ok(Some(body.into()));
        };
        loop {
            if let Some(data) =
                std::iter::from_fn(|| events.pop()).find_map(|event| sse::data(&event))
            {
                return Ok(Some(data));
            }
            let Some(chunk) = self.http.chunk().await.context("the stream broke off")? else {
                return Ok(None);
            };
            events.push(&chunk);
        }
    }
}

/// A proxy from the environment could not reach this machine's own addresses.
pub fn builder(url: &HttpUrl) -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    let builder = builder.connect_timeout(std::time::Duration::from_secs(10));
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        builder.no_proxy()
    } else {
        builder
    }
}

pub fn unreachable(url: &HttpUrl, error: reqwest::Error) -> anyhow::Error {
    anyhow!(
        "cannot reach {}: {}",
        url.origin().ascii_serialization(),
        anyhow::Error::from(error).root_cause()
    )
}

pub fn message(parts: Vec<Value>) -> Value {
    json!({ "messageId": uuid::Uuid::new_v4().to_string(), "role": "ROLE_USER", "parts": parts })
}

/// A file's part, typed by its first bytes, else by its name.
pub fn file_part(name: &str, content: &[u8]) -> Value {
    let media_type =
        media::classify(None, Some(name), &content[..content.len().min(media::HEAD_BYTES)]);
    let raw = base64::engine::general_purpose::STANDARD.encode(content);
    json!({ "raw": raw, "mediaType": media_type.ok(), "filename": name })
}

/// Turns a JSON-RPC error into ours.
pub fn check(response: &Value) -> Result<()> {
    match &response["error"] {
        Value::Null => Ok(()),
        error => match error["message"].as_str() {
            Some(message) => bail!("{message} (code {})", error["code"]),
            None => bail!("{error}"),
        },
    }
}

/// What the agent says in a result, a string for each part.
pub fn texts(result: &Value) -> Vec<String> {
    let artifacts = result["task"]["artifacts"].as_array().into_iter().flatten();
    let others = [
        &result["artifactUpdate"]["artifact"],
        &result["message"],
        &result["task"]["status"]["message"],
        &result["statusUpdate"]["status"]["message"],
    ];
    let parts = artifacts.chain(others).filter_map(|holder| holder["parts"].as_array()).flatten();
    let text =
        |part: &Value| match (part["text"].as_str().or(part["url"].as_str()), part.get("data")) {
            (Some(text), _) => text.to_owned(),
            (None, Some(data)) => format!("{data:#}"),
            (None, None) => {
                let [name, media_type] =
                    ["filename", "mediaType"].map(|key| part[key].as_str().unwrap_or("?"));
                format!("[the file {name} ({media_type}); --json prints its content]")
            }
        };
    parts.map(text).collect()
}
