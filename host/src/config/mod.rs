//! `modalgate.toml`: its shape, its defaults, and the checks that need no policy or network.

mod agent;
mod auth;
mod check;
mod check_experiment;
mod cors;
mod experiment;
mod group;
mod guard;
mod limits;
mod names;
mod policies;
mod reference;
mod root;
mod routing;
pub mod schema;
mod secret;
mod service;
mod source;
mod store;
#[cfg(test)]
mod tests;
mod tls;
mod transcoder;
mod url;

pub use self::url::HttpUrl;
pub use agent::AgentConfig;
pub use auth::{AuthConfig, JwtConfig};
pub use cors::CorsConfig;
pub use experiment::{ArmConfig, ExperimentConfig};
pub use group::{GroupConfig, Order};
pub use guard::{GuardConfig, Stage, StreamMode};
pub use limits::Limits;
pub use names::{check_digest, check_name, check_policy, unpinned};
pub use policies::Policies;
pub use reference::{Reference, sha256_of};
pub use root::Config;
pub use routing::{PolicyUse, RoutingConfig, Uses, to_json};
pub use secret::Secret;
pub use service::{EmbedderConfig, EmbedderKind, ServiceConfig};
pub use source::{DEFAULT_FILE, Source, parse};
pub use store::StoreLocation;
pub use tls::TlsConfig;
pub use transcoder::{TranscoderConfig, TranscoderKind, embedded};
