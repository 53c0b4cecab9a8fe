//! The A2A client: an agent's card, connections and health, and a call's request, response and stream.
//!
//! The proxy, its subrequests and the commands in [`client`] all reach agents through [`transport`] and
//! [`discovery`]. Nothing here sees a call's session.

mod agent;
mod card;
pub mod client;
mod condition;
mod cors;
mod discovery;
mod error;
mod grpc;
pub mod headers;
mod health;
mod journal;
mod outage;
mod private_cards;
mod reader;
mod request;
mod response;
mod stream;
mod transport;
mod undeclared;

pub use agent::{Agent, discover_members};
pub use condition::State;
pub use cors::CorsTarget;
pub use error::{AgentProblem, UpstreamError};
pub use headers::Downstream;
pub use health::InFlight;
pub use journal::Journal;
pub use reader::ReplyLimits;
pub use request::{Prepared, UpstreamRequest, pauses};
pub use response::{Content, Local, UpstreamResponse};
pub use stream::EventStream;
