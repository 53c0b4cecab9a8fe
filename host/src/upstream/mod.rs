//! An agent as the proxy calls it: its card, connections and health, and a call's request, response
//! and stream.
//!
//! It never sees a call's log.

mod agent;
mod card;
mod cors;
mod error;
pub mod headers;
mod health;
mod outage;
mod private_cards;
mod reader;
mod request;
mod response;
mod stream;
mod transport;
mod undeclared;

pub use agent::{Agent, discover_members};
pub use cors::CorsTarget;
pub use error::{AgentProblem, UpstreamError};
pub use headers::Downstream;
pub use health::InFlight;
pub use reader::ReplyLimits;
pub use request::{Prepared, UpstreamRequest, pauses};
pub use response::{Content, Local, UpstreamResponse};
pub use stream::EventStream;
