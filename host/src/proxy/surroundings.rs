//! What a running proxy can tell a policy beyond the message.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::fault::Fault;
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
    fn check_transcoder(&self, part: &Part, name: Option<&str>) -> Result<Option<String>, String> {
        let found = self.transcoding.transcoders().find(part, name)?;
        Ok(name.filter(|name| *name != found.name).map(|_| found.name.clone()))
    }

    fn health(&self, agent: usize) -> Option<Health> {
        Some(self.vitals.get(agent)?.health())
    }

    fn load(&self, transcoder: &str) -> Option<Load> {
        let [running, waiting, queue] =
            self.transcoding.transcoders().named(transcoder)?.load().map(|it| it as u32);
        Some(Load { running, waiting, queue })
    }

    /// A shadow never queues for a transcoder, where it would stand in front of live parts, and
    /// never sends a specialist a message.
    fn transcript(
        &self,
        part: usize,
        transcoder: &str,
        urgency: Urgency,
    ) -> BoxFuture<'_, Option<Result<String, String>>> {
        let (transcoding, with) = (self.transcoding.clone(), transcoder.to_owned());
        let work = async move {
            let transcoder = transcoding.transcoders().named(&with)?;
            if urgency == Urgency::Shadow
                && (!transcoder.has_room() || transcoder.specialist().is_some())
            {
                return None;
            }
            Some(match transcoding.transcript(part, &with).await {
                Ok(transcript) => Ok(transcript.text.to_string()),
                Err(Fault::Transcode { error, .. }) => Err(error.to_string()),
                Err(fault) => Err(fault.to_string()),
            })
        };
        if urgency == Urgency::Live {
            return Box::pin(work);
        }
        let work = AbortOnDropHandle::new(self.runtime.spawn(work));
        Box::pin(async { work.await.ok().flatten() })
    }
}
