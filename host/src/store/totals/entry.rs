//! What the journal holds.
//!
//! The store has these as arrays of their fields, so a field may be added only at the end, with a default.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::a2a::task_state::TaskState;
use crate::experiment::{Enrolment, Request};
use crate::store::log::block::Record;
use crate::store::log::index::{Field, Key};
use crate::store::values::RequestUuid;

#[derive(Serialize, Deserialize)]
pub enum Entry {
    /// Only these are kept once they are counted.
    Request(Binding),
    Task(TaskUpdate),
    /// The request's rows in the table `feedback` have changed.
    Rated(Binding),
}

/// A message in an experiment: what ties its reply's ids to a unit, and what came of it.
///
/// Ids of others' choosing must have been through [`key`](crate::store::key).
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Binding {
    pub experiment: CompactString,
    pub phase: CompactString,
    pub agent: CompactString,
    /// Empty without `[auth]`.
    pub caller: CompactString,
    /// A stream is written again as it goes on, and its highest revision holds.
    pub revision: u32,
    /// Whether it is its request's first revision and its last, as for a reply that came whole.
    pub is_only: bool,
    pub request: Request,
    pub id: RequestUuid,
    pub context: Option<CompactString>,
    pub task: Option<CompactString>,
    /// None if the unit is the request's own id, as for a conversation's first message.
    pub unit: Option<CompactString>,
}

/// A state that a later call, such as `GetTask`, has shown.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TaskUpdate {
    pub agent: CompactString,
    pub task: CompactString,
    pub state: TaskState,
    /// What the usage that the agent has reported since adds to the task's cost.
    #[serde(default)]
    pub cost: f64,
}

/// How a conversation's first recorded message was served.
#[derive(Debug, Clone)]
pub struct Origin {
    pub unit: String,
    pub phase: CompactString,
    pub arm: CompactString,
    pub enrolment: Enrolment,
}

/// A kind of id that a binding can be found by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Id {
    Request,
    Context,
    Task,
    Unit,
}

impl Id {
    /// A request's id may stand for its unit, so those two share their keys.
    pub(super) fn key(self, id: impl AsRef<[u8]>) -> Key {
        match self {
            Self::Request | Self::Unit => Key::of(Field::Id, id),
            Self::Context => Key::of(Field::Context, id),
            Self::Task => Key::of(Field::Task, id),
        }
    }

    pub fn column(self) -> &'static str {
        match self {
            Self::Request => "request",
            Self::Context => "context",
            Self::Task => "task",
            Self::Unit => "unit",
        }
    }
}

impl Binding {
    pub fn unit(&self) -> String {
        self.unit.as_deref().map_or_else(|| self.id.to_string(), String::from)
    }

    pub fn origin(&self) -> Origin {
        let Request { arm, enrolment, .. } = &self.request;
        Origin {
            unit: self.unit(),
            phase: self.phase.clone(),
            arm: arm.clone(),
            enrolment: *enrolment,
        }
    }

    pub(super) fn has(&self, kind: Id, id: &str) -> bool {
        match (kind, &self.unit) {
            (Id::Request, _) | (Id::Unit, None) => self.id.text() == id.as_bytes(),
            (Id::Unit, Some(unit)) => unit == id,
            (Id::Context, _) => self.context.as_deref() == Some(id),
            (Id::Task, _) => self.task.as_deref() == Some(id),
        }
    }

    /// Later requests sort last, and so do a request's later revisions.
    pub(super) fn order(&self) -> (i64, RequestUuid, u32) {
        (self.request.at, self.id, self.revision)
    }
}

impl Record for Entry {
    const LOG: &str = "journal";
    const BLOCK_BYTES: usize = 16 << 10;

    fn at_ms(&self) -> i64 {
        if let Self::Request(binding) = self { binding.request.at / 1000 } else { 0 }
    }

    fn experiment(&self) -> &str {
        if let Self::Request(binding) = self { &binding.experiment } else { "" }
    }

    fn keys(&self, keys: &mut Vec<Key>) {
        if let Self::Request(Binding { id, context, task, unit, .. }) = self {
            keys.push(Id::Request.key(id.text()));
            let ids = [(Id::Context, context), (Id::Task, task), (Id::Unit, unit)];
            keys.extend(ids.into_iter().filter_map(|(kind, id)| Some(kind.key(id.as_ref()?))));
        }
    }

    fn encode(&self, out: &mut Vec<u8>) -> Result<(), rmp_serde::encode::Error> {
        rmp_serde::encode::write(out, self)
    }
}
