//! A policy's answer, checked before anything acts on it.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::bindings::modalgate::policy::types;
use super::input::PolicyInput;
use super::options::Options;
use crate::a2a::error::excerpt;
use crate::a2a::media::{Conversion, Mask};
use crate::a2a::part::Part;
use crate::a2a::sender_fields::Edits;
use crate::config::Stage;

pub use super::bindings::modalgate::policy::types::{Refusal, RefusalKind};

/// Reasons and refusals go into logs and records, so longer ones are cut.
const MAX_REASON_BYTES: usize = 1024;
const MAX_REWRITTEN_PARTS: usize = 1024;

#[derive(Debug)]
pub enum Decision {
    Forward(Plan),
    Reject(Refusal),
}

#[derive(Debug)]
pub struct Plan {
    /// An index into the input's candidates.
    pub agent: usize,
    /// One for each part, in order.
    pub actions: SmallVec<[Action; 2]>,
    pub reason: String,
    pub options: Option<Box<Options>>,
}

impl Plan {
    /// The parts with which the proxy is to reply, in the agent's place.
    pub fn answer(&self) -> Option<&[Part]> {
        self.options.as_ref()?.answer.as_deref()
    }

    /// Its `fields` option.
    pub fn edits(&self) -> Option<&Edits> {
        self.options.as_ref()?.fields.as_ref()
    }

    /// How much of unfinished text may go on, if it says.
    pub fn release(&self) -> Option<usize> {
        self.options.as_ref()?.release
    }

    pub fn changes_message(&self) -> bool {
        self.actions.iter().any(|action| !matches!(action, Action::Native))
            || self.edits().is_some_and(|edits| !edits.is_empty())
    }
}

#[derive(Debug)]
pub enum Action {
    Native,
    /// A native part that the plan's `convert` option names.
    Convert(Conversion),
    /// A native part that the plan's `mask` option names.
    Mask(Vec<Mask>),
    /// By the transcoder of this name.
    Transcode(String),
    Replace(String),
    Rewrite(Vec<Part>),
    Omit,
    /// Every part's, in a plan that answers in the agent's place.
    Answer,
}

/// An action as records and headers name it. A file that is converted or masked is `native`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ActionKind {
    Native,
    Transcode,
    Replace,
    Rewrite,
    Omit,
    Answer,
}

impl ActionKind {
    pub fn name(self) -> &'static str {
        ["native", "transcode", "replace", "rewrite", "omit", "answer"][self as usize]
    }
}

impl Action {
    pub fn kind(&self) -> ActionKind {
        match self {
            Self::Native | Self::Convert(_) | Self::Mask(_) => ActionKind::Native,
            Self::Transcode(_) => ActionKind::Transcode,
            Self::Replace(_) => ActionKind::Replace,
            Self::Rewrite(_) => ActionKind::Rewrite,
            Self::Omit => ActionKind::Omit,
            Self::Answer => ActionKind::Answer,
        }
    }

    pub fn name(&self) -> &'static str {
        self.kind().name()
    }

    fn forwards_nothing(&self) -> bool {
        matches!(self, Self::Omit) || matches!(self, Self::Rewrite(parts) if parts.is_empty())
    }
}

pub(super) fn check(
    decision: types::Decision,
    input: &PolicyInput,
    stage: Stage,
) -> Result<Decision, String> {
    let plan = match decision {
        types::Decision::Forward(plan) => plan,
        types::Decision::Reject(Refusal { kind, message }) => {
            let message = excerpt(&message, MAX_REASON_BYTES);
            return Ok(Decision::Reject(Refusal { kind, message }));
        }
    };
    let (parts, agents) = (&input.message.parts, input.candidates.len());
    if plan.agent as usize >= agents {
        return Err(format!("it picks agent {} of {agents}", plan.agent));
    }
    let options =
        plan.options.map(|json| Options::parse(&json, input, stage).map(Box::new)).transpose()?;
    // A guard cannot pick the agent.
    let agent = if stage.is_route() { plan.agent as usize } else { 0 };
    let reason = match plan.reason.len() {
        ..=MAX_REASON_BYTES => plan.reason,
        _ => excerpt(&plan.reason, MAX_REASON_BYTES),
    };
    if options.as_ref().is_some_and(|it| it.answer.is_some()) {
        let actions = parts.iter().map(|_| Action::Answer).collect();
        return Ok(Decision::Forward(Plan { agent, actions, reason, options }));
    }
    if plan.actions.len() != parts.len() {
        return Err(format!("it has {} actions for {} parts", plan.actions.len(), parts.len()));
    }

    let mut actions = SmallVec::with_capacity(parts.len());
    for (index, action) in (0..).zip(plan.actions) {
        let conversion = options.as_ref().and_then(|options| options.convert.get(&index));
        let masks = options.as_ref().and_then(|options| options.mask.get(&index));
        let checked = match action {
            types::Action::Native if let (Some(masks), None) = (masks, conversion) => {
                Ok(Action::Mask(masks.clone()))
            }
            _ if masks.is_some() => {
                Err("`mask` applies only to a native part that is not converted".into())
            }
            types::Action::Native if let Some(to) = conversion => Ok(Action::Convert(to.clone())),
            _ if conversion.is_some() => Err("`convert` applies only to a native part".into()),
            types::Action::Native => Ok(Action::Native),
            types::Action::Omit => Ok(Action::Omit),
            types::Action::Replace(text) => Ok(Action::Replace(text)),
            types::Action::Transcode(name) => input.transcoder(index, name).map(Action::Transcode),
            types::Action::Rewrite(json) => {
                Part::parse_list(&Bytes::from(json), MAX_REWRITTEN_PARTS)
                    .map(Action::Rewrite)
                    .map_err(|invalid| format!("its rewrite is not a list of parts: {invalid}"))
            }
        };
        actions.push(checked.map_err(|problem| format!("for part {index}, {problem}"))?);
    }
    // A reply has other messages and artifacts, so a guard may empty one.
    if stage != Stage::Reply && actions.iter().all(Action::forwards_nothing) {
        return Err("it leaves the message with no parts".into());
    }
    Ok(Decision::Forward(Plan { agent, actions, reason, options }))
}
