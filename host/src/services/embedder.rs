//! How close texts are in meaning, by an embedded model or an OpenAI-compatible server.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::failure::Failure;
use super::remote_embedder::Remote;
use super::slots::Slots;
use crate::config::{EmbedderConfig, EmbedderKind};
use crate::net::cache::Cache;
use crate::net::connector::Connector;

const MAX_CANDIDATES: usize = 1024;

/// Only this much of a text is read, which is more than the embedded model takes in.
const MAX_TEXT_BYTES: usize = 8 << 10;

/// One call takes the model for no longer than this many texts need, and a server gets as many at once.
const BATCH: usize = 32;

const CACHE_BYTES: usize = 32 << 20;

/// Of length 1.
type Vector = Arc<[f32]>;

pub struct Embedder {
    pub config: EmbedderConfig,
    backend: Backend,
    slots: Slots,
    cache: Cache<Vector>,
    /// Held while candidates are embedded, so that the first messages do not each embed the same ones.
    filling: tokio::sync::Mutex<()>,
}

enum Backend {
    #[cfg(feature = "models")]
    Bert(super::bert::Bert),
    #[cfg(not(feature = "models"))]
    Missing,
    OpenAi(Box<Remote>),
}

impl Embedder {
    pub fn new(config: &EmbedderConfig, connector: &Connector) -> anyhow::Result<Self> {
        let (backend, busy_from) = match (config.kind, &config.url) {
            (EmbedderKind::OpenAi, Some(url)) => {
                (Backend::OpenAi(Remote::new(config, url, connector)?.into()), 64)
            }
            #[cfg(feature = "models")]
            _ => (Backend::Bert(super::bert::Bert::new(config)), 2),
            #[cfg(not(feature = "models"))]
            _ => (Backend::Missing, 2),
        };
        let (slots, cache) = (Slots::new(busy_from), Cache::new(CACHE_BYTES));
        Ok(Self { config: config.clone(), backend, slots, cache, filling: Default::default() })
    }

    /// The embedded model that it runs, if any.
    #[cfg(feature = "models")]
    pub fn model(&self) -> Option<&crate::inference::ModelFiles> {
        if let Backend::Bert(bert) = &self.backend { Some(bert.files()) } else { None }
    }

    /// What it lacks on this machine or in this build.
    pub async fn warning(&self) -> Option<String> {
        match &self.backend {
            #[cfg(feature = "models")]
            Backend::Bert(bert) => (!bert.files().is_present()).then(|| {
                format!(
                    "the embedder has yet to get {}; run `modalgate models pull embedder`",
                    bert.files().0
                )
            }),
            #[cfg(not(feature = "models"))]
            Backend::Missing => {
                self.embed(&[]).await.err().map(|problem| format!("the embedder {problem}"))
            }
            Backend::OpenAi(_) => None,
        }
    }

    /// The cosine between `text` and each candidate.
    pub async fn similarity(
        &self,
        text: &str,
        candidates: &[String],
        is_shadow: bool,
    ) -> Result<Vec<f32>, Failure> {
        let scores = async {
            if candidates.len() > MAX_CANDIDATES {
                return Err(format!("takes at most {MAX_CANDIDATES} candidates").into());
            }
            let _slot = self.slots.take(is_shadow)?;
            let vectors =
                self.cached(&Vec::from_iter(candidates.iter().map(|it| start(it)))).await?;
            let Some(first) = vectors.first() else { return Ok(Vec::new()) };
            // A message's text is not kept, or a quick answer would tell one caller what another has sent.
            let own = self.embed(&[start(text)]).await?.remove(0);
            if own.len() != first.len() {
                return Err(Failure::Other("gave vectors of different lengths".into()));
            }
            let cosine = |other: &Vector| {
                own.iter().zip(&**other).map(|(a, b)| a * b).sum::<f32>().clamp(-1.0, 1.0)
            };
            Ok(vectors.iter().map(cosine).collect())
        };
        self.in_time(scores).await
    }

    /// Of length 1. It is not kept, as in [`Self::similarity`].
    pub async fn vector(&self, text: &str, is_shadow: bool) -> Result<Vec<f32>, Failure> {
        self.in_time(async {
            let _slot = self.slots.take(is_shadow)?;
            Ok(self.embed(&[start(text)]).await?.remove(0).to_vec())
        })
        .await
    }

    async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        tokio::time::timeout(self.config.timeout, work).await.unwrap_or_else(|_| {
            let timeout = humantime::format_duration(self.config.timeout);
            Err(Failure::Other(format!("gave no answer within {timeout}")))
        })
    }

    async fn cached(&self, texts: &[&str]) -> Result<Vec<Vector>, String> {
        let mut vectors = Vec::with_capacity(texts.len());
        for batch in texts.chunks(BATCH) {
            let keys =
                Vec::from_iter(batch.iter().map(|text| <[u8; 32]>::from(Sha256::digest(text))));
            let look_up = || Vec::from_iter(keys.iter().map(|key| self.cache.get(key)));
            let mut found = look_up();
            if found.contains(&None) {
                let _filling = self.filling.lock().await;
                found = look_up();
                let missing = Vec::from_iter((0..batch.len()).filter(|at| found[*at].is_none()));
                let made = self.embed(&Vec::from_iter(missing.iter().map(|at| batch[*at]))).await?;
                for (at, vector) in missing.into_iter().zip(made) {
                    self.cache.put(keys[at], vector.clone(), size_of_val(&*vector));
                    found[at] = Some(vector);
                }
            }
            vectors.extend(found.into_iter().flatten());
        }
        Ok(vectors)
    }

    /// One vector for each text.
    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vector>, String> {
        let vectors = match &self.backend {
            #[cfg(not(feature = "models"))]
            Backend::Missing => {
                return Err(format!("cannot run: {}", crate::transcode::Missing::Models));
            }
            _ if texts.is_empty() => Vec::new(),
            #[cfg(feature = "models")]
            Backend::Bert(bert) => {
                bert.embed(texts).await.map_err(|error| format!("failed: {error}"))?
            }
            Backend::OpenAi(server) => server.embed(texts, &self.config).await?,
        };
        let normalized = |vector: Vec<f32>| {
            let length = vector.iter().map(|it| it * it).sum::<f32>().sqrt();
            let is_usable = length.is_normal();
            is_usable
                .then(|| vector.iter().map(|it| it / length).collect())
                .ok_or_else(|| "gave a vector with no direction".to_owned())
        };
        vectors.into_iter().map(normalized).collect()
    }
}

fn start(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}
