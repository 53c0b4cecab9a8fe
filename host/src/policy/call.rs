//! The calls of a policy that have an effect or take time, and the journal that keeps their answers.
//!
//! A policy that waits is run again from its start. Its nth identical call then gets the answer that
//! it got before, and has no second effect. A replay starts from the live policy's journal.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use http::HeaderMap;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use wasmtime::{Result, bail};

use super::entity::Entity;
use crate::a2a::error::excerpt;
use crate::state::{Scope, Tally};

/// For one decision.
const MAX_CALLS: usize = 1024;
const MAX_ANSWER_BYTES: usize = 8 << 20;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum HostCall {
    Get {
        key: String,
    },
    Set {
        key: String,
        value: Option<String>,
        seconds: u32,
    },
    /// `amount` holds the bits of an `f64`.
    Count {
        key: String,
        amount: u64,
        seconds: u32,
    },
    Outcomes {
        label: String,
        metric: String,
    },
    Service {
        service: String,
        path: String,
        body: Option<String>,
    },
    Similarity {
        text: String,
        candidates: Vec<String>,
    },
    Entities {
        text: String,
    },
    Embed {
        text: String,
    },
    SetSecret {
        key: String,
        value: String,
        seconds: u32,
    },
}

/// The store holds these, so a variant keeps its name and its shape.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Get(Option<String>),
    Set(Result<(), String>),
    Count(Result<f64, String>),
    Outcomes(Tally),
    /// The status and the body.
    Service(Result<(u16, String), String>),
    Similarity(Result<Vec<f32>, String>),
    Entities(Result<Vec<Entity>, String>),
    Embed(Result<Vec<f32>, String>),
    /// These two are never recorded.
    GetSecret(String),
    SetSecret(Result<(), String>),
}

impl HostCall {
    /// None for a call that has to wait.
    pub fn on(&self, state: impl FnOnce() -> Arc<Scope>) -> Option<Answer> {
        Some(match self {
            Self::Get { key } => match state().get(key) {
                Some((value, true)) => Answer::GetSecret(value),
                other => Answer::Get(other.map(|it| it.0)),
            },
            Self::SetSecret { key, value, seconds } => Answer::SetSecret(
                state().set(key, Some(value), *seconds, true).map_err(|it| it.to_string()),
            ),
            Self::Set { key, value, seconds } => Answer::Set(
                state().set(key, value.as_deref(), *seconds, false).map_err(|it| it.to_string()),
            ),
            Self::Count { key, amount, seconds } => Answer::Count(
                state().count(key, f64::from_bits(*amount), *seconds).map_err(|it| it.to_string()),
            ),
            Self::Outcomes { label, metric } => Answer::Outcomes(state().tally(label, metric)),
            Self::Service { .. }
            | Self::Similarity { .. }
            | Self::Entities { .. }
            | Self::Embed { .. } => return None,
        })
    }

    /// Stands for the call in a journal, which so holds none of its arguments.
    fn id(&self) -> u64 {
        let json = serde_json::to_vec(self).expect("it is strings and numbers");
        u64::from_le_bytes(Sha256::digest(json).as_chunks().0[0])
    }
}

/// It quotes no key, since a key may be a caller's text.
impl fmt::Display for HostCall {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Get { .. } => formatter.write_str("a value of its state"),
            Self::Set { .. } | Self::SetSecret { .. } => {
                formatter.write_str("a change of its state")
            }
            Self::Count { .. } => formatter.write_str("a count"),
            Self::Outcomes { metric, .. } => {
                write!(formatter, "outcomes of {:?}", excerpt(metric, 100))
            }
            Self::Service { service, .. } => {
                write!(formatter, "a reply of service {:?}", excerpt(service, 80))
            }
            Self::Similarity { .. } => formatter.write_str("a similarity"),
            Self::Entities { .. } => formatter.write_str("the names in a text"),
            Self::Embed { .. } => formatter.write_str("a text's vector"),
        }
    }
}

impl Answer {
    fn bytes(&self) -> usize {
        match self {
            Self::Get(Some(text)) | Self::GetSecret(text) | Self::Service(Ok((_, text))) => {
                text.len()
            }
            Self::Similarity(Ok(scores)) | Self::Embed(Ok(scores)) => size_of_val(&scores[..]),
            Self::Entities(Ok(found)) => {
                found.iter().map(|it| size_of::<Entity>() + it.kind.len()).sum()
            }
            _ => 0,
        }
    }
}

