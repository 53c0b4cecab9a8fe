//! Finds every part in a reply of any generation, as strictly as in a request.
//!
//! It goes by keys alone and looks under each one that any generation knows, since readers differ on
//! which tag or wrapper says what an object is.

use std::ops::Range;

use bytes::Bytes;
use serde_json::Value;

use super::error::Invalid;
use super::part::Part;
use super::protocol::Protocol;
use super::reply;
use super::scanner::{Kind, Scanner};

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
];

/// What a reply says, in the order in which its agent said it: a history before its status.
#[derive(Debug)]
pub enum Entry {
    Parts(PartList),
    State(&'static str),
    /// What follows is about another task.
    EndOfTask,
}

/// The parts of one message or artifact.
#[derive(Debug)]
pub struct PartList {
    pub parts: Vec<Part>,
    pub holder: Holder,
    /// Where they lie in the reply.
    pub(super) span: Range<usize>,
    /// Whether they are written as one bare string, as an error's message is.
    pub(super) is_string: bool,
}

#[derive(Debug, PartialEq)]
pub enum Holder {
    AgentMessage,
    UserMessage,
    Error,
    Artifact { id: String, is_last: bool },
}

/// `most` is for all its parts together.
pub fn index(json: &Bytes, protocol: Protocol, most: usize) -> Result<Vec<Entry>, Invalid> {
    let (mut scanner, mut entries) = (Scanner::new(json), Vec::new());
    Reader { protocol, most, left: most }.read(&mut scanner, "", "", &mut entries)?;
    scanner.end()?;
    Ok(entries)
}

struct Reader {
    protocol: Protocol,
    most: usize,
    left: usize,
}

/// One object's own fields, and what lies under it.
#[derive(Default)]
struct Fields {
    parts: Option<(Range<usize>, Vec<Part>)>,
    is_users: bool,
    id: Option<String>,
    is_last: bool,
    state: Option<&'static str>,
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
                out.push(Entry::Parts(PartList { parts, holder, span, is_string: true }));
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
        let mut own = Fields::default();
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
            "role" | "state" | "artifactId" | "index" | "lastChunk" => {
                own.note(field.name, &scanner.value()?);
                Ok(())
            }
            name => self.read(scanner, key, name, &mut own.others),
        })?;

        // In 0.1 the flag is in the artifact, and later beside it.
        for entry in &mut own.others {
            if let Entry::Parts(PartList { holder: Holder::Artifact { is_last, .. }, .. }) = entry {
                *is_last |= own.is_last;
            }
        }
        let holder = match key {
            "artifact" | "artifacts" => {
                Holder::Artifact { id: own.id.unwrap_or("0".into()), is_last: own.is_last }
            }
            _ if own.is_users => Holder::UserMessage,
            _ => Holder::AgentMessage,
        };
        // A last chunk may have no parts, and still ends its artifact.
        let parts =
            own.parts.or_else(|| matches!(holder, Holder::Artifact { .. }).then(Default::default));
        let parts = parts
            .map(|(span, parts)| Entry::Parts(PartList { parts, holder, span, is_string: false }));
        out.extend(own.history.into_iter().chain(parts).chain(own.others).chain(own.status));
        out.extend(own.state.filter(|_| key == "status").map(Entry::State));
        out.extend((key == "tasks").then_some(Entry::EndOfTask));
        Ok(())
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
    /// A value that readers may differ on is taken the way that keeps more text together.
    fn note(&mut self, name: &str, json: &[u8]) {
        match name {
            "role" => self.is_users = matches!(json, br#""user""# | br#""ROLE_USER""# | b"1"),
            "state" => self.state = reply::state(json),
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
