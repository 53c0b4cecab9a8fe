//! Saves exchanges that could not be translated, for `probe --replay`.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use http::request::Parts;

use super::{Agent, Route, Snapshot, headers};
use crate::a2a::specimen::{Censor, Specimen};

/// Callers decide how many exchanges fail and how large they are.
const MAX_FILES: usize = 100;
const MAX_BYTES: usize = 8 << 20;

/// A request as it came, kept in case it fails.
pub struct Witness {
    folder: PathBuf,
    agent: String,
    members: Vec<Arc<Agent>>,
    verb: String,
    path: String,
    query: Option<String>,
    headers: HeaderMap,
    body: Bytes,
}

impl Witness {
    /// None unless the configuration names a folder for failures.
    pub fn new(
        snapshot: &Snapshot,
        route: &Route,
        head: &Parts,
        path: &str,
        body: &Bytes,
    ) -> Option<Box<Self>> {
        Some(Box::new(Self {
            folder: snapshot.config.failures.clone()?,
            agent: route.name.clone(),
            members: route.members.clone(),
            verb: head.method.to_string(),
            path: path.to_owned(),
            query: head.uri.query().map(String::from),
            headers: head.headers.clone(),
            body: body.clone(),
        }))
    }

    fn censor(&self) -> Censor {
        let mut censor = Censor::default();
        for agent in &self.members {
            let card = agent.known().card.clone().unwrap_or_default();
            censor.learn(&self.headers, self.query.as_deref(), &card.key_headers);
            censor.learn(&agent.headers, agent.config.url.query(), &[]);
        }
        censor
    }

    pub fn save(self, request_id: &str, failure: String, reply: Option<Bytes>) {
        let file = self.folder.join(format!("{}-{request_id}.json", self.agent));
        let write = move || {
            let replies = Vec::from_iter(reply);
            std::fs::create_dir_all(&self.folder)?;
            if std::fs::read_dir(&self.folder)?.count() >= MAX_FILES
                || replies.iter().chain([&self.body]).any(|json| json.len() > MAX_BYTES)
            {
                return Ok(());
            }
            let (censor, headers) = (self.censor(), headers::end_to_end(&self.headers));
            let path = format!("{}?{}", self.path, self.query.unwrap_or_default());
            let exchange = censor.exchange((&self.verb, &path), &headers, &self.body, &replies);
            let specimen = Specimen {
                failure: censor.text(&failure),
                exchanges: vec![exchange],
                ..Specimen::default()
            };
            // Whole or not at all, and readable only by its owner.
            let temporary = tempfile::NamedTempFile::new_in(&self.folder)?;
            serde_json::to_writer_pretty(std::io::BufWriter::new(&temporary), &specimen)?;
            temporary.persist(file)?;
            anyhow::Ok(())
        };
        tokio::task::spawn_blocking(|| {
            write().inspect_err(|error| tracing::warn!(%error, "cannot save to `failures`"))
        });
    }
}
