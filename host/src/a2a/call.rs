//! A request in any protocol, indexed in one pass.

use std::borrow::Cow;

use bytes::Bytes;

use super::envelope::Envelope;
use super::error::{Invalid, excerpt};
use super::ids::Ids;
use super::json::{Json, Object};
use super::message::{Message, Outer};
use super::params::Params;
use super::patch::patched;
use super::protocol::{Dialect, Generation, Method, Protocol};
use super::scanner::{Kind, Scanner};
use super::splice::Written;

const ENVELOPE: &[&str] = &["jsonrpc", "id", "method", "params"];

#[derive(Debug, Clone)]
pub struct Call {
    pub protocol: Protocol,
    pub method: Method,
    /// The JSON-RPC request or, in REST, the params.
    pub body: Bytes,
    pub params: Bytes,
    /// Present exactly for the two methods that send a message.
    pub message: Option<std::sync::Arc<Message>>,
    /// As JSON.
    pub message_id: Option<Bytes>,
    pub ids: Ids,
    /// Other tasks that it mentions.
    pub references: Vec<String>,
    /// A field that means nothing in this protocol, but names a task or a webhook in another.
    pub stray: Option<&'static str>,
    /// Whether it asks for push notifications, or is about their configuration.
    pub has_webhook: bool,
    pub has_tenant: bool,
    /// Whether its envelope has members that JSON-RPC does not define.
    pub has_extras: bool,
    pub dialect: Option<Dialect>,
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
        // A stream's id is copied, or its envelope would keep the whole request in memory.
        let streams = request.method().is_some_and(|(method, _)| method.streams());
        let id = request.id.take().map(|id| if streams { Bytes::copy_from_slice(&id) } else { id });
        let call = read.and_then(|()| request.into_call(&body, most_parts));
        (Envelope { protocol, dialect: call.as_ref().ok().and_then(|call| call.dialect), id }, call)
    }

    /// Its message's parts, as the caller wrote them.
    pub fn parts(&self) -> Vec<Written> {
        self.message.as_deref().map(Message::written).unwrap_or_default()
    }

    /// The same call with other params, which name the same task and context.
    pub fn with_params(&self, params: Bytes) -> Result<Self, Invalid> {
        let new = if self.protocol == Protocol::Rest {
            Self::of_params(self.method, params, usize::MAX)
        } else {
            let start = self.params.as_ptr().addr() - self.body.as_ptr().addr();
            let patch = (start..start + self.params.len(), params);
            Self::parse(patched(&self.body, vec![patch]), usize::MAX).1
        };
        Ok(Self { protocol: self.protocol, ids: self.ids.clone(), ..new? })
    }

    /// The call with the fields that policies have left in the params of its `message`.
    pub fn for_message(&self, message: &Message) -> Result<Cow<'_, Self>, Invalid> {
        let edited = message.edited_params().map(|params| self.with_params(params.clone()));
        Ok(edited.transpose()?.map_or(Cow::Borrowed(self), Cow::Owned))
    }

    /// A server routes by `tenant`, so a caller's would reach agents other than the one that it called.
    pub fn without_tenant(self) -> Result<Self, Invalid> {
        if !self.has_tenant {
            return Ok(self);
        }
        let params = Object::parse(&self.params);
        let mut params = params.map_err(|it| Invalid::Params(it.within("params").to_string()))?;
        params.take("tenant");
        self.with_params(params.into_bytes())
    }

    /// Guards see only the params, so nothing else may reach an agent behind them.
    pub fn without_extras(self) -> Result<Self, Invalid> {
        if !self.has_extras {
            return Ok(self);
        }
        let mut all = Object::parse(&self.body).map_err(|it| Invalid::Request(it.to_string()))?;
        let mut request = Object::default();
        ENVELOPE.iter().for_each(|key| request.set(key, all.take(key)));
        let new = Self::parse(request.into_bytes(), usize::MAX).1?;
        Ok(Self { protocol: self.protocol, dialect: self.dialect, ..new })
    }

    /// What stands for a call with no message before a guard: its params, and no parts.
    pub fn as_message(&self) -> Message {
        let (json, is_push) = (self.params.clone(), self.method.is_push());
        Message {
            protocol: self.protocol,
            context_id: self.ids.context.clone(),
            task_id: self.ids.task.clone(),
            outer: Outer::Params { json, is_push, is_edited: false },
            ..Message::default()
        }
    }

    /// A REST call, which is no more than its params.
    pub fn of_params(method: Method, params: Bytes, most_parts: usize) -> Result<Self, Invalid> {
        let params = without_mark(params);
        let mut scanner = Scanner::new(&params);
        let read = Params::read(&mut scanner, Protocol::Rest, most_parts)?;
        scanner.end()?;
        Self::new(read, Protocol::Rest, method, params.clone())
    }

    /// A JSON-RPC request whose method an extension defines. Nothing in it is read.
    pub fn of_extension(body: Bytes, protocol: Protocol) -> Self {
        let call = Self::new(Params::default(), protocol, Method::Extension, without_mark(body));
        call.expect("it needs no params")
    }

    /// A JSON-RPC call of 1.0 that the proxy makes by itself, to be answered in `envelope`.
    pub fn compose(envelope: &Envelope, method: Method, params: Json) -> Result<Self, Invalid> {
        let mut request = Object::of([("jsonrpc", "2.0".into()), ("method", method.name().into())]);
        request.set("id", envelope.id.clone());
        request.put("params", params);
        Self::parse(request.into_bytes(), usize::MAX).1
    }

    fn new(
        mut params: Params,
        protocol: Protocol,
        method: Method,
        body: Bytes,
    ) -> Result<Self, Invalid> {
        match (method.sends(), params.has_message) {
            (true, false) => return Err(Invalid::Params("`params.message` is missing".into())),
            (false, true) => {
                return Err(Invalid::Params(format!("{} takes no message", method.name())));
            }
            _ => {}
        }
        // Where the task and the context are named, and a field that is at home here too.
        let (task, context, own) = match (method, protocol.generation()) {
            (Method::Send | Method::Stream, Generation::V01) => {
                ("id", "sessionId", "pushNotification")
            }
            (Method::Send | Method::Stream, _) => ("message.taskId", "message.contextId", ""),
            (Method::List, _) => ("", "contextId", ""),
            (Method::ExtendedCard | Method::Extension, _) => ("", "", ""),
            (_, Generation::V1) if method.is_push() => ("taskId", "", "id"),
            (Method::SetPush, Generation::V03) => ("taskId", "", ""),
            _ => ("id", "", "sessionId"),
        };
        let ids = Ids { task: params.take(task)?, context: params.take(context)? };
        let is_optional = matches!(task, "" | "message.taskId");
        if ids.task.is_none() && !is_optional && !method.sends() {
            return Err(Invalid::Params(format!("`params.{task}` is missing")));
        }
        params.message.context_id = ids.context.clone();
        params.message.task_id = ids.task.clone();
        Ok(Self {
            protocol,
            method,
            body,
            params: params.json.unwrap_or(Bytes::from_static(b"{}")),
            message: params.has_message.then(|| params.message.into()),
            message_id: params.message_id,
            ids,
            references: params.references,
            dialect: params.dialect,
            has_tenant: params.has_tenant,
            has_extras: false,
            has_webhook: method.is_push()
                || params.has_webhook
                || params.found.iter().any(|(name, _)| *name == "pushNotification"),
            stray: params.found.iter().map(|(name, _)| *name).find(|name| *name != own),
        })
    }
}

