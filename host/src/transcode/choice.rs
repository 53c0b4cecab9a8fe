//! The configured transcoders, and which of them a route uses for each modality.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;

use super::fetch::Fetcher;
use super::{Error, Transcoder, Transcript};
use crate::a2a::error::excerpt;
use crate::a2a::media::Modality;
use crate::a2a::part::Part;
use crate::config::{Config, Limits, TranscoderConfig};

pub struct Transcoders {
    by_name: BTreeMap<String, Arc<Transcoder>>,
    fetcher: Fetcher,
    limits: Limits,
}

impl Transcoders {
    /// Those whose settings are as `before` are kept, with their models, queues and caches.
    pub fn new(config: &Config, before: Option<&Self>) -> anyhow::Result<Arc<Self>> {
        let mut by_name = BTreeMap::new();
        for (name, settings) in &config.transcoders {
            let kept =
                before.and_then(|it| it.by_name.get(name)).filter(|it| it.config == *settings);
            let transcoder = match kept {
                Some(kept) => kept.clone(),
                None => Transcoder::new(name, settings)
                    .with_context(|| format!("transcoders.{name}"))?
                    .into(),
            };
            by_name.insert(name.clone(), transcoder);
        }
        let limits = config.limits.clone();
        Ok(Arc::new(Self { by_name, fetcher: Fetcher::new(&limits), limits }))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Transcoder>> {
        self.by_name.values()
    }

    /// A modality that `names` leaves out gets the transcoder named after it.
    pub fn choose(self: &Arc<Self>, names: BTreeMap<Modality, String>) -> Choice {
        Choice { all: self.clone(), names: names.into() }
    }
}

#[derive(Clone)]
pub struct Choice {
    all: Arc<Transcoders>,
    names: Arc<BTreeMap<Modality, String>>,
}

impl Choice {
    fn usual(&self, modality: Modality) -> Option<&Arc<Transcoder>> {
        self.all.by_name.get(self.names.get(&modality).map_or(modality.name(), String::as_str))
    }

    /// For each part, the name of its usual transcoder, if that takes it.
    pub fn usual_names(&self, parts: &[Part]) -> Vec<Option<String>> {
        let name =
            |part: &Part| Some(self.usual(part.modality).filter(|it| it.takes(part))?.name.clone());
        parts.iter().map(name).collect()
    }

    pub fn named(&self, name: &str) -> Option<&Arc<Transcoder>> {
        self.all.by_name.get(name)
    }

    /// The named transcoder, or else the usual one, if it takes the part.
    pub fn find(&self, part: &Part, name: Option<&str>) -> Result<Arc<Transcoder>, String> {
        let transcoder =
            match name {
                Some(name) => Some(self.all.by_name.get(name).ok_or_else(|| {
                    format!("there is no transcoder named {:?}", excerpt(name, 80))
                })?),
                None => self.usual(part.modality),
            };
        match transcoder {
            Some(transcoder) if transcoder.takes(part) => Ok(transcoder.clone()),
            Some(other) => {
                Err(format!("transcoder {} does not take {}", other.name, part.media_type))
            }
            None => Err(format!("no transcoder takes {} parts", part.modality)),
        }
    }

    /// The settings of each modality's usual transcoder.
    pub fn settings(&self) -> impl Iterator<Item = (Modality, &TranscoderConfig)> {
        let modalities =
            [Modality::Audio, Modality::Image, Modality::Video, Modality::File, Modality::Data];
        modalities
            .into_iter()
            .filter_map(|modality| Some((modality, &self.usual(modality)?.config)))
    }

    /// The media types that the usual transcoders take, for the served card.
    pub fn media_types(&self) -> Vec<&'static str> {
        let files = [Modality::Audio, Modality::Image, Modality::Video, Modality::File];
        let of = |modality| {
            let taken = self.usual(modality).into_iter().flat_map(|it| it.media_types());
            taken.filter(move |media_type| Modality::of_file(media_type) == modality)
        };
        files.into_iter().flat_map(of).collect()
    }

    /// Requests with different `scope`s never share a cached text.
    pub async fn transcode(
        &self,
        with: &Transcoder,
        part: &Part,
        scope: &[u8],
    ) -> Result<Transcript, Error> {
        with.transcode(part, scope, &self.all.fetcher, &self.all.limits).await
    }
}
