//! The state of one translated exchange, and its replies.

use bytes::Bytes;

use super::direction::{Direction, Result};
use super::event::Progress;
use super::task::Replying;
use crate::a2a::call::Call;
use crate::a2a::envelope::{self, Envelope};
use crate::a2a::ids::Ids;
use crate::a2a::json::Json;
use crate::a2a::protocol::{Method, Protocol};
use crate::a2a::push::Configs;
use crate::a2a::sse;

/// One exchange between a caller and an agent that speak different protocols.
#[derive(Debug, Clone)]
pub struct Translator {
    pub(super) caller: Envelope,
    pub(super) agent: Protocol,
    pub(super) method: Method,
    /// The ids to give the agent.
    pub(super) ids: Ids,
    pub(super) tenant: Option<String>,
    /// Whether the caller expects no reply before the task has settled.
    pub(super) waits: bool,
    pub(super) history_length: Option<Json>,
    pub(super) replying: Replying,
    progress: Progress,
}

impl Translator {
    /// `ids` are the call's, as the agent knows them.
    pub fn new(
        call: &Call,
        caller: &Envelope,
        agent: Protocol,
        ids: &Ids,
        tenant: Option<&str>,
    ) -> Self {
        // A 0.1 caller hears its own names for things. A 0.1 agent may leave out those that it got.
        let names = if caller.protocol.is_01() { &call.ids } else { ids };
        Self {
            caller: caller.clone(),
            agent,
            method: call.method,
            ids: ids.clone(),
            tenant: tenant.map(String::from),
            waits: false,
            history_length: None,
            replying: Replying::new(Direction { from: agent, to: caller.protocol }, names.clone()),
            progress: Progress::default(),
        }
    }

    pub fn waits(&self) -> bool {
        self.waits
    }

    /// The HTTP status and the body for the caller.
    pub fn reply(&mut self, status: u16, reply: &Bytes) -> Result<(u16, Bytes)> {
        let result = match envelope::open(self.agent, status, reply)? {
            Ok(result) => result,
            Err(error) => return Ok(self.caller.error(error)),
        };
        let result = self.result(result).map_err(|error| error.within("result"))?;
        Ok((200, self.caller.result(result)))
    }

    fn result(&mut self, result: Json) -> Result<Json> {
        let direction = self.replying.direction;
        if direction.keeps_shapes() {
            return Ok(result);
        }
        if self.method.is_push() {
            let mut configs = Configs::read(result, self.method, self.agent)?;
            configs.all.iter_mut().for_each(|(task, _)| task.clone_from(&self.replying.names.task));
            return Ok(configs.write(self.method, direction.to));
        }
        let mut result = result.into_object()?;
        match self.method {
            Method::Get | Method::Cancel => _ = self.replying.task(&mut result)?,
            Method::ExtendedCard => return Ok(result.into()),
            _ => result = self.replying.answer(result)?,
        }
        direction.checked(result).map(Json::from)
    }

    /// Whether a stream's artifacts must be numbered on from those of the task's earlier turns.
    pub fn needs_recall(&self, call: &Call) -> bool {
        let is_known = call.ids.task.is_some() && self.ids.task.is_some();
        self.method.streams() && is_known && self.agent.is_01() != self.caller.protocol.is_01()
    }

    /// Learns the task's artifacts from the agent's reply to [`Self::get`].
    pub fn recall(&mut self, reply: &Bytes) -> Result<()> {
        match envelope::open(self.agent, 200, reply)? {
            Ok(task) => self.replying.recall(task.into_object()?),
            // The call itself will bring the error, if it stands.
            Err(_) => Ok(()),
        }
    }

    /// The caller's events for one of the agent's.
    pub fn event(&mut self, data: &Bytes) -> Result<Vec<Bytes>> {
        self.events(data, false)
    }

    /// The events that open a subscription, from the agent's reply to [`Self::get`].
    pub fn opening(&mut self, reply: &Bytes) -> Result<Vec<Bytes>> {
        self.events(reply, true)
    }

    /// The caller's events for a plain reply that came in place of a stream.
    pub fn whole_stream(&mut self, reply: &Bytes) -> Result<Vec<Bytes>> {
        Ok(self.events(reply, true)?.into_iter().chain(self.closing()).collect())
    }

    fn events(&mut self, data: &Bytes, is_task: bool) -> Result<Vec<Bytes>> {
        if data.trim_ascii() == b"[DONE]" {
            self.progress.is_over = true;
            return Ok(Vec::new());
        }
        let result = match envelope::open(self.agent, 200, data)? {
            Ok(result) => result,
            Err(error) => {
                self.progress = Progress::failed();
                return Ok(vec![sse::event(&self.caller.error(error).1, true)]);
            }
        };
        let direction = self.replying.direction;
        if direction.keeps_shapes() {
            return Ok(vec![self.write(result)]);
        }
        let translate = || {
            let events =
                self.replying.events(result.into_object()?, is_task, &mut self.progress)?;
            events.into_iter().map(|event| direction.checked(event)).collect::<Result<Vec<_>>>()
        };
        let events = translate().map_err(|error| error.within("result"))?;
        Ok(events.into_iter().map(|event| self.write(event.into())).collect())
    }

    /// Whether the agent has said that its stream is at an end.
    pub fn is_over(&self) -> bool {
        self.progress.is_over
    }

    /// What an older caller is still owed when the stream ends: a status marked final.
    pub fn closing(&mut self) -> Option<Bytes> {
        let status = self.progress.owed.take()?;
        Some(self.write(status.into()))
    }

    fn write(&self, event: Json) -> Bytes {
        sse::event(&self.caller.result(event), false)
    }
}
