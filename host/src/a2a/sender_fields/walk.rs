//! Finds a sender's fields. It lists what is not one, so that a member which nobody has heard of is.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Range;

use bytes::Bytes;

use super::field::{KEY, MAX_KEY_IN_PATH, SenderField};
use super::url;
use crate::a2a::error::{Invalid, excerpt};
use crate::a2a::fields::snake_case;
use crate::a2a::media;
use crate::a2a::scanner::{Kind, Scanner};

/// For the fields of one message or event, with their paths.
const MAX_BYTES: usize = 16 << 20;

/// What a value is to the protocol.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Params,
    /// Those of a call about push configurations.
    PushParams,
    Message,
    Configuration,
    Reply,
    /// A reply's `message` or `error`. As a string, it is judged as a text part.
    Words,
    Part,
    File,
    Url,
    /// A value of the protocol's own, unless it is an object.
    Scalar,
    /// The same, unless it is a string too.
    Number,
    Skipped,
    /// Anything that the sender likes.
    Free,
}

impl Shape {
    /// That of a member, or none if A2A does not define it.
    fn member(self, key: &str) -> Option<Self> {
        use Shape::*;
        if matches!(self, Free | Scalar | Number | Url) {
            return None;
        }
        Some(match (self, &*camel_case(key)) {
            (_, "metadata") => Free,
            (PushParams, _) | (Message | Reply | Words, "parts") => Skipped,
            (Part, "text" | "raw" | "data" | "kind" | "type" | "mediaType" | "mimeType") => Skipped,
            (File, "bytes" | "mimeType") => Skipped,
            (Part, "file") => File,
            (Part, "url" | "uri") | (File, "uri") => Url,
            (Part | File, "filename" | "name") => Free,
            (Part | File, _) => return None,

            (Params, "message") => Message,
            (Params, "configuration") => Configuration,
            (Params | Configuration, "pushNotification" | "pushNotificationConfig") => Skipped,
            (Params | Configuration, "taskPushNotificationConfig") => Skipped,
            (Params | Configuration, "acceptedOutputModes" | "historyLength") => Scalar,
            (Params, "id" | "taskId" | "contextId" | "sessionId" | "includeArtifacts") => Scalar,
            (Params, "status" | "statusTimestampAfter" | "pageToken" | "pageSize") => Scalar,
            (Configuration, "blocking" | "returnImmediately") => Scalar,
            (Message | Reply | Words, "messageId" | "taskId" | "contextId") => Scalar,
            (Message | Reply | Words, "referenceTaskIds" | "role" | "kind") => Scalar,

            (Reply | Words, "message" | "error") => Words,
            (Reply | Words, "result" | "task" | "tasks" | "status" | "history") => Reply,
            (Reply | Words, "statusUpdate" | "artifactUpdate" | "artifact" | "artifacts") => Reply,
            (Reply | Words, "jsonrpc" | "id" | "sessionId" | "artifactId") => Scalar,
            (Reply | Words, "state" | "timestamp" | "nextPageToken") => Scalar,
            (Reply | Words, "code" | "index" | "pageSize" | "totalSize") => Number,
            (Reply | Words, "final" | "append" | "lastChunk") => Number,

            (_, "name" | "description" | "data" | "details" | "extensions") => Free,
            _ => return None,
        })
    }
}

/// The name for which a key in snake case stands. Any other key stands for itself.
fn camel_case(key: &str) -> Cow<'_, str> {
    let Some((first, rest)) = key.split_once('_') else { return key.into() };
    let capitalised = rest.split('_').flat_map(|word| {
        let mut letters = word.chars();
        letters.next().map(|it| it.to_ascii_uppercase()).into_iter().chain(letters)
    });
    let camel = String::from_iter(first.chars().chain(capitalised));
    if snake_case(&camel) == key { camel.into() } else { key.into() }
}

#[derive(Default)]
pub struct Walker {
    pub found: Vec<SenderField>,
    path: String,
    bytes: usize,
}

impl Walker {
    /// Adds the fields of `json`, which has been checked, with paths under `path`.
    pub fn walk(&mut self, json: &Bytes, shape: Shape, path: String) -> Result<(), Invalid> {
        self.path = path;
        self.value(&mut Scanner::trusting(json), shape)
    }

    fn value(&mut self, scanner: &mut Scanner<'_>, shape: Shape) -> Result<(), Invalid> {
        let (kind, start) = (scanner.kind()?, scanner.position());
        match (kind, shape) {
            (_, Shape::Skipped)
            | (Kind::Boolean | Kind::Null, _)
            | (Kind::String, Shape::Words)
            | (Kind::Number, Shape::Number)
            | (Kind::String | Kind::Number, Shape::Scalar) => Ok(scanner.skip()?),
            (Kind::Object, _) => scanner.object(|scanner, key| {
                let defined = shape.member(&key.name);
                if defined.is_none() {
                    let quoted = scanner.since(key.start);
                    let length = Scanner::trusting(&quoted).value()?.len();
                    self.add(KEY, key.name.to_string(), key.start..key.start + length, None)?;
                }
                self.under(excerpt(&key.name, MAX_KEY_IN_PATH), scanner, defined)
            }),
            (Kind::Array, _) => {
                let mut indexes = 0usize..;
                scanner.array(|it| self.under(indexes.next().unwrap_or_default(), it, Some(shape)))
            }
            (Kind::String, Shape::Url) => {
                let (text, span) = (scanner.string()?, start..scanner.position());
                // Such a URL is the file itself.
                if media::is_data_url(&text) {
                    return Ok(());
                }
                url::each_piece(&text, |path, it, at| self.add(path, it, span.clone(), Some(at)))
            }
            (Kind::String, _) => {
                let text = scanner.string()?.into_owned();
                self.add("", text, start..scanner.position(), None)
            }
            (Kind::Number, _) => {
                let text = String::from_utf8_lossy(&scanner.value()?).into_owned();
                self.add("", text, start..scanner.position(), None)
            }
        }
    }

    fn under(
        &mut self,
        step: impl std::fmt::Display,
        scanner: &mut Scanner<'_>,
        shape: Option<Shape>,
    ) -> Result<(), Invalid> {
        let length = self.path.len();
        let dot = if length == 0 { "" } else { "." };
        write!(self.path, "{dot}{step}").expect("a string takes any text");
        self.value(scanner, shape.unwrap_or(Shape::Free))?;
        self.path.truncate(length);
        Ok(())
    }

    fn add(
        &mut self,
        suffix: &str,
        value: String,
        span: Range<usize>,
        piece: Option<Range<usize>>,
    ) -> Result<(), Invalid> {
        let path = [&self.path, suffix].concat();
        let field = self.found.push_mut(SenderField { path, value, span, piece, is_edited: false });
        self.bytes += field.bytes();
        if self.bytes > MAX_BYTES {
            let problem = "its metadata and other fields pass the limit of 16 MiB for a policy";
            return Err(Invalid::Params(problem.into()));
        }
        Ok(())
    }
}
