//! A request in any protocol, indexed in one pass.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::envelope::Envelope;
use super::error::{Invalid, excerpt};
use super::message::Message;
use super::params::Params;
use super::part::Part;
use super::protocol::{Method, Protocol};
use super::scanner::{Kind, Scanner};
use super::splice::Written;

/// A task and its context, which 0.1 calls a session.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Ids {
    pub task: Option<String>,
    pub context: Option<String>,
}

impl Ids {
    pub fn or(self, other: &Self) -> Self {
        Self {
            task: self.task.or_else(|| other.task.clone()),
            context: self.context.or_else(|| other.context.clone()),
        }
    }

    /// What a message gets on its way to a 0.1 agent, which names nothing itself.
    pub fn or_new(self) -> Self {
        let new = || Some(uuid::Uuid::new_v4().to_string());
        self.or(&Self { task: new(), context: new() })
    }
}

#[derive(Debug)]
pub struct Call {
    pub protocol: Protocol,
    pub method: Method,
    /// The JSON-RPC request or, in REST, the params.
    pub body: Bytes,
    pub params: Bytes,
    /// Present exactly for the two methods that send a message.
    pub message: Option<std::sync::Arc<Message>>,
    pub ids: Ids,
    /// Other tasks that it mentions.
    pub references: Vec<String>,
    /// A field that means nothing in this protocol, but names a task or a webhook in another.
    pub stray: Option<&'static str>,
}

impl Call {
    /// Reads JSON-RPC. The envelope comes apart from the call, because a refusal goes in it too.
    pub fn parse(body: Bytes, most_parts: usize) -> (Envelope, Result<Self, Invalid>) {
        let body = without_mark(body);
        let mut request = Request::default();
        let read =
            request.read(&mut Scanner::new(&body), most_parts).map_err(|invalid| match invalid {
                Invalid::Params(problem) => Invalid::Request(problem),
                other => other,
            });
        let protocol = request.method().map_or(Protocol::V1, |(_, protocol)| protocol);
        // Copied, or a stream's envelope would keep the whole request in memory.
        let envelope =
            Envelope { protocol, id: request.id.take().map(|id| Bytes::copy_from_slice(&id)) };
        (envelope, read.and_then(|()| request.into_call(&body, most_parts)))
    }

    /// Its message's parts, as the caller wrote them.
    pub fn parts(&self) -> Vec<Written> {
        self.message.iter().flat_map(|it| &it.parts).map(Part::written).collect()
    }

    /// A REST call, which is no more than its params.
    pub fn of_params(method: Method, params: Bytes, most_parts: usize) -> Result<Self, Invalid> {
        let params = without_mark(params);
        let mut scanner = Scanner::new(&params);
        let read = Params::read(&mut scanner, Protocol::Rest, most_parts)?;
        scanner.end()?;
        read.into_call(Protocol::Rest, method, params.clone())
    }
}

/// Without the byte-order mark that some editors write.
pub fn without_mark(json: Bytes) -> Bytes {
    if json.starts_with("\u{feff}".as_bytes()) { json.slice(3..) } else { json }
}

#[derive(Default)]
struct Request<'a> {
    id: Option<Bytes>,
    version: Option<String>,
    method: Option<String>,
    /// A fault in the params waits here, since the id may follow them.
    params: Option<Result<Params, Invalid>>,
    /// Where the params begin, if they came before the method that says how to read them.
    early: Option<Scanner<'a>>,
}

impl<'a> Request<'a> {
    fn method(&self) -> Option<(Method, Protocol)> {
        Method::parse(self.method.as_ref()?)
    }

    fn read(&mut self, scanner: &mut Scanner<'a>, most_parts: usize) -> Result<(), Invalid> {
        if scanner.kind()? == Kind::Array {
            return Err(Invalid::Request("batches are not supported; send one request".into()));
        }
        scanner.fields(
            "the request",
            &["jsonrpc", "id", "method", "params"],
            |scanner, field| {
                match (field.name, scanner.kind()?) {
                    ("jsonrpc", _) => self.version = scanner.optional_string("jsonrpc")?,
                    ("method", _) => self.method = scanner.optional_string("method")?,
                    (_, Kind::Null) | ("", _) => scanner.skip()?,
                    ("id", Kind::String | Kind::Number) => self.id = Some(scanner.value()?),
                    ("id", _) => {
                        return Err(Invalid::Request("`id` must be a string or a number".into()));
                    }
                    _ => {
                        let start = scanner.clone();
                        self.params =
                            self.method().map(|(_, it)| Params::read(scanner, it, most_parts));
                        if !matches!(self.params, Some(Ok(_))) {
                            *scanner = self.early.insert(start).clone();
                            scanner.skip()?;
                        }
                    }
                }
                Ok(())
            },
        )?;
        Ok(scanner.end()?)
    }

    fn into_call(self, body: &Bytes, most_parts: usize) -> Result<Call, Invalid> {
        if self.version.as_deref() != Some("2.0") {
            return Err(Invalid::Request(r#"`jsonrpc` must be "2.0""#.into()));
        }
        let name = self.method.ok_or_else(|| Invalid::Request("`method` is missing".into()))?;
        let (method, protocol) =
            Method::parse(&name).ok_or_else(|| Invalid::Method(excerpt(&name, 80)))?;
        let late = || self.early.map(|mut it| Params::read(&mut it, protocol, most_parts));
        let params = self.params.or_else(late).transpose()?.unwrap_or_default();
        params.into_call(protocol, method, body.clone())
    }
}
