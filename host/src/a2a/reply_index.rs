//! Finds every part in a reply of any generation, as strictly as in a request.
//!
//! It goes by keys alone and looks under each one that any generation knows, since readers differ on
//! which tag or wrapper says what an object is.

use std::iter::Peekable;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use super::error::Invalid;
use super::part::Part;
use super::protocol::Protocol;
use super::scanner::{Kind, Scanner};
use super::sender_fields::{SenderField, Shape, Walker};
use super::task_state::TaskState;

const FIELDS: &[&str] = &[
    "result",
    "error",
    "task",
    "tasks",
    "statusUpdate",
    "artifactUpdate",
    "status",
    "message",
    "history",
    "artifact",
    "artifacts",
    "parts",
    "content",
    "role",
    "state",
    "artifactId",
    "index",
    "lastChunk",
    "append",
    "id",
    "taskId",
    "contextId",
    "sessionId",
];

/// An id is copied for each decision about the reply.
const MAX_ID_BYTES: usize = 4096;

/// What a reply says, in the order in which its agent said it: a history before its status.
#[derive(Debug)]
pub enum Entry {
    Parts(PartList),
    State(TaskState),
    /// What follows is about another task.
    EndOfTask,
}

/// The parts of one message or artifact.
#[derive(Debug, Default, Clone)]
pub struct PartList {
    pub parts: Vec<Part>,
    pub holder: Holder,
    /// Those of its message or artifact. The agent's first list also has those of its task.
    pub fields: Vec<SenderField>,
    pub ids: SharedIds,
    /// Where they lie in the reply.
    pub(super) span: Range<usize>,
    /// Whether they are written as one bare string, as an error's message is.
    pub(super) is_string: bool,
}

/// The task and the context that a reply names, held once for all of its lists.
#[derive(Debug, Clone, Default)]
pub struct SharedIds {
    pub task: Option<Arc<str>>,
    pub context: Option<Arc<str>>,
}

impl SharedIds {
    pub fn or(&self, other: &Self) -> Self {
        Self {
            task: self.task.clone().or_else(|| other.task.clone()),
            context: self.context.clone().or_else(|| other.context.clone()),
        }
    }
}

#[derive(Debug, Default, Clone, PartialEq)]
pub enum Holder {
    AgentMessage,
    UserMessage,
    Error,
    Artifact {
        id: String,
        is_last: bool,
        appends: bool,
    },
    /// A task or an event that has fields, and no parts for them to go with.
    #[default]
    Fields,
}

/// `most` is for all its parts together. Fields are found only if a guard `reads_fields`.
pub fn index(
    json: &Bytes,
    protocol: Protocol,
    most: usize,
    reads_fields: bool,
) -> Result<(Vec<Entry>, SharedIds), Invalid> {
    let (mut scanner, mut entries, mut walker) =
        (Scanner::new(json), Vec::new(), Walker::default());
    if reads_fields {
        walker.walk(json, Shape::Reply, String::new())?;
    }
    let ahead = walker.found.into_iter().peekable();
    let mut reader =
        Reader { protocol, most, left: most, ahead, passed: Vec::new(), ids: Default::default() };
    reader.read(&mut scanner, "", "", &mut entries)?;
    scanner.end()?;
    attach(reader.take_fields(0..json.len()), &reader.ids, &mut entries);
    Ok((entries, reader.ids))
}

/// Gives `fields` to the agent's first parts among `entries`, or else to a list of their own.
fn attach(fields: Vec<SenderField>, ids: &SharedIds, entries: &mut Vec<Entry>) {
    let first = entries.iter_mut().find_map(|entry| match entry {
        Entry::Parts(it) if !it.parts.is_empty() && it.holder != Holder::UserMessage => Some(it),
        _ => None,
    });
    match first {
        _ if fields.is_empty() => {}
        Some(list) => {
            list.fields.extend(fields);
            list.fields.sort_by_key(|field| field.span.start);
        }
        None => entries
            .insert(0, Entry::Parts(PartList { fields, ids: ids.clone(), ..PartList::default() })),
    }
}

struct Reader {
    protocol: Protocol,
    most: usize,
    left: usize,
    /// The fields that lie further on, and those before that no list has taken.
    ahead: Peekable<std::vec::IntoIter<SenderField>>,
    passed: Vec<SenderField>,
    /// The last that an object has named.
    ids: SharedIds,
}

/// One object's own fields, and what lies under it.
#[derive(Default)]
struct Fields {
    parts: Option<(Range<usize>, Vec<Part>)>,
    ids: SharedIds,
    /// A task's, or else a JSON-RPC response's.
    bare_id: Option<Arc<str>>,
    is_envelope: bool,
    is_users: bool,
    id: Option<String>,
    is_last: bool,
    appends: bool,
    state: Option<TaskState>,
    history: Vec<Entry>,
    others: Vec<Entry>,
    status: Vec<Entry>,
}

impl Reader {
    /// Reads the value of `key`, in the object that is the value of `outer`.
    fn read(
        &mut self,
        scanner: &mut Scanner<'_>,
        outer: &str,
        key: &str,
        out: &mut Vec<Entry>,
    ) -> Result<(), Invalid> {
        match (scanner.kind()?, key) {
            (Kind::Array, _) => scanner.array(|scanner| self.read(scanner, outer, key, out)),
            (Kind::Object, _) => self.read_object(scanner, key, out),
            (Kind::String, "message" | "error") => {
                self.count(1)?;
                let (start, text) = (scanner.position(), scanner.string()?);
                let holder = if [outer, key].contains(&"error") {
                    Holder::Error
                } else {
                    Holder::AgentMessage
                };
                let (parts, span) = (vec![Part::of_text(&text)], start..scanner.position());
                let list = PartList { parts, holder, span, is_string: true, ..Default::default() };
                out.push(Entry::Parts(list));
                Ok(())
            }
            _ => Ok(scanner.skip()?),
        }
    }

