//! Saves exchanges that could not be translated, for `probe --replay`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use bytes::Bytes;
use http::HeaderMap;
use http::request::Parts;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::error::ProxyError;
use crate::a2a::call::Call;
use crate::a2a::failure_dump::{Censor, FailureDump};
use crate::a2a::message::Message;
use crate::a2a::translate;
use crate::gateway::Route;
use crate::net::{buffer, headers};
use crate::upstream::{Agent, UpstreamError};

/// Callers decide how many exchanges fail and how large they are.
const MAX_FILES: usize = 100;
const MAX_BYTES: usize = 8 << 20;

/// In bytes, the copies of requests that open streams keep.
static COPIES: Semaphore = Semaphore::const_new(64 << 20);

/// Censoring an exchange takes many times its size.
static SAVING: Semaphore = Semaphore::const_new(1);

/// A request as it came, kept in case it fails.
pub struct FailureCapture {
    folder: PathBuf,
    agent: String,
    members: Vec<Arc<Agent>>,
    verb: String,
    path: String,
    query: Option<String>,
    headers: HeaderMap,
    /// None if there was no room to keep it.
    body: Option<Bytes>,
    _copy: Option<SemaphorePermit<'static>>,
    /// A reply that could not be translated has not passed its guards.
    keeps_reply: bool,
}

impl FailureCapture {
    pub fn new(
        folder: &Path,
        route: &Route,
        head: &Parts,
        path: &str,
        body: &Bytes,
        keeps_reply: bool,
    ) -> Self {
        Self {
            folder: folder.to_owned(),
            agent: route.name.clone(),
            members: route.members.clone(),
            verb: head.method.to_string(),
            path: path.to_owned(),
            query: head.uri.query().map(String::from),
            headers: head.headers.clone(),
            body: Some(body).filter(|body| body.len() <= MAX_BYTES).cloned(),
            _copy: None,
            keeps_reply,
        }
    }

    /// With what guards have made of the call's message, in place of the caller's own.
    pub fn with_message(self, call: &Call, message: &Message) -> Option<Self> {
        let parts = translate::parts(message.written(), call.protocol).ok()?;
        let call = call.for_message(message).ok()?;
        let body =
            buffer::counted(call.message.as_ref()?.spliced(&call.body, parts).concat().into());
        Some(Self { body: Some(body).filter(|body| body.len() <= MAX_BYTES), ..self })
    }

    /// With a copy of the body, so that it no longer takes room from other callers' requests.
    pub fn detached(self) -> Self {
        let copy = self.body.as_ref().and_then(|it| COPIES.try_acquire_many(it.len() as u32).ok());
        let body = self.body.filter(|_| copy.is_some()).map(|body| Bytes::copy_from_slice(&body));
        Self { body, _copy: copy, ..self }
    }

    pub fn save_if_untranslatable(self, request_id: &str, failure: &ProxyError) {
        let reply = match failure {
            ProxyError::Upstream(UpstreamError::Request(_)) => None,
            ProxyError::Upstream(UpstreamError::Reply { reply, .. }) => {
                self.keeps_reply.then(|| reply.clone())
            }
            _ => return,
        };
        let (id, failure) = (request_id.to_owned(), failure.to_string());
        tokio::spawn(async move {
            let turn = SAVING.acquire().await;
            tokio::task::spawn_blocking(move || {
                if let Err(error) = self.write(&id, &failure, reply) {
                    tracing::warn!(id, %error, "cannot save to `failures`");
                }
                drop(turn);
            });
        });
    }

    fn write(&self, request_id: &str, failure: &str, reply: Option<Bytes>) -> anyhow::Result<()> {
        let body = self.body.as_ref().context("the request was too large to keep")?;
        ensure!(reply.iter().all(|it| it.len() <= MAX_BYTES), "the reply is larger than 8 MiB");
        std::fs::create_dir_all(&self.folder)?;
        let files = std::fs::read_dir(&self.folder)?.count();
        ensure!(files < MAX_FILES, "the folder holds its limit of {MAX_FILES} files");

        let (censor, headers) = (self.censor(), headers::end_to_end(&self.headers, |_| true));
        let path = format!("{}?{}", self.path, self.query.as_deref().unwrap_or_default());
        let exchange = censor.exchange((&self.verb, &path), &headers, body, reply.as_slice());
        let dump = FailureDump {
            failure: censor.text(failure),
            exchanges: vec![exchange],
            ..FailureDump::default()
        };
        // Whole or not at all, and readable only by its owner.
        let temporary = tempfile::NamedTempFile::new_in(&self.folder)?;
        serde_json::to_writer_pretty(std::io::BufWriter::new(&temporary), &dump)?;
        temporary.persist(self.folder.join(format!("{}-{request_id}.json", self.agent)))?;
        Ok(())
    }

    fn censor(&self) -> Censor {
        let mut censor = Censor::default();
        for agent in &self.members {
            let card = agent.card_state().card.clone().unwrap_or_default();
            censor.learn(&self.headers, self.query.as_deref(), &card.key_headers);
            censor.learn(&agent.credentials(), agent.config.url.query(), &[]);
        }
        censor
    }
}
