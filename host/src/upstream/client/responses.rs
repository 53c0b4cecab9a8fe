//! The responses to one call: one, or those of a stream.

use std::collections::VecDeque;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use serde_json::Value;

use crate::a2a::call::without_mark;
use crate::a2a::error::excerpt;
use crate::a2a::protocol::Protocol;
use crate::a2a::reply::Reply;
use crate::a2a::sse::{self, Events};
use crate::a2a::translate::{Translator, rest03};
use crate::net::body::cause;
use crate::net::client::ReplyBody;
use crate::upstream::headers::content_type;
use crate::upstream::journal::Page;

pub struct Responses {
    http: http::Response<ReplyBody>,
    pub is_stream: bool,
    events: Events,
    has_ended: bool,
    protocol: Protocol,
    translator: Option<Translator>,
    /// In JSON-RPC 1.0.
    ready: VecDeque<Bytes>,
    page: Option<Page>,
}

impl Responses {
    pub(super) fn new(http: http::Response<ReplyBody>, page: Option<Page>) -> Self {
        let media_type = content_type(http.headers()).into_owned();
        let is_stream = media_type == sse::MEDIA_TYPE || sse::is_ndjson(&media_type);
        Self {
            http,
            is_stream,
            events: Events::new(sse::is_ndjson(&media_type)),
            has_ended: false,
            protocol: Protocol::V1,
            translator: None,
            ready: VecDeque::new(),
            page,
        }
    }

    pub(super) fn translated(self, protocol: Protocol, translator: Translator) -> Self {
        Self { protocol, translator: Some(translator), ..self }
    }

    pub fn status(&self) -> StatusCode {
        self.http.status()
    }

    /// The value of the header `Modalgate-NAME`.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.http.headers().get(format!("modalgate-{name}"))?.to_str().ok()
    }

    /// The next response, in JSON-RPC 1.0.
    pub async fn next(&mut self) -> Result<Option<(Value, Reply)>> {
        loop {
            if let Some(json) = self.ready.pop_front() {
                return Ok(Some((
                    serde_json::from_slice(&json)?,
                    Reply::parse(&json, Protocol::V1).unwrap_or_default(),
                )));
            }
            let Some(mut json) = self.next_json().await? else { return Ok(None) };
            let status = self.status();
            if self.protocol.is_rest_03() {
                json =
                    rest03::response(self.protocol, status.as_u16(), &json).unwrap_or(Ok(json))?;
            }
            let is_a2a = Reply::parse(&json, self.protocol)
                .is_some_and(|it| it.is_error || status.is_success());
            match &mut self.translator {
                Some(translator) if self.is_stream => {
                    self.ready.extend(translator.event(&json)?.iter().filter_map(sse::data));
                    self.has_ended |= translator.is_over();
                }
                _ if !is_a2a => anyhow::bail!(
                    "the answer is not A2A: HTTP {status}: {}",
                    excerpt(&String::from_utf8_lossy(&json), 200)
                ),
                Some(translator) => {
                    self.ready.push_back(translator.reply(status.as_u16(), &json)?.1)
                }
                None => self.ready.push_back(json),
            }
        }
    }

    /// The whole body, or the next event's data, as it came.
    pub async fn next_json(&mut self) -> Result<Option<Bytes>> {
        let mut whole = Vec::new();
        let json = loop {
            if self.has_ended {
                return Ok(None);
            }
            if let Some(data) =
                std::iter::from_fn(|| self.events.pop()).find_map(|it| sse::data(&without_mark(it)))
            {
                break data;
            }
            let frame = self.http.body_mut().frame().await.transpose();
            let frame = frame.map_err(|error| anyhow!("the reply broke off: {}", cause(&error)))?;
            let chunk = frame.map(|frame| frame.into_data().unwrap_or_default());
            self.has_ended = chunk.is_none();
            match chunk {
                Some(chunk) if self.is_stream => self.events.push(&chunk),
                Some(chunk) => whole.extend(chunk),
                None if self.is_stream => match sse::data(&self.events.take_rest()) {
                    Some(data) => break data,
                    None => return Ok(None),
                },
                None => break without_mark(whole.into()),
            }
        };
        if let Some(page) = &self.page {
            page.note(&json);
        }
        Ok(Some(json))
    }
}
