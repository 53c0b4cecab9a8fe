//! The index of a request's params: its message, and every place where any generation names a task.

use bytes::Bytes;

use super::call::{Call, Ids};
use super::error::Invalid;
use super::message::Message;
use super::part::Part;
use super::protocol::{Generation, Method, Protocol};
use super::scanner::{Kind, Scanner};

/// Each may cost a lookup in the store.
const MAX_REFERENCES: usize = 100;

#[derive(Default)]
pub(super) struct Params {
    json: Option<Bytes>,
    message: Message,
    has_message: bool,
    references: Vec<String>,
    /// The fields that are set, of those whose meaning depends on the generation and the method.
    found: Vec<(&'static str, Bytes)>,
}

impl Params {
    pub fn read(
        scanner: &mut Scanner<'_>,
        protocol: Protocol,
        most_parts: usize,
    ) -> Result<Self, Invalid> {
        let mut params = Self::default();
        params.message.protocol = protocol;
        scanner.kind()?;
        let start = scanner.position();
        let known = [
            "message",
            "metadata",
            "configuration",
            "acceptedOutputModes",
            "id",
            "taskId",
            "sessionId",
            "contextId",
            "pushNotification",
        ];
        scanner.fields("params", &known, |scanner, field| match field.name {
            "message" => params.read_message(scanner, most_parts),
            "metadata" => {
                params.message.metadata[1] = scanner.optional_value(Kind::Object, "metadata")?;
                Ok(())
            }
            "configuration" if !protocol.is_01() => params.read_configuration(scanner),
            "acceptedOutputModes" if protocol.is_01() => params.read_modes(scanner),
            "" | "acceptedOutputModes" => Ok(scanner.skip()?),
            name => params.note(name, scanner),
        })?;
        params.json = Some(scanner.since(start));
        Ok(params)
    }

    fn read_message(&mut self, scanner: &mut Scanner<'_>, most: usize) -> Result<(), Invalid> {
        self.has_message = true;
        let known = ["parts", "contextId", "taskId", "referenceTaskIds", "metadata", "content"];
        scanner.fields("message", &known, |scanner, field| {
            match field.name {
                "parts" => {
                    scanner.kind()?;
                    let start = scanner.position();
                    self.message.parts = Part::read_list(scanner, self.message.protocol, most)?;
                    self.message.parts_span = start..scanner.position();
                }
                "contextId" => self.note("message.contextId", scanner)?,
                "taskId" => self.note("message.taskId", scanner)?,
                "referenceTaskIds" => self.references.extend(strings(scanner, field.name)?),
                "metadata" => {
                    self.message.metadata[0] = scanner.optional_value(Kind::Object, "metadata")?
                }
                "content" => {
                    let problem = "`content` belongs to 0.3 over REST or gRPC; write `parts`";
                    return Err(Invalid::Params(problem.into()));
                }
                _ => scanner.skip()?,
            }
            Ok(())
        })?;
        match (self.message.parts.len(), self.references.len()) {
            (0, _) => Err(Invalid::Params("the message has no parts".into())),
            (_, ..=MAX_REFERENCES) => Ok(()),
            _ => Err(Invalid::Params(format!(
                "`referenceTaskIds` passes the limit of {MAX_REFERENCES} tasks"
            ))),
        }
    }

    fn read_configuration(&mut self, scanner: &mut Scanner<'_>) -> Result<(), Invalid> {
        if !scanner.is_set(Kind::Object, "configuration")? {
            return Ok(());
        }
        let known = ["acceptedOutputModes", "taskPushNotificationConfig", "pushNotificationConfig"];
        scanner.fields("configuration", &known, |scanner, field| match field.name {
            "" => Ok(scanner.skip()?),
            "acceptedOutputModes" => self.read_modes(scanner),
            name if !scanner.is_set(Kind::Object, name)? => Ok(()),
            name => scanner.fields(name, &["taskId"], |scanner, field| {
                match field.name {
                    "" => scanner.skip()?,
                    name => self.references.extend(scanner.optional_string(name)?),
                }
                Ok(())
            }),
        })
    }

    fn read_modes(&mut self, scanner: &mut Scanner<'_>) -> Result<(), Invalid> {
        self.message.accepted_output_modes = strings(scanner, "acceptedOutputModes")?;
        Ok(())
    }

    fn note(&mut self, name: &'static str, scanner: &mut Scanner<'_>) -> Result<(), Invalid> {
        let value = Some(scanner.value()?).filter(|value| value != "null" && value != "\"\"");
        self.found.extend(value.map(|value| (name, value)));
        Ok(())
    }

    fn take(&mut self, name: &str) -> Result<Option<String>, Invalid> {
        let value = self.found.extract_if(.., |(found, _)| *found == name).next();
        value
            .map(|(_, json)| serde_json::from_slice(&json))
            .transpose()
            .map_err(|_| Invalid::Params(format!("`{name}` must be a JSON string")))
    }

    pub fn into_call(
        mut self,
        protocol: Protocol,
        method: Method,
        body: Bytes,
    ) -> Result<Call, Invalid> {
        match (method.sends(), self.has_message) {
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
            (Method::ExtendedCard, _) => ("", "", ""),
            (_, Generation::V1) if method.is_push() => ("taskId", "", "id"),
            (Method::SetPush, Generation::V03) => ("taskId", "", ""),
            _ => ("id", "", "sessionId"),
        };
        let ids = Ids { task: self.take(task)?, context: self.take(context)? };
        let is_optional = matches!(task, "" | "message.taskId");
        if ids.task.is_none() && !is_optional && !method.sends() {
            return Err(Invalid::Params(format!("`params.{task}` is missing")));
        }
        self.message.context_id = ids.context.clone();
        Ok(Call {
            protocol,
            method,
            body,
            params: self.json.unwrap_or(Bytes::from_static(b"{}")),
            message: self.has_message.then(|| self.message.into()),
            ids,
            references: self.references,
            stray: self.found.iter().map(|(name, _)| *name).find(|name| *name != own),
        })
    }
}

impl Message {
    /// Reads the `params` of a request that sends a message.
    pub fn parse(params: &Bytes, protocol: Protocol) -> Result<Self, Invalid> {
        let mut params = Params::read(&mut Scanner::new(params), protocol, usize::MAX)?;
        params.message.context_id = params.take("message.contextId")?;
        let missing = || Invalid::Params("`message` is missing".into());
        params.has_message.then_some(params.message).ok_or_else(missing)
    }
}

fn strings(scanner: &mut Scanner<'_>, name: &str) -> Result<Vec<String>, Invalid> {
    let Some(list) = scanner.optional_value(Kind::Array, name)? else { return Ok(Vec::new()) };
    serde_json::from_slice(&list)
        .map_err(|_| Invalid::Params(format!("`{name}` must hold strings")))
}
