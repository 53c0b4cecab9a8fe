//! The configured transcoders, and which of them a route uses for each modality.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use sha2::{Digest, Sha256};

use super::bounds::Bounds;
use super::converter::{Converted, Converter};
use super::error::Error;
use super::fetch::Fetcher;
use super::file::File;
use super::masking::{Masked, Masker, Readers, Source};
use super::media_types;
use super::transcoder::{Transcoder, Transcript};
use super::words::Words;
use crate::a2a::card::Card;
use crate::a2a::error::excerpt;
use crate::a2a::media::{Conversion, Mask, Modality};
use crate::a2a::part::Part;
use crate::config::{self, Config, TranscoderConfig};

pub struct Transcoders {
    by_name: BTreeMap<String, Arc<Transcoder>>,
    /// Each agent's and group's own choice, for when it is consulted.
    tables: BTreeMap<String, BTreeMap<Modality, String>>,
    fetcher: Fetcher,
    converter: Arc<Converter>,
    masker: Arc<Masker>,
    bounds: Bounds,
}

impl Transcoders {
    /// Those whose settings are as `before` are kept, with their models, queues and caches.
    pub fn new(config: &Config, before: Option<&Self>) -> anyhow::Result<Arc<Self>> {
        let mut by_name = BTreeMap::new();
        for (name, settings) in &config.transcoders {
            // A price is read from the configuration, so that a new one needs no new model.
            let settings = &settings.without_price();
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
        let (fetcher, bounds) = (Fetcher::new(&config.limits), Bounds::from(&config.limits));
        let converter = before.map(|it| it.converter.clone()).unwrap_or_default();
        let masker = before.map(|it| it.masker.clone()).unwrap_or_default();
        let tables =
            config.routings().map(|(name, _, it)| (name.clone(), it.transcoders)).collect();
        Ok(Arc::new(Self { by_name, tables, fetcher, converter, masker, bounds }))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Transcoder>> {
        self.by_name.values()
    }

    /// What they cannot read for want of a program.
    pub fn missing_programs(&self) -> Vec<String> {
        self.iter().flat_map(|it| it.backend.missing_programs(&it.name)).collect()
    }

    /// What fails although its program is installed.
    pub async fn faulty_programs(&self) -> Vec<String> {
        #[cfg(feature = "media")]
        return super::trial::try_programs(self.bounds).await;
        #[cfg(not(feature = "media"))]
        Vec::new()
    }

    /// A modality that `names` leaves out gets the transcoder named after it.
    pub fn choose(self: &Arc<Self>, names: BTreeMap<Modality, String>) -> Choice {
        Choice { all: self.clone(), names: names.into(), is_nested: false }
    }
}

#[derive(Clone)]
pub struct Choice {
    all: Arc<Transcoders>,
    names: Arc<BTreeMap<Modality, String>>,
    /// Within a consultation, no specialist is consulted.
    is_nested: bool,
}

impl Choice {
    fn usual(&self, modality: Modality) -> Option<&Arc<Transcoder>> {
        let name = self.names.get(&modality).map_or(modality.name(), String::as_str);
        self.named(name).filter(|it| self.allows(it))
    }

    fn allows(&self, transcoder: &Transcoder) -> bool {
        !self.is_nested || transcoder.specialist().is_none()
    }

    /// The choice for a message to `specialist`: its own, else this one's, else the built-in one,
    /// passing over any that is a specialist too.
    pub fn within(&self, specialist: &str) -> Self {
        let pick = |modality: Modality| {
            let chosen = [self.all.tables.get(specialist), Some(&*self.names)];
            let chosen = chosen.into_iter().flatten().filter_map(|it| it.get(&modality).cloned());
            let mut names = chosen.chain([modality.to_string(), config::embedded(modality.name())]);
            let name = names.find(|it| self.named(it).is_some_and(|it| it.specialist().is_none()));
            Some((modality, name?))
        };
        let names = BTreeMap::from_iter(Modality::TRANSCODABLE.into_iter().filter_map(pick));
        Self { all: self.all.clone(), names: names.into(), is_nested: true }
    }

    /// For each modality that usually goes to a specialist, that specialist.
    pub fn specialists(&self) -> impl Iterator<Item = (Modality, &str)> {
        Modality::TRANSCODABLE
            .into_iter()
            .filter_map(|it| Some((it, self.usual(it)?.specialist()?)))
    }

    /// For each part, the name of its usual transcoder, if that takes it. A link of no known type is
    /// left to any of the `receivers` that takes files, since it may lead to a picture or a recording.
    pub fn usual_names<'a, C: FromIterator<Option<String>>>(
        &self,
        parts: &[Part],
        receivers: impl Iterator<Item = &'a Card> + Clone,
    ) -> C {
        let is_left = |part: &Part| {
            part.untyped_link().is_some() && !receivers.clone().all(Card::takes_only_text)
        };
        let name = |part: &Part| {
            Some(
                self.usual(part.modality)
                    .filter(|it| it.takes(part) && !is_left(part))?
                    .name
                    .clone(),
            )
        };
        parts.iter().map(name).collect()
    }

    pub fn named(&self, name: &str) -> Option<&Arc<Transcoder>> {
        self.all.by_name.get(name)
    }

    /// The named transcoder, or else the usual one, if it takes the part. Within a consultation,
    /// a specialist's name stands for the usual one.
    pub fn find(&self, part: &Part, name: Option<&str>) -> Result<Arc<Transcoder>, String> {
        let transcoder =
            match name {
                Some(name) => Some(self.all.by_name.get(name).ok_or_else(|| {
                    format!("there is no transcoder named {:?}", excerpt(name, 80))
                })?),
                None => None,
            };
        match transcoder.filter(|it| self.allows(it)).or_else(|| self.usual(part.modality)) {
            Some(transcoder) if transcoder.takes(part) => Ok(transcoder.clone()),
            Some(other) => {
                Err(format!("transcoder {} does not take {}", other.name, part.media_type))
            }
            None => Err(format!("no transcoder takes {} parts", part.modality)),
        }
    }

    /// The settings of each modality's usual transcoder.
    pub fn settings(&self) -> impl Iterator<Item = (Modality, &TranscoderConfig)> {
        Modality::TRANSCODABLE
            .into_iter()
            .filter_map(|modality| Some((modality, &self.usual(modality)?.config)))
    }

    /// The media types that the usual transcoders take, for the served card. A specialist takes
    /// at least what can be transcoded for it.
    pub fn media_types(&self) -> Vec<&'static str> {
        let files = [Modality::Audio, Modality::Image, Modality::Video, Modality::File];
        let of = |modality| {
            let usual = match self.usual(modality).and_then(|it| it.specialist()) {
                Some(specialist) => self.within(specialist).usual(modality).cloned(),
                None => self.usual(modality).cloned(),
            };
            let taken = Vec::from_iter(usual.iter().flat_map(|it| it.media_types())).into_iter();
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
        with.transcode(part, scope, &self.all.fetcher, self.all.bounds).await
    }

    pub async fn convert(&self, part: &Part, to: Conversion) -> Result<Converted, Error> {
        self.all.converter.convert(part, to, &self.all.fetcher, self.all.bounds).await
    }

    /// Gets a file for masking. None for one that cannot stay a file. `scope` is as for a transcript.
    pub async fn source(&self, part: &Part, scope: &[u8]) -> Result<Option<Source>, Error> {
        if !Masker::takes(media_types::usual_spelling(&part.media_type)) {
            return Ok(None);
        }
        let (file, digest) = File::of(part, &self.all.fetcher).await?;
        let readers =
            Readers { transcoder: self.usual(part.modality).cloned(), bounds: self.all.bounds };
        let settings = readers
            .transcoder
            .as_ref()
            .map(|it| (&it.config.model, &it.config.language, it.config.kind()));
        let described =
            format!("{:?}", (&file.media_type, &file.parameters, settings, readers.bounds));
        let key = Sha256::digest([&digest, &Sha256::digest(described)[..], scope].concat()).into();
        Ok(Some(Source { file, key, readers }))
    }

    /// None if the places of its words cannot be found here.
    pub async fn words(&self, source: &Source) -> Result<Option<Arc<Words>>, Error> {
        self.all.masker.read(source).await
    }

    /// `other_type` is one that the receiver takes, for a file whose own type cannot be written.
    pub async fn mask(
        &self,
        source: &Source,
        words: Arc<Words>,
        masks: Vec<Mask>,
        other_type: Option<&'static str>,
    ) -> Result<Masked, Error> {
        self.all.masker.mask(source, words, masks, other_type).await
    }
}
