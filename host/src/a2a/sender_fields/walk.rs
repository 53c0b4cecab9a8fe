//! Finds a sender's fields. It lists what is not one, so that a member which nobody has heard of is.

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

/// The protocol's own values in each kind of object: ids, roles, states, timestamps and switches.
const PARAMS_VALUES: &str = "id taskId contextId sessionId status statusTimestampAfter pageToken \
    pageSize includeArtifacts historyLength acceptedOutputModes";
const CONFIGURATION_VALUES: &str = "acceptedOutputModes historyLength blocking returnImmediately";
const MESSAGE_VALUES: &str = "messageId taskId contextId referenceTaskIds role kind";
const REPLY_VALUES: &str = "jsonrpc id taskId contextId sessionId messageId artifactId nextPageToken \
    referenceTaskIds role kind state timestamp";
const REPLY_NUMBERS: &str = "code index pageSize totalSize final append lastChunk";

const PUSH_CONFIGURATIONS: &str =
    "pushNotification pushNotificationConfig taskPushNotificationConfig";

/// What the objects of a reply lie under, in any generation.
const IN_REPLIES: &str =
    "result error task tasks statusUpdate artifactUpdate status message history artifact artifacts";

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
        let is = |names: &str| {
            let is_snake = key.contains('_');
            names.split(' ').any(|name| name == key || (is_snake && snake_case(name) == key))
        };
        Some(match self {
            Self::Free | Self::Scalar | Self::Number | Self::Url => return None,
            _ if key == "metadata" => Self::Free,
            Self::PushParams => Self::Skipped,
            Self::Part if is("text raw data kind type mediaType mimeType") => Self::Skipped,
            Self::File if is("bytes mimeType") => Self::Skipped,
            Self::Part if key == "file" => Self::File,
            Self::Part if is("url uri") => Self::Url,
            Self::File if key == "uri" => Self::Url,
            Self::Part | Self::File => return is("filename name").then_some(Self::Free),
            Self::Params if key == "message" => Self::Message,
            Self::Params if key == "configuration" => Self::Configuration,
            Self::Params | Self::Configuration if is(PUSH_CONFIGURATIONS) => Self::Skipped,
            Self::Message | Self::Reply | Self::Words if key == "parts" => Self::Skipped,
            Self::Reply | Self::Words if is("message error") => Self::Words,
            Self::Reply | Self::Words if is(IN_REPLIES) => Self::Reply,
            Self::Params if is(PARAMS_VALUES) => Self::Scalar,
            Self::Configuration if is(CONFIGURATION_VALUES) => Self::Scalar,
            Self::Message if is(MESSAGE_VALUES) => Self::Scalar,
            Self::Reply | Self::Words if is(REPLY_VALUES) => Self::Scalar,
            Self::Reply | Self::Words if is(REPLY_NUMBERS) => Self::Number,
            _ => return is("name description data details extensions").then_some(Self::Free),
        })
    }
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
