//! As much of an answer as two policies can disagree on, with none of the message in it.

use std::collections::BTreeSet;
use std::fmt;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use super::input::PolicyInput;
use super::options::Options;
use super::plan::{Action, Decision, RefusalKind};
use super::run::Failure;
use crate::a2a::media::Modality;
use crate::a2a::part::Part;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DecisionSummary {
    Forward {
        agent: CompactString,
        steps: SmallVec<[Step; 1]>,
        /// Those that change what the agent gets. None in a record from before store format 7.
        #[serde(default)]
        options: Option<Vec<Step>>,
    },
    /// In the agent's place.
    Answer(Step),
    Reject(RefusalKind),
    Failed,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    pub action: CompactString,
    /// The transcoder's name, the conversion, or a digest of the policy's own text.
    pub detail: Option<String>,
}

impl Step {
    fn has_own_text(&self) -> bool {
        matches!(&*self.action, "answer" | "fields" | "headers" | "mask" | "replace" | "rewrite")
    }
}

/// A detail that was not kept shows no difference.
impl PartialEq for Step {
    fn eq(&self, other: &Self) -> bool {
        self.action == other.action
            && self.detail.as_ref().zip(other.detail.as_ref()).is_none_or(|(a, b)| a == b)
    }
}

impl DecisionSummary {
    /// Without `texts` there are no digests, from which a short text could be guessed.
    pub fn of(input: &PolicyInput, answer: &Result<Decision, Failure>, texts: bool) -> Self {
        let digest = |text: &[u8]| hex::encode(&Sha256::digest(text)[..8]);
        let of_parts = |parts: &[Part]| {
            texts.then(|| digest(&Vec::from_iter(parts.iter().flat_map(|part| part.written().1))))
        };
        let step = |action: &Action| Step {
            action: match action {
                Action::Convert(_) => "convert",
                Action::Mask(_) => "mask",
                _ => action.name(),
            }
            .into(),
            detail: match action {
                Action::Transcode(with) => Some(with.clone()),
                Action::Convert(to) => Some(serde_json::json!(to).to_string()),
                Action::Replace(text) if texts => Some(digest(text.as_bytes())),
                Action::Mask(masks) if texts => {
                    Some(digest(serde_json::json!(masks).to_string().as_bytes()))
                }
                Action::Rewrite(parts) => of_parts(parts),
                _ => None,
            },
        };
        let options = |Options { fields, headers, retry, .. }: &Options| {
            let fields = fields.as_ref().filter(|it| !it.is_empty());
            let set = [
                fields.map(|edits| ("fields", serde_json::json!(edits).to_string())),
                (!headers.is_empty()).then(|| ("headers", format!("{headers:?}"))),
                retry.then(|| ("retry", String::new())),
            ];
            set.into_iter().flatten().map(|(name, text)| Step {
                action: name.into(),
                detail: texts.then(|| digest(text.as_bytes())),
            })
        };
        match answer {
            Ok(Decision::Forward(plan)) if let Some(parts) = plan.answer() => {
                Self::Answer(Step { action: "answer".into(), detail: of_parts(parts) })
            }
            Ok(Decision::Forward(plan)) => Self::Forward {
                agent: input.candidates[plan.agent].name.clone(),
                steps: plan.actions.iter().map(step).collect(),
                options: Some(plan.options.iter().flat_map(|it| options(it)).collect()),
            },
            Ok(Decision::Reject(refusal)) => Self::Reject(refusal.kind),
            Err(_) => Self::Failed,
        }
    }

    pub(super) fn drop_digests(&mut self) {
        let (steps, options) = match self {
            Self::Forward { steps, options, .. } => (&mut steps[..], options.as_mut()),
            Self::Answer(step) => (std::slice::from_mut(step), None),
            Self::Reject(_) | Self::Failed => return,
        };
        let steps = steps.iter_mut().chain(options.into_iter().flatten());
        steps.filter(|it| it.has_own_text()).for_each(|it| it.detail = None);
    }

    /// Its agent, and what it does with each modality of these `parts`.
    pub fn outline(&self, parts: &[Part]) -> String {
        let Self::Forward { agent, steps, .. } = self else { return self.to_string() };
        let steps = parts.iter().zip(steps).map(|(part, step)| (part.modality, &step.action));
        format!("{agent} {:?}", BTreeSet::from_iter(steps))
    }

    /// An action or an option that was not kept in full, so that the `other`'s cannot be told from it.
    pub fn unknown_to<'a>(&'a self, other: &'a Self) -> Option<&'a str> {
        let lacks_digest = |step: &&Step| step.has_own_text() && step.detail.is_none();
        let unknown = match (self, other) {
            (Self::Answer(step), _) => Some(step).filter(lacks_digest),
            (Self::Forward { steps, options, .. }, Self::Forward { options: others, .. }) => {
                let unrecorded = others.iter().flatten().next().filter(|_| options.is_none());
                steps.iter().chain(options.iter().flatten()).find(lacks_digest).or(unrecorded)
            }
            _ => None,
        };
        unknown.map(|step| &*step.action)
    }

    /// Each distinct way in which `other` differs, with the modality where it is about a part.
    pub fn changes(&self, other: &Self, parts: &[Part]) -> BTreeSet<(Option<Modality>, String)> {
        let (
            Self::Forward { agent, steps, options },
            Self::Forward { agent: instead, steps: others, options: other_options },
        ) = (self, other)
        else {
            return (self != other)
                .then(|| {
                    (
                        None,
                        format!(
                            "{self} → {other}{}",
                            if self.to_string() == other.to_string() { " differently" } else { "" }
                        ),
                    )
                })
                .into_iter()
                .collect();
        };
        let changed =
            parts.iter().zip(steps.iter().zip(others)).filter(|(_, (step, other))| step != other);
        let changes = changed.map(|(part, (step, other))| {
            let how = if step.action == other.action { " differently" } else { "" };
            (Some(part.modality), format!("{} → {}{how}", step.action, other.action))
        });
        let options = options.iter().zip(other_options).flat_map(|(own, others)| {
            let changed = own.iter().chain(others);
            changed.filter(|it| !own.contains(it) || !others.contains(it))
        });
        changes
            .chain((agent != instead).then(|| (None, format!("agent {agent} → {instead}"))))
            .chain(options.map(|it| (None, format!("a different `{}` option", it.action))))
            .collect()
    }
}

impl fmt::Display for DecisionSummary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Forward { .. } => "forwarded",
            Self::Reject(RefusalKind::Content) => "refused for its content",
            Self::Reject(RefusalKind::Forbidden) => "refused as forbidden",
            Self::Reject(RefusalKind::Overloaded) => "refused for overload",
            Self::Answer(_) => "answered",
            Self::Failed => "failed",
        })
    }
}
