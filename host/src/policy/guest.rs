//! A guest's whole world during one call: the question, the host functions and its limits.

use std::sync::Arc;

use bytesize::ByteSize;
use http::HeaderMap;
use wasmtime::component::ResourceTable;
use wasmtime::{ResourceLimiter, Result, bail};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::bindings::modalgate::policy::{host, types};
use super::output::Output;
use crate::a2a::card::Card;
use crate::a2a::media::Modality;
use crate::a2a::message::Message;
use crate::a2a::part::{Content, Part};

/// A header whose name holds one of these is taken for a credential, and hidden from policies.
const CREDENTIAL_WORDS: [&str; 11] = [
    "auth",
    "cookie",
    "key",
    "token",
    "secret",
    "password",
    "credential",
    "signature",
    "session",
    "jwt",
    "assertion",
];

/// WASI handles and random bytes live in the host, outside the memory limit.
const MAX_HANDLES: usize = 1024;
const MAX_RANDOM_BYTES: u64 = 1 << 20;

/// What a policy decides on.
#[derive(Debug, Default)]
pub struct Question {
    pub message: Arc<Message>,
    pub candidates: Vec<Candidate>,
    /// For each part, whether the usual transcoder for its modality takes it.
    pub transcodable: Vec<bool>,
    pub priority: Option<f64>,
    pub headers: Arc<HeaderMap>,
}

/// An agent that the message may go to.
#[derive(Debug, Clone)]
pub struct Candidate {
    pub name: String,
    pub card: Arc<Card>,
}

impl Question {
    pub(super) fn request(&self) -> types::Request {
        let parts = &self.message.parts;
        let agent = |Candidate { name, card }: &Candidate| types::Agent {
            name: name.clone(),
            input_modes: card.input_modes.clone(),
            output_modes: card.output_modes.clone(),
            accepts: parts
                .iter()
                .map(|part| card.accepts(part.modality, &part.media_type))
                .collect(),
        };
        types::Request {
            parts: parts.iter().zip(&self.transcodable).map(describe).collect(),
            agents: self.candidates.iter().map(agent).collect(),
            priority: self.priority,
            caller: None,
            context_id: self.message.context_id.clone(),
            accepted_output_modes: self.message.accepted_output_modes.clone(),
        }
    }

    /// `name` is in lower case.
    pub fn is_credential(&self, name: &str) -> bool {
        CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
            || self
                .candidates
                .iter()
                .any(|agent| agent.card.key_headers.iter().any(|key| key == name))
    }

    fn part(&self, index: u32) -> Option<&Part> {
        self.message.parts.get(index as usize)
    }
}

fn describe((part, &transcodable): (&Part, &bool)) -> types::Part {
    types::Part {
        modality: match part.modality {
            Modality::Text => types::Modality::Text,
            Modality::Data => types::Modality::Data,
            Modality::Audio => types::Modality::Audio,
            Modality::Image => types::Modality::Image,
            Modality::Video => types::Modality::Video,
            Modality::File => types::Modality::File,
        },
        media_type: part.media_type.clone(),
        filename: part.filename.clone(),
        size: part.size().map(|size| size as u64),
        url: if let Content::Url(url) = &part.content { Some(url.clone()) } else { None },
        transcodable,
    }
}

pub struct Guest {
    question: Arc<Question>,
    output: Output,
    wasi: WasiCtx,
    handles: ResourceTable,
    memory_limit: u64,
    /// Summed over the guest's memories; a limit on each would let four pass it four times.
    memory_used: u64,
}

impl Guest {
    pub fn new(question: Arc<Question>, output: Output, memory_limit: u64) -> Self {
        let wasi = WasiCtx::builder()
            .stdout(output.clone())
            .stderr(output.clone())
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(MAX_RANDOM_BYTES)
            .build();
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MAX_HANDLES);
        Self { question, output, wasi, handles, memory_limit, memory_used: 0 }
    }
}

impl types::Host for Guest {}

impl host::Host for Guest {
    fn text(&mut self, part: u32) -> Result<Option<String>> {
        Ok(self.question.part(part).and_then(Part::text))
    }

    fn bytes(&mut self, part: u32, offset: u64, length: u32) -> Result<Vec<u8>> {
        Ok(match (self.question.part(part).map(|part| &part.content), usize::try_from(offset)) {
            (Some(Content::Inline(payload)), Ok(offset)) => payload.read(offset, length as usize),
            _ => Vec::new(),
        })
    }

    fn metadata(&mut self, key: String) -> Result<Option<String>> {
        let json = self.question.message.metadata(&key);
        Ok(json.map(|json| String::from_utf8_lossy(&json).into_owned()))
    }

    fn header(&mut self, name: String) -> Result<Option<String>> {
        let name = name.to_ascii_lowercase();
        if self.question.is_credential(&name) {
            return Ok(None);
        }
        let values = self.question.headers.get_all(name).into_iter();
        let values: Vec<_> =
            values.map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
        Ok((!values.is_empty()).then(|| values.join(", ")))
    }

    fn card(&mut self, agent: u32) -> Result<Option<String>> {
        let card = self.question.candidates.get(agent as usize).and_then(|it| it.card.original());
        Ok(card.map(serde_json::to_string).transpose()?)
    }

    fn log(&mut self, level: host::Level, message: String) -> Result<()> {
        Ok(self.output.log(level, message)?)
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.handles }
    }
}

impl ResourceLimiter for Guest {
    /// Traps instead of refusing, so that the log names the limit and not the guest's abort.
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.memory_used = self.memory_used.saturating_add(desired.saturating_sub(current) as u64);
        if self.memory_used > self.memory_limit {
            bail!(
                "it ran out of memory: the limit is {} (policies.memory)",
                ByteSize(self.memory_limit)
            );
        }
        Ok(true)
    }

    /// The pool's slots bound every table.
    fn table_growing(&mut self, _: usize, _: usize, _: Option<usize>) -> Result<bool> {
        Ok(true)
    }
}
