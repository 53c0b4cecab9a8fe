//! What a policy can ask of the host, as the key under which the answer is kept.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::call::HostCall;
use crate::a2a::error::excerpt;

/// Something that a policy asked of the host.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HostQuery {
    Content(u32),
    Metadata(String),
    PartMetadata(u32, String),
    Header(String),
    Claim(String),
    Transcript(u32, String),
    FileText(u32),
    Health(u32),
    Load(String),
    /// Of a part, at an agent.
    Price(u32, u32),
    /// Whether the transcoder of this name takes the part. Only a refusal is noted.
    Takes(u32, String),
    /// The media types that the part can be converted to.
    Conversions(u32),
    /// The lengths of the texts that were joined to make this part.
    Pieces(u32),
    Fields,
    Fact(Fact),
    /// Its answer is kept in the decision's journal, and not with the others.
    Call(HostCall),
}

/// Something that the proxy knows about the call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    ContinuesTask,
    RequestId,
    /// The name of the agent or the group that was called.
    Route,
    ReplyState,
    /// Known only when there were any.
    Attempts,
    TaskId,
    /// For each agent, its price for a message. None where nothing has a price.
    MessagePrices,
    /// Whether this replica has read all the state that the others had stored.
    Synced,
    /// Known only to a guard, where the message is for a specialist.
    Consultation,
    /// These five are known only at `reply`, and the last four only where they hold.
    FromAgent,
    /// The text may have been cut off.
    Unfinished,
    /// More of the text may follow.
    Open,
    Paused,
    /// The end of the text that the guard has released.
    Released,
    /// These three are known only to `validate`, at a place in a configuration.
    Agents,
    Authenticates,
    HasPrices,
}

impl Fact {
    /// The one that a policy reads as this key of the metadata.
    pub(super) fn of_key(key: &str) -> Option<Self> {
        Some(match key.strip_prefix("modalgate.")? {
            "request_id" => Self::RequestId,
            "route" => Self::Route,
            "reply_state" => Self::ReplyState,
            "unfinished" => Self::Unfinished,
            "paused" => Self::Paused,
            "released" => Self::Released,
            "consultation" => Self::Consultation,
            "message_prices" => Self::MessagePrices,
            "synced" => Self::Synced,
            "agents" => Self::Agents,
            "authenticates" => Self::Authenticates,
            "has_prices" => Self::HasPrices,
            _ => return None,
        })
    }
}

impl HostQuery {
    /// The text in it that the policy chose.
    pub(super) fn key(&self) -> &str {
        match self {
            Self::Content(_)
            | Self::Conversions(_)
            | Self::Pieces(_)
            | Self::FileText(_)
            | Self::Health(_)
            | Self::Price(..)
            | Self::Fields
            | Self::Fact(_)
            | Self::Call(_) => "",
            Self::Metadata(key)
            | Self::PartMetadata(_, key)
            | Self::Header(key)
            | Self::Claim(key)
            | Self::Transcript(_, key)
            | Self::Load(key)
            | Self::Takes(_, key) => key,
        }
    }

    /// Whether its answer tells of the message's content, which only capture keeps.
    pub(super) fn is_content(&self) -> bool {
        matches!(
            self,
            Self::Transcript(..) | Self::FileText(_) | Self::Pieces(_) | Self::Fact(Fact::Released)
        )
    }

    /// The part that it is about.
    pub fn part(&self) -> Option<u32> {
        match self {
            Self::Content(part)
            | Self::Conversions(part)
            | Self::PartMetadata(part, _)
            | Self::Transcript(part, _)
            | Self::FileText(part)
            | Self::Takes(part, _) => Some(*part),
            _ => None,
        }
    }
}

impl fmt::Display for HostQuery {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Content(part) | Self::Pieces(part) => {
                write!(formatter, "the content of part {part}")
            }
            Self::Metadata(key) => write!(formatter, "the metadata {:?}", excerpt(key, 80)),
            Self::PartMetadata(part, key) => {
                write!(formatter, "the metadata {:?} of part {part}", excerpt(key, 80))
            }
            Self::Header(name) => write!(formatter, "the header {:?}", excerpt(name, 80)),
            Self::Claim(name) => write!(formatter, "the claim {:?}", excerpt(name, 80)),
            Self::Transcript(part, _) => write!(formatter, "the transcript of part {part}"),
            Self::FileText(part) => write!(formatter, "the words in part {part}"),
            Self::Fact(Fact::Consultation) => formatter.write_str("whether it is a consultation"),
            Self::Fact(Fact::Synced) => formatter.write_str("the latest state"),
            Self::Takes(part, _) => write!(formatter, "a transcoder for part {part}"),
            Self::Conversions(part) => write!(formatter, "the conversions of part {part}"),
            Self::Price(part, _) => write!(formatter, "the price of part {part}"),
            Self::Fact(Fact::MessagePrices) => formatter.write_str("the agents' prices"),
            Self::Health(agent) => write!(formatter, "the health of agent {agent}"),
            Self::Fact(Fact::ContinuesTask) => {
                formatter.write_str("whether the message continues a task")
            }
            Self::Fact(Fact::RequestId) => formatter.write_str("the request's id"),
            Self::Fact(Fact::Route) => formatter.write_str("the route's name"),
            Self::Fact(Fact::ReplyState) => formatter.write_str("the reply's state"),
            Self::Fact(Fact::Attempts) => formatter.write_str("the earlier attempts"),
            Self::Fact(Fact::TaskId) => formatter.write_str("the task's id"),
            Self::Fact(Fact::FromAgent) => formatter.write_str("whose parts these are"),
            Self::Fact(Fact::Released) => formatter.write_str("the text that has been released"),
            Self::Fact(Fact::Unfinished | Fact::Open | Fact::Paused) => {
                formatter.write_str("whether the text is unfinished")
            }
            Self::Fact(Fact::Agents | Fact::Authenticates | Fact::HasPrices) => {
                formatter.write_str("its place in the configuration")
            }
            Self::Fields => formatter.write_str("the message's fields"),
            Self::Call(call) => call.fmt(formatter),
            Self::Load(name) => write!(formatter, "the load on transcoder {:?}", excerpt(name, 80)),
        }
    }
}

/// As an error, it ends the instance that asked.
impl std::error::Error for HostQuery {}
