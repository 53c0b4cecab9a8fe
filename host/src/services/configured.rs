//! The services of one configuration.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;

use super::embedder::Embedder;
use super::recognizer::Recognizer;
use super::service::Service;
use crate::config::Config;
use crate::net::connector::Connector;

#[derive(Clone)]
pub struct Services {
    by_name: BTreeMap<String, Arc<Service>>,
    pub embedder: Arc<Embedder>,
    pub recognizer: Arc<Recognizer>,
}

impl Services {
    /// Those whose settings are as `before` are kept, with their connections, caches and model.
    pub fn new(
        config: &Config,
        connector: &Connector,
        before: Option<&Self>,
    ) -> anyhow::Result<Self> {
        let mut by_name = BTreeMap::new();
        for (name, settings) in &config.services {
            let service = match before
                .and_then(|it| it.by_name.get(name))
                .filter(|it| it.config == *settings)
            {
                Some(kept) => kept.clone(),
                None => Service::new(settings, connector)
                    .with_context(|| format!("services.{name}"))?
                    .into(),
            };
            by_name.insert(name.clone(), service);
        }
        let embedder = match before.filter(|it| it.embedder.config == config.embedder) {
            Some(before) => before.embedder.clone(),
            None => Embedder::new(&config.embedder, connector).context("embedder")?.into(),
        };
        let recognizer = match before.filter(|it| it.recognizer.config == config.recognizer) {
            Some(before) => before.recognizer.clone(),
            None => Recognizer::new(&config.recognizer, connector).context("recognizer")?.into(),
        };
        Ok(Self { by_name, embedder, recognizer })
    }

    pub fn get(&self, name: &str) -> Option<&Service> {
        self.by_name.get(name).map(Arc::as_ref)
    }
}
