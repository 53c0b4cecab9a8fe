//! What a running proxy can tell a policy beyond the message.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::health::Vitals;
use super::transcoding::Transcoding;
use crate::a2a::part::Part;
use crate::policy::{Health, Load, Surroundings, Urgency};

pub struct Live {
    pub transcoding: Arc<Transcoding>,
    /// One for each candidate.
    pub vitals: Vec<Arc<Vitals>>,
    /// A shadow asks from threads that do no I/O.
    pub runtime: Handle,
}

impl Surroundings for Live {
    fn check_transcoder(&self, part: &Part, name: Option<&str>) -> Result<(), String> {
        self.transcoding.transcoders.find(part, name).map(drop)
    }

    fn health(&self, agent: usize) -> Option<Health> {
        Some(self.vitals.get(agent)?.health())
    }

    fn load(&self, transcoder: &str) -> Option<Load> {
        let [running, waiting, queue] =
            self.transcoding.transcoders.named(transcoder)?.load().map(|it| it as u32);
        Some(Load { running, waiting, queue })
    }

    /// A shadow never queues for a transcoder, where it would stand in front of live parts.
    fn transcript(
        &self,
        part: usize,
        transcoder: &str,
        urgency: Urgency,
    ) -> BoxFuture<'_, Option<Result<String, String>>> {
        let (transcoding, with) = (self.transcoding.clone(), transcoder.to_owned());
        let work = AbortOnDropHandle::new(self.runtime.spawn(async move {
            if urgency == Urgency::Shadow && !transcoding.transcoders.named(&with)?.has_room() {
                return None;
            }
            let transcript = transcoding.transcript(part, &with).await;
            Some(transcript.map(|it| it.text.to_string()).map_err(|error| error.to_string()))
        }));
        Box::pin(async { work.await.ok().flatten() })
    }
}
