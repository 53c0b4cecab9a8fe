//! Reads a plain reply or one event's data, and mends what the caller could not read as it came.

use std::sync::Arc;

use bytes::Bytes;
use bytesize::ByteSize;
use http::StatusCode;

use super::agent::Agent;
use super::error::{AgentProblem, is_about_credentials};
use crate::a2a::call::without_mark;
use crate::a2a::protocol::Protocol;
use crate::a2a::reply::Reply;
use crate::a2a::translate::{rest03, time};
use crate::a2a::usage::Usage;
use crate::config::Limits;
use crate::net::buffer;

#[derive(Clone, Copy)]
pub struct ReplyLimits {
    /// For a plain reply, or one event.
    pub most: ByteSize,
    /// Large replies wait while all bodies together hold more than this. It is more than requests
    /// may hold, so that they never hold up their own replies.
    pub room: u64,
}

impl ReplyLimits {
    pub fn new(limits: &Limits) -> Self {
        Self { most: limits.reply, room: limits.buffered().0.saturating_add(limits.reply.0) }
    }
}

pub struct Reader {
    pub agent: Arc<Agent>,
    pub protocol: Protocol,
    pub limits: ReplyLimits,
    /// Whether a reply goes from 1.0 to 1.0, where no translation would see to them.
    pub repairs_timestamps: bool,
}

impl Reader {
    /// What `json` says of its task, or none if it is no A2A. It is changed only where it has to be.
    pub fn read(
        &self,
        status: StatusCode,
        json: &mut Bytes,
    ) -> Result<Option<Reply>, AgentProblem> {
        if is_about_credentials(status) {
            return Ok(None);
        }
        *json = without_mark(std::mem::take(json));
        if self.protocol.is_rest_03() {
            let Some(response) = rest03::response(self.protocol, status.as_u16(), json) else {
                return Ok(None);
            };
            *json = buffer::counted(response.map_err(AgentProblem::Malformed)?);
        }
        let mut reply = match self.protocol {
            Protocol::Rest if json.is_empty() && status == StatusCode::NO_CONTENT => {
                Some(Reply::default())
            }
            // In REST any object passes for a result, so the status has to agree.
            Protocol::Rest => {
                Reply::parse(json, self.protocol).filter(|it| it.is_error || status.is_success())
            }
            _ => Reply::parse(json, self.protocol),
        };
        if let Some((reply, prices)) = reply.as_mut().zip(self.agent.config.reported_prices()) {
            reply.usage = Usage::read(json, prices);
        }
        if self.repairs_timestamps
            && reply.as_ref().is_some_and(|it| it.has_odd_timestamp)
            && let Ok(repaired) = time::repaired(json)
        {
            *json = buffer::counted(repaired);
        }
        Ok(reply)
    }
}
