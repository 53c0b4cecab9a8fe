//! What a JSON-RPC response says about its task, read without decoding its parts.

use bytes::Bytes;

use super::scanner::{Kind, Scanner, SyntaxError};

/// In the order of their numbers in the protocol.
const STATES: [&str; 9] = [
    "unspecified",
    "submitted",
    "working",
    "completed",
    "failed",
    "canceled",
    "input_required",
    "rejected",
    "auth_required",
];

#[derive(Debug, Default, Clone, PartialEq)]
pub struct Reply {
    pub is_error: bool,
    pub task_id: Option<String>,
    pub context_id: Option<String>,
    /// The task's state in lower case, such as `input_required`.
    pub state: Option<&'static str>,
}

impl Reply {
    /// Gives none unless `json` is an object with a `result` or an `error`.
    pub fn parse(json: &Bytes) -> Option<Self> {
        let mut reply = Self::default();
        let mut answered = false;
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
            _ => scanner.skip(),
        });
        (read.and_then(|()| scanner.end()).is_ok() && answered).then_some(reply)
    }

    /// Reads a task, a message or an update. Only a `result` itself wraps one of those.
    fn read_task(&mut self, scanner: &mut Scanner<'_>, may_wrap: bool) -> Result<(), SyntaxError> {
        if scanner.kind()? != Kind::Object {
            return scanner.skip();
        }
        scanner.object(|scanner, key| {
            match (&*key.name, scanner.kind()?) {
                ("task" | "message" | "statusUpdate" | "artifactUpdate", _) if may_wrap => {
                    self.read_task(scanner, false)?;
                }
                ("id" | "taskId" | "task_id", Kind::String) => self.task_id = id(scanner)?,
                ("contextId" | "context_id", Kind::String) => self.context_id = id(scanner)?,
                ("status", Kind::Object) => scanner.object(|scanner, key| {
                    let value = scanner.value()?;
                    if key.name == "state" {
                        self.state = state(&value);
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
        self.is_error || self.state.is_some_and(|state| !STATES[..3].contains(&state))
    }

    /// Adds what a later event of the same stream says. The first ids stand.
    pub fn absorb(&mut self, later: Self) {
        self.is_error |= later.is_error;
        self.task_id = self.task_id.take().or(later.task_id);
        self.context_id = self.context_id.take().or(later.context_id);
        self.state = later.state.or(self.state);
    }
}

fn id(scanner: &mut Scanner<'_>) -> Result<Option<String>, SyntaxError> {
    Ok(Some(scanner.string()?.into_owned()).filter(|id| !id.is_empty()))
}

fn state(json: &[u8]) -> Option<&'static str> {
    let json = str::from_utf8(json).ok()?;
    match json.strip_prefix("\"TASK_STATE_").and_then(|name| name.strip_suffix('"')) {
        Some(name) => STATES.into_iter().find(|state| state.eq_ignore_ascii_case(name)),
        None => STATES.get(json.parse::<usize>().ok()?).copied(),
    }
}