/// What it takes to make a decision again.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Calls {
    /// In order, each under its call's id.
    answers: Vec<(u64, Answer)>,
    /// Of its random numbers, once it has used WASI.
    seed: Option<[u64; 4]>,
    /// Whether it read anything that the caller wrote, from which its keys may have been made.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_read_content: bool,
}

impl Calls {
    pub fn seeded(seed: u64) -> Self {
        Self { seed: Some([seed; 4]), ..Self::default() }
    }

    /// For a run whose random numbers must not be the recorded run's.
    pub fn forget_seed(&mut self) {
        self.seed = None;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.answers.is_empty() && self.seed.is_none()
    }

    pub(super) fn bytes(&self) -> usize {
        self.answers.iter().map(|(_, answer)| answer.bytes()).sum()
    }

    /// Leaves out the texts, and the ids from which a caller's short text could be guessed.
    pub(super) fn drop_content(&mut self) {
        self.answers.retain(|(_, answer)| match answer {
            Answer::Outcomes(_) => true,
            Answer::Get(None)
            | Answer::Set(_)
            | Answer::Count(_)
            | Answer::Similarity(_)
            | Answer::Entities(_) => !self.has_read_content,
            Answer::Get(Some(_))
            | Answer::Service(_)
            | Answer::Embed(_)
            | Answer::GetSecret(_)
            | Answer::SetSecret(_) => false,
        });
    }

    pub(super) fn has_set_secret(&self) -> bool {
        self.answers.iter().any(|(_, answer)| matches!(answer, Answer::SetSecret(Ok(()))))
    }

    /// Not even capture may keep a secret, or an id from which it could be guessed.
    pub(super) fn without_secrets(mut self) -> Self {
        self.answers
            .retain(|(_, answer)| !matches!(answer, Answer::GetSecret(_) | Answer::SetSecret(_)));
        self
    }
}

/// One decision's, over all its runs.
#[derive(Clone, Default)]
pub(super) struct Journal(Arc<Mutex<Entries>>);

#[derive(Default)]
pub(super) struct Entries {
    pub calls: Calls,
    /// For each answer, whether this run has had it.
    is_given: Vec<bool>,
    bytes: usize,
    /// Those that this run has set.
    pub reply_headers: HeaderMap,
    pub metrics: BTreeMap<String, f64>,
}

impl Journal {
    pub fn lock(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Entries {
    pub fn start_run(&mut self, from: Option<&Calls>) {
        if let Some(calls) = from {
            self.calls = calls.clone();
        }
        self.is_given = vec![false; self.calls.answers.len()];
        self.reply_headers.clear();
        self.metrics.clear();
    }

    /// The call's earlier answer, or else the one that `make` gives, if it can.
    pub fn answer(
        &mut self,
        call: &HostCall,
        make: impl FnOnce() -> Option<Answer>,
    ) -> Result<Option<Answer>> {
        let id = call.id();
        let mut earlier = self.calls.answers.iter().zip(&mut self.is_given);
        if let Some(((_, answer), is_given)) =
            earlier.find(|((known, _), is_given)| *known == id && !**is_given)
        {
            *is_given = true;
            return Ok(Some(answer.clone()));
        }
        if self.calls.answers.len() >= MAX_CALLS || self.bytes > MAX_ANSWER_BYTES {
            bail!(
                "it passed the limit of {MAX_CALLS} calls to state and services, or of 8 MiB in their answers"
            );
        }
        Ok(make().inspect(|answer| self.push(id, answer.clone())))
    }

    /// Keeps an answer that was waited for, for the next run.
    pub fn note(&mut self, call: &HostCall, answer: Answer) {
        self.push(call.id(), answer);
    }

    fn push(&mut self, id: u64, answer: Answer) {
        self.bytes += answer.bytes();
        self.calls.answers.push((id, answer));
        self.is_given.push(true);
    }

    pub fn seed(&mut self) -> [u8; 32] {
        let seed = self.calls.seed.get_or_insert_with(rand::random).map(u64::to_le_bytes);
        std::array::from_fn(|at| seed[at / 8][at % 8])
    }
}
