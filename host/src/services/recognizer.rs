//! Finds the names in a text, by an embedded model or a Presidio analyzer.

use bytesize::ByteSize;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::endpoint::{Answer, Endpoint};
use super::failure::Failure;
use super::slots::Slots;
use crate::config::{RecognizerConfig, RecognizerKind};
use crate::net::connector::Connector;
use crate::policy::Entity;

/// The embedded model reads about this much within the default time limit.
const MAX_TEXT: ByteSize = ByteSize::kib(256);
const MAX_REPLY: ByteSize = ByteSize::mib(16);

pub struct Recognizer {
    pub config: RecognizerConfig,
    backend: Backend,
    slots: Slots,
}

enum Backend {
    #[cfg(feature = "models")]
    Bert(super::tagger::Tagger),
    #[cfg(not(feature = "models"))]
    Missing,
    Presidio(Box<Endpoint>, Url),
}

impl Recognizer {
    pub fn new(config: &RecognizerConfig, connector: &Connector) -> anyhow::Result<Self> {
        let (backend, busy_from) = match (config.kind, &config.url) {
            (RecognizerKind::Presidio, Some(url)) => (
                Backend::Presidio(
                    Endpoint::new(connector.clone(), config.headers()?, &config.token)?,
                    url.under("analyze"),
                ),
                64,
            ),
            #[cfg(feature = "models")]
            _ => (Backend::Bert(super::tagger::Tagger::new(config.model.as_deref())), 1),
            #[cfg(not(feature = "models"))]
            _ => (Backend::Missing, 1),
        };
        Ok(Self { config: config.clone(), backend, slots: Slots::new(busy_from) })
    }

    /// The embedded model that it runs, if any.
    #[cfg(feature = "models")]
    pub fn model(&self) -> Option<&crate::inference::ModelFiles> {
        if let Backend::Bert(tagger) = &self.backend { Some(tagger.files()) } else { None }
    }

    /// In the order of their starts.
    pub async fn entities(&self, text: &str, is_shadow: bool) -> Result<Vec<Entity>, Failure> {
        if text.len() as u64 > MAX_TEXT.0 {
            return Err(format!("takes at most {MAX_TEXT} of text").into());
        }
        let _slot = self.slots.take(is_shadow)?;
        let found = async {
            match &self.backend {
                #[cfg(not(feature = "models"))]
                Backend::Missing => {
                    Err(format!("cannot run: {}", crate::transcode::Missing::Models))
                }
                _ if text.trim().is_empty() => Ok(Vec::new()),
                #[cfg(feature = "models")]
                Backend::Bert(tagger) => {
                    tagger.entities(text).await.map_err(|error| format!("failed: {error}"))
                }
                Backend::Presidio(server, url) => {
                    ask_presidio(server, url, text, &self.config).await
                }
            }
        };
        let late = |_| {
            format!("gave no answer within {}", humantime::format_duration(self.config.timeout))
        };
        Ok(tokio::time::timeout(self.config.timeout, found).await.map_err(late)??)
    }
}

async fn ask_presidio(
    server: &Endpoint,
    url: &Url,
    text: &str,
    config: &RecognizerConfig,
) -> Result<Vec<Entity>, String> {
    #[derive(Deserialize)]
    struct Found {
        entity_type: String,
        /// In characters.
        start: usize,
        end: usize,
        score: f32,
    }

    let body = json!({ "text": text, "language": config.language.as_deref().unwrap_or("en") });
    let found = match server.ask(url, &body, MAX_REPLY, config.timeout).await? {
        Answer { status: 200..300, body, .. } => serde_json::from_slice::<Vec<Found>>(&body).ok(),
        // Its error may quote the text, which must not reach the log.
        Answer { status, .. } => return Err(format!("answered HTTP {status}")),
    };
    let offsets =
        Vec::from_iter(text.char_indices().map(|it| it.0 as u32).chain([text.len() as u32]));
    let entity = |Found { entity_type, start, end, score }| {
        let (start, end) = (*offsets.get(start).filter(|_| start <= end)?, *offsets.get(end)?);
        Some(Entity { kind: entity_type.to_lowercase(), start, end, score })
    };
    let entities = found.and_then(|it| it.into_iter().map(entity).collect::<Option<Vec<_>>>());
    let mut entities = entities.ok_or("did not give a list of entities within the text")?;
    entities.sort_by_key(|it| it.start);
    Ok(entities)
}