    fn read_object(
        &mut self,
        scanner: &mut Scanner<'_>,
        key: &str,
        out: &mut Vec<Entry>,
    ) -> Result<(), Invalid> {
        self.count(1)?;
        let (mut own, start) = (Fields::default(), scanner.position());
        scanner.fields("the reply", FIELDS, |scanner, field| match field.name {
            _ if scanner.kind()? == Kind::Null => Ok(scanner.skip()?),
            "parts" => {
                let start = scanner.position();
                let parts = Part::read_list(scanner, self.protocol, self.left)?;
                self.count(parts.len())?;
                own.parts = Some((start..scanner.position(), parts));
                Ok(())
            }
            "content" if matches!(key, "message" | "history") => {
                Err(Invalid::Params("a message has `content` in place of `parts`".into()))
            }
            "" | "content" => Ok(scanner.skip()?),
            "history" => self.read(scanner, key, field.name, &mut own.history),
            "status" => self.read(scanner, key, field.name, &mut own.status),
            "role" | "state" | "artifactId" | "index" | "lastChunk" | "append" => {
                own.note(field.name, &scanner.value()?);
                Ok(())
            }
            "id" | "taskId" | "contextId" | "sessionId" => own.note_id(field.name, scanner),
            name => {
                own.is_envelope |= matches!(name, "result" | "error");
                self.read(scanner, key, name, &mut own.others)
            }
        })?;

        // In 0.1 the flags are in the artifact, and later beside it.
        for entry in &mut own.others {
            if let Entry::Parts(PartList {
                holder: Holder::Artifact { is_last, appends, .. },
                ..
            }) = entry
            {
                *is_last |= own.is_last;
                *appends |= own.appends;
            }
        }
        let holder = match key {
            "artifact" | "artifacts" => Holder::Artifact {
                id: own.id.unwrap_or("0".into()),
                is_last: own.is_last,
                appends: own.appends,
            },
            _ if own.is_users => Holder::UserMessage,
            _ => Holder::AgentMessage,
        };
        // A last chunk may have no parts, and still ends its artifact.
        let parts =
            own.parts.or_else(|| matches!(holder, Holder::Artifact { .. }).then(Default::default));
        let object = start..scanner.position();
        let parts = parts.map(|(span, parts)| {
            let fields =
                if parts.is_empty() { Vec::new() } else { self.take_fields(object.clone()) };
            Entry::Parts(PartList { parts, holder, span, fields, ..PartList::default() })
        });
        let mut entries = Vec::from_iter(
            own.history.into_iter().chain(parts).chain(own.others).chain(own.status),
        );

        if !own.is_envelope && matches!(key, "" | "result" | "task" | "tasks") {
            own.ids.task = own.ids.task.or(own.bare_id);
        }
        for entry in &mut entries {
            if let Entry::Parts(list) = entry {
                list.ids = own.ids.or(&list.ids);
            }
        }
        if key == "tasks" {
            attach(self.take_fields(object), &own.ids, &mut entries);
            // One task's ids say nothing of the next one's.
            self.ids = SharedIds::default();
        } else {
            self.ids = own.ids.or(&self.ids);
        }
        out.extend(entries);
        out.extend(own.state.filter(|_| key == "status").map(Entry::State));
        out.extend((key == "tasks").then_some(Entry::EndOfTask));
        Ok(())
    }

    /// Those in an object that has just been read, less those that lists within it have taken.
    fn take_fields(&mut self, object: Range<usize>) -> Vec<SenderField> {
        while let Some(field) = self.ahead.next_if(|field| field.span.start < object.end) {
            self.passed.push(field);
        }
        self.passed.split_off(self.passed.partition_point(|it| it.span.start < object.start))
    }

    fn count(&mut self, more: usize) -> Result<(), Invalid> {
        let too_many = || {
            Invalid::Params(format!(
                "it has more than {} parts and objects (limits.reply)",
                self.most
            ))
        };
        self.left = self.left.checked_sub(more).ok_or_else(too_many)?;
        Ok(())
    }
}

impl Fields {
    fn note_id(&mut self, name: &str, scanner: &mut Scanner<'_>) -> Result<(), Invalid> {
        if scanner.kind()? != Kind::String {
            return Ok(scanner.skip()?);
        }
        let id = Some(scanner.string()?).filter(|id| !id.is_empty());
        if id.as_ref().is_some_and(|id| id.len() > MAX_ID_BYTES) {
            return Err(Invalid::Params(format!("an id passes the limit of {MAX_ID_BYTES} bytes")));
        }
        *match name {
            "id" => &mut self.bare_id,
            "taskId" => &mut self.ids.task,
            _ => &mut self.ids.context,
        } = id.map(Arc::from);
        Ok(())
    }

    /// A value that readers may differ on is taken the way that keeps more text together.
    fn note(&mut self, name: &str, json: &[u8]) {
        match name {
            "role" => self.is_users = matches!(json, br#""user""# | br#""ROLE_USER""# | b"1"),
            "state" => self.state = TaskState::parse(json),
            "append" => self.appends = json == b"true",
            "lastChunk" => self.is_last = json == b"true",
            _ if name == "index" && self.id.is_some() => {}
            _ => {
                let is_scalar = !matches!(json[0], b'[' | b'{');
                self.id = is_scalar
                    .then(|| serde_json::from_slice::<Value>(json).unwrap_or_default().to_string());
            }
        }
    }
}
