//! Carries a whole exchange from one protocol to another, or names the field that would be lost.
//!
//! Fields that no generation defines pass as they are. Ids are chosen by whoever calls this.

mod content;
mod event;
mod request;
mod task;
pub(super) mod time;

#[cfg(test)]
mod tests;

use bytes::Bytes;

use super::call::{Call, Ids};
use super::envelope::{self, Envelope};
use super::json::{Json, Loss, Object};
use super::protocol::{Method, Protocol};
use super::scanner::{Kind, Scanner};
use super::splice::Written;
use super::sse;
use event::Progress;
use task::Replying;

type Result<T> = std::result::Result<T, Loss>;

/// One direction of a translation.
#[derive(Debug, Clone, Copy)]
struct Way {
    from: Protocol,
    to: Protocol,
}

/// One exchange between a caller and an agent that speak different protocols.
#[derive(Debug, Clone)]
pub struct Crossing {
    caller: Envelope,
    agent: Protocol,
    method: Method,
    /// The ids to give the agent.
    ids: Ids,
    tenant: Option<String>,
    /// Whether the caller expects no reply before the task has settled.
    waits: bool,
    history_length: Option<Json>,
    replying: Replying,
    progress: Progress,
}

impl Crossing {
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
            replying: Replying::new(Way { from: agent, to: caller.protocol }, names.clone()),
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
        let result = self.result(result).map_err(|loss| loss.within("result"))?;
        Ok((200, self.caller.result(result)))
    }

    fn result(&mut self, result: Json) -> Result<Json> {
        let way = self.replying.way;
        if way.keeps_shapes() {
            return Ok(result);
        }
        let mut result = result.into_object()?;
        match self.method {
            Method::Get | Method::Cancel => _ = self.replying.task(&mut result)?,
            Method::ExtendedCard => return Ok(result.into()),
            _ => result = self.replying.answer(result)?,
        }
        way.checked(result).map(Json::from)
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
        let way = self.replying.way;
        if way.keeps_shapes() {
            return Ok(vec![self.write(result)]);
        }
        let translate = || {
            let events =
                self.replying.events(result.into_object()?, is_task, &mut self.progress)?;
            events.into_iter().map(|event| way.checked(event)).collect::<Result<Vec<_>>>()
        };
        let events = translate().map_err(|loss| loss.within("result"))?;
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

/// The JSON of each part in protocol `to`. One that already reads rightly there is not touched.
pub fn parts(parts: Vec<Written>, to: Protocol) -> Result<Vec<Bytes>> {
    let translate = |(index, Written(from, json)): (usize, Written)| {
        let way = Way { from, to };
        if way.keeps_shapes() || (from, to) == (Protocol::Flat, Protocol::V01) {
            return Ok(json);
        }
        let part = Object::parse(&json).and_then(|mut part| way.part(&mut part).map(|()| part));
        part.and_then(|part| way.checked(part))
            .map_err(|loss| loss.within(&format!("params.message.parts[{index}]")))
    };
    parts.into_iter().enumerate().map(translate).collect()
}

impl Way {
    fn keeps_shapes(self) -> bool {
        self.from == self.to || (self.from.is_current() && self.to.is_current())
    }

    fn no_place(self, field: &str) -> Loss {
        Loss::new(field, format!("has no place in {}", self.to))
    }

    /// Removes fields that the other side lacks, provided that they say nothing.
    fn refuse(self, object: &mut Object, keys: &[&str]) -> Result<()> {
        match keys.iter().find(|key| object.take(key).is_some_and(|value| !value.is_empty())) {
            Some(key) => Err(self.no_place(key)),
            None => Ok(()),
        }
    }

    /// Writes an object out, unless it has an integer that 1.0 would round.
    fn checked(self, object: Object) -> Result<Bytes> {
        let json = object.into_bytes();
        if self.to.is_current() && !self.from.is_current() {
            check_integers(&mut Scanner::trusting(&json))?;
        }
        Ok(json)
    }
}

fn check_integers(scanner: &mut Scanner<'_>) -> Result<()> {
    let mut index = 0;
    match scanner.kind()? {
        Kind::Object => scanner
            .object(|scanner, key| check_integers(scanner).map_err(|loss| loss.within(&key.name))),
        Kind::Array => scanner.array(|scanner| {
            index += 1;
            check_integers(scanner).map_err(|loss| loss.within(&format!("[{}]", index - 1)))
        }),
        Kind::Number => {
            let number = scanner.value()?;
            let digits = String::from_utf8_lossy(number.strip_prefix(b"-").unwrap_or(&number));
            match digits.contains(['.', 'e', 'E'])
                || digits.parse().is_ok_and(|it: u64| it <= 1 << 53)
            {
                true => Ok(()),
                false => Err(Loss::new("", "is an integer beyond 2^53, which A2A 1.0 would round")),
            }
        }
        _ => Ok(scanner.skip()?),
    }
}
