//! The `request` that a policy gets. It borrows from the input, where the generated type would copy every text.

use smallvec::SmallVec;
use wasmtime::component::{ComponentType, Lower};

use super::bindings::modalgate::policy::types;
use super::input::{Candidate, PolicyInput};
use crate::a2a::media::Modality;
use crate::a2a::part::{self, Content};

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Request<'a> {
    parts: &'a [Part<'a>],
    agents: &'a [Agent<'a>],
    priority: Option<f64>,
    caller: Option<&'a str>,
    #[component(name = "context-id")]
    context_id: Option<&'a str>,
    #[component(name = "accepted-output-modes")]
    accepted_output_modes: &'a [String],
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Part<'a> {
    modality: types::Modality,
    #[component(name = "media-type")]
    media_type: &'a str,
    filename: Option<&'a str>,
    size: Option<u64>,
    url: Option<&'a str>,
    transcodable: bool,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Agent<'a> {
    name: &'a str,
    #[component(name = "input-modes")]
    input_modes: &'a [String],
    #[component(name = "output-modes")]
    output_modes: &'a [String],
    accepts: &'a [bool],
}

/// The lists that a [`Request`] borrows.
pub struct Lists<'a> {
    input: &'a PolicyInput,
    parts: SmallVec<[Part<'a>; 3]>,
    /// For each candidate in turn, whether it accepts each part.
    accepts: SmallVec<[bool; 16]>,
}

pub struct Agents<'a>(SmallVec<[Agent<'a>; 2]>);

impl<'a> Lists<'a> {
    pub fn of(input: &'a PolicyInput) -> Self {
        let parts = &input.message.parts;
        let accepts = input.candidates.iter().flat_map(|Candidate { card, .. }| {
            parts.iter().map(|part| card.accepts(part.modality, &part.media_type))
        });
        let described = parts.iter().zip(&input.transcoders);
        let described = described.map(|(part, usual)| describe(part, usual.is_some()));
        Self { input, parts: described.collect(), accepts: accepts.collect() }
    }

    pub fn agents(&self) -> Agents<'_> {
        let count = self.input.message.parts.len();
        let agents = self.input.candidates.iter().enumerate().map(|(index, it)| Agent {
            name: &it.name,
            input_modes: &it.card.input_modes,
            output_modes: &it.card.output_modes,
            accepts: &self.accepts[index * count..][..count],
        });
        Agents(agents.collect())
    }

    pub fn request<'r>(&'r self, agents: &'r Agents<'_>) -> Request<'r> {
        let PolicyInput { message, priority, caller, .. } = self.input;
        Request {
            parts: &self.parts,
            agents: &agents.0,
            priority: *priority,
            caller: caller.as_ref().map(|caller| &*caller.name),
            context_id: message.context_id.as_deref(),
            accepted_output_modes: &message.accepted_output_modes,
        }
    }
}

fn describe(part: &part::Part, transcodable: bool) -> Part<'_> {
    Part {
        modality: match part.modality {
            Modality::Text => types::Modality::Text,
            Modality::Data => types::Modality::Data,
            Modality::Audio => types::Modality::Audio,
            Modality::Image => types::Modality::Image,
            Modality::Video => types::Modality::Video,
            Modality::File => types::Modality::File,
        },
        media_type: &part.media_type,
        filename: part.filename.as_deref(),
        size: part.size().map(|size| size as u64),
        url: if let Content::Url(url) = &part.content { Some(url) } else { None },
        transcodable,
    }
}
