//! The index of a request's params: its message, and every place where any generation names a task.

use bytes::Bytes;

use super::error::Invalid;
use super::message::{Message, Outer};
use super::part::Part;
use super::protocol::{Dialect, Protocol};
use super::scanner::{Kind, Scanner};

/// Each may cost a lookup in the store.
const MAX_REFERENCES: usize = 100;

/// Each is copied for the policy and for the record.
const MAX_OUTPUT_MODES: usize = 1024;

#[derive(Default)]
pub(super) struct Params {
    pub json: Option<Bytes>,
    pub message: Message,
    pub has_message: bool,
    /// As it was written. Nothing is routed by it, so it may be anything.
    pub message_id: Option<Bytes>,
    pub has_webhook: bool,
    pub has_tenant: bool,
    pub dialect: Option<Dialect>,
    pub references: Vec<String>,
    /// The fields that are set, of those whose meaning depends on the generation and the method.
    pub found: Vec<(&'static str, Bytes)>,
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
            "tenant",
        ];
        scanner.fields("params", &known, |scanner, field| match field.name {
            "message" => params.read_message(scanner, most_parts),
            "metadata" => {
                params.message.metadata[1] = scanner.optional_value(Kind::Object, "metadata")?;
                Ok(())
            }
            "configuration" if !protocol.is_01() => params.read_configuration(scanner),
            "acceptedOutputModes" if protocol.is_01() => params.read_modes(scanner),
            "tenant" => {
                params.has_tenant = true;
                Ok(scanner.skip()?)
            }
            "" | "acceptedOutputModes" => Ok(scanner.skip()?),
            name => params.note(name, scanner),
        })?;
        let json = params.json.insert(scanner.since(start)).clone();
        params.message.outer = Outer::Params { json, is_push: false, is_edited: false };
        Ok(params)
    }

    fn read_message(&mut self, scanner: &mut Scanner<'_>, most: usize) -> Result<(), Invalid> {
        self.has_message = true;
        let known =
            ["parts", "contextId", "taskId", "referenceTaskIds", "metadata", "content", "kind"];
        let is_03 = self.message.protocol == Protocol::V03;
        let (mut has_kind, mut not_03) = (false, None);
        scanner.fields(
            "message",
            &known[..known.len() - usize::from(!is_03)],
            |scanner, field| {
                match field.name {
                    "parts" => {
                        scanner.kind()?;
                        let start = scanner.clone();
                        self.message.parts =
                            match Part::read_list(scanner, self.message.protocol, most) {
                                Err(invalid) if is_03 => {
                                    *scanner = start.clone();
                                    let invalid = not_03.insert(invalid);
                                    Part::read_list(scanner, Protocol::V1, most)
                                        .map_err(|_| invalid.clone())?
                                }
                                parts => parts?,
                            };
                        self.message.parts_span = start.position()..scanner.position();
                    }
                    "kind" => has_kind = scanner.value()? != "null",
                    "contextId" => self.note("message.contextId", scanner)?,
                    "taskId" => self.note("message.taskId", scanner)?,
                    "referenceTaskIds" => {
                        self.references.extend(strings(scanner, field.name, MAX_REFERENCES)?)
                    }
                    "metadata" => {
                        self.message.metadata[0] =
                            scanner.optional_value(Kind::Object, "metadata")?
                    }
                    "content" => {
                        let problem = "`content` belongs to 0.3 over REST or gRPC; write `parts`";
                        return Err(Invalid::Params(problem.into()));
                    }
                    _ => {
                        let key = scanner.since(field.start);
                        match key.starts_with(br#""messageId""#)
                            || key.starts_with(br#""message_id""#)
                        {
                            true => self.message_id = Some(scanner.value()?),
                            false => scanner.skip()?,
                        }
                    }
                }
                Ok(())
            },
        )?;
        let is_untagged = is_03 && !has_kind && self.message.parts.iter().all(|it| !it.is_tagged);
        self.dialect = match not_03 {
            Some(invalid) if !is_untagged => return Err(invalid),
            Some(_) => Some(Dialect::Message),
            None => is_untagged.then_some(Dialect::MessageOr03),
        };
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
            name => {
                self.has_webhook = true;
                scanner.fields(name, &["taskId"], |scanner, field| {
                    match field.name {
                        "" => scanner.skip()?,
                        name => self.references.extend(scanner.optional_string(name)?),
                    }
                    Ok(())
                })
            }
        })
    }

    fn read_modes(&mut self, scanner: &mut Scanner<'_>) -> Result<(), Invalid> {
        self.message.accepted_output_modes =
            strings(scanner, "acceptedOutputModes", MAX_OUTPUT_MODES)?;
        match self.message.accepted_output_modes.len() {
            ..=MAX_OUTPUT_MODES => Ok(()),
            _ => Err(Invalid::Params(format!(
                "`acceptedOutputModes` passes the limit of {MAX_OUTPUT_MODES} modes"
            ))),
        }
    }

    fn note(&mut self, name: &'static str, scanner: &mut Scanner<'_>) -> Result<(), Invalid> {
        let value = Some(scanner.value()?).filter(|value| value != "null" && value != "\"\"");
        self.found.extend(value.map(|value| (name, value)));
        Ok(())
    }

    pub fn take(&mut self, name: &str) -> Result<Option<String>, Invalid> {
        let value = self.found.extract_if(.., |(found, _)| *found == name).next();
        value
            .map(|(_, json)| serde_json::from_slice(&json))
            .transpose()
            .map_err(|_| Invalid::Params(format!("`{name}` must be a JSON string")))
    }
}

impl Message {
    /// Reads the `params` of a request that sends a message.
    pub fn parse(params: &Bytes, protocol: Protocol) -> Result<Self, Invalid> {
        let mut params = Params::read(&mut Scanner::new(params), protocol, usize::MAX)?;
        params.message.context_id = params.take("message.contextId")?;
        params.message.task_id = params.take("message.taskId")?;
        let missing = || Invalid::Params("`message` is missing".into());
        params.has_message.then_some(params.message).ok_or_else(missing)
    }

    /// The message's metadata in these params, and then the request's.
    pub(super) fn metadata_in(
        params: &Bytes,
        protocol: Protocol,
    ) -> Result<[Option<Bytes>; 2], Invalid> {
        Ok(Params::read(&mut Scanner::new(params), protocol, usize::MAX)?.message.metadata)
    }
}

/// Of a list that is longer than `most`, it keeps only one more.
fn strings(scanner: &mut Scanner<'_>, name: &str, most: usize) -> Result<Vec<String>, Invalid> {
    let mut strings = Vec::new();
    if scanner.is_set(Kind::Array, name)? {
        scanner.array(|scanner| {
            if scanner.kind()? != Kind::String {
                return Err(Invalid::Params(format!("`{name}` must hold strings")));
            }
            let text = scanner.string()?;
            strings.extend((strings.len() <= most).then(|| text.into_owned()));
            Ok(())
        })?;
    }
    Ok(strings)
}