/// Without the byte-order mark that some editors write.
pub fn without_mark(json: Bytes) -> Bytes {
    if json.starts_with("\u{feff}".as_bytes()) { json.slice(3..) } else { json }
}

#[derive(Default)]
struct Request<'a> {
    id: Option<Bytes>,
    has_null_id: bool,
    has_extras: bool,
    version: Option<Cow<'a, str>>,
    method: Option<Cow<'a, str>>,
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
        scanner.fields("the request", ENVELOPE, |scanner, field| {
            match (field.name, scanner.kind()?) {
                ("jsonrpc", _) => self.version = scanner.optional_str("jsonrpc")?,
                ("method", _) => self.method = scanner.optional_str("method")?,
                ("id", Kind::Null) => self.has_null_id = scanner.skip().map(|()| true)?,
                (_, Kind::Null) => scanner.skip()?,
                ("", _) => self.has_extras = scanner.skip().map(|()| true)?,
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
        })?;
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
        let mut params = self.params.or_else(late).transpose()?.unwrap_or_default();
        if self.has_null_id && (method, protocol) == (Method::Get, Protocol::V03) {
            params.dialect = Some(Dialect::Task);
        }
        Ok(Call {
            has_extras: self.has_extras,
            ..Call::new(params, protocol, method, body.clone())?
        })
    }
}
