//! What a reply in any protocol says about its task, read without decoding its parts.

use bytes::Bytes;
use serde_json::Value;

use super::error::excerpt;
use super::ids::Ids;
use super::json::Json;
use super::protocol::Protocol;
use super::scanner::{Kind, Scanner, SyntaxError};
use super::task_state::TaskState;
use super::usage::Usage;

#[derive(Debug, Default, Clone, PartialEq)]
pub struct Reply {
    pub is_error: bool,
    pub ids: Ids,
    pub state: Option<TaskState>,
    /// Whether a status in it has a timestamp that is not RFC 3339, such as one with no zone.
    pub has_odd_timestamp: bool,
    /// Read only where the agent has prices for it.
    pub usage: Option<Box<Usage>>,
}

impl Reply {
    /// Gives none unless `json` is an object with a `result` or an `error`, or may come bare.
    pub fn parse(json: &Bytes, protocol: Protocol) -> Option<Self> {
        let mut reply = Self::default();
        let (mut answered, mut is_bare) = (false, protocol == Protocol::Rest);
        let mut scanner = Scanner::trusting(json);
        let read = scanner.object(|scanner, key| match &*key.name {
            "result" => {
                answered = true;
                reply.read_task(scanner, true)
            }
            "error" if scanner.kind()? != Kind::Null => {
                (answered, reply.is_error) = (true, true);
                scanner.skip()
            }
            name => {
                // Agents that read flat file parts tag their events, and give them no envelope.
                is_bare |= name == "type" && protocol.is_01();
                scanner.skip()
            }
        });
        read.and_then(|()| scanner.end()).ok()?;
        if is_bare && !answered {
            reply.read_task(&mut Scanner::trusting(json), true).ok()?;
        }
        (answered || is_bare).then_some(reply)
    }

    /// Reads a task, a message or an update. Only a `result` itself wraps one of those.
    fn read_task(&mut self, scanner: &mut Scanner<'_>, may_wrap: bool) -> Result<(), SyntaxError> {
        if scanner.kind()? != Kind::Object {
            return scanner.skip();
        }
        scanner.object(|scanner, key| {
            match (&*key.name, scanner.kind()?) {
                (
                    "task" | "message" | "statusUpdate" | "artifactUpdate" | "status_update"
                    | "artifact_update",
                    _,
                ) if may_wrap => {
                    self.read_task(scanner, false)?;
                }
                ("tasks", Kind::Array) if may_wrap => scanner.array(|scanner| {
                    let mut listed = Self::default();
                    listed.read_task(scanner, false)?;
                    self.has_odd_timestamp |= listed.has_odd_timestamp;
                    Ok::<(), SyntaxError>(())
                })?,
                ("id" | "taskId" | "task_id", Kind::String) => self.ids.task = id(scanner)?,
                ("contextId" | "context_id" | "sessionId", Kind::String) => {
                    self.ids.context = id(scanner)?
                }
                ("status", Kind::Object) => scanner.object(|scanner, key| {
                    let value = scanner.value()?;
                    match &*key.name {
                        "state" => self.state = TaskState::parse(&value),
                        "timestamp" => self.has_odd_timestamp |= !is_zoned(&value),
                        _ => {}
                    }
                    Ok::<(), SyntaxError>(())
                })?,
                _ => scanner.skip()?,
            }
            Ok(())
        })
    }

    /// Whether the agent has nothing more to do for now.
    pub fn is_settled(&self) -> bool {
        self.is_error || self.state.is_some_and(TaskState::is_settled)
    }

    /// Whether the agent says that it is still at work.
    pub fn is_active(&self) -> bool {
        !self.is_error && self.state.is_some_and(TaskState::is_active)
    }

    pub fn has_failed(&self) -> bool {
        self.is_error || self.state == Some(TaskState::Failed)
    }

    /// Adds what a later event of the same stream says. The first ids stand.
    pub fn absorb(&mut self, later: Self) {
        self.is_error |= later.is_error;
        self.ids.task = self.ids.task.take().or(later.ids.task);
        self.ids.context = self.ids.context.take().or(later.ids.context);
        self.state = later.state.or(self.state);
    }
}

fn id(scanner: &mut Scanner<'_>) -> Result<Option<String>, SyntaxError> {
    Ok(Some(scanner.string()?.into_owned()).filter(|id| !id.is_empty()))
}

/// What an agent says in an error, or in its task's status.
pub fn explanation(json: &Bytes) -> String {
    let mut found = Json::from(json.clone());
    for key in ["result", "error", "task", "statusUpdate", "status", "message"] {
        let inner = found.clone().into_object().ok().and_then(|mut it| it.take(key));
        // In REST, an error's `status` is only a name.
        found =
            inner.filter(|it| key == "message" || it.kind() == Some(Kind::Object)).unwrap_or(found);
    }
    let said: Value = found.read().unwrap_or_default();
    let texts = said["parts"].as_array().into_iter().flatten().map(|part| &part["text"]);
    excerpt(&Vec::from_iter(texts.chain([&said]).filter_map(Value::as_str)).join(" "), 1024)
}

fn is_zoned(timestamp: &[u8]) -> bool {
    let has_zone =
        matches!(timestamp, [.., b'Z', b'"'] | [.., b'+' | b'-', _, _, b':', _, _, b'"']);
    timestamp == b"null" || (has_zone && timestamp.get(11) == Some(&b'T'))
}
