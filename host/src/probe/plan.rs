//! What to probe, and what a check can find.

use std::time::Duration;

use http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::a2a::protocol::Protocol;
use crate::config::HttpUrl;

pub struct Plan {
    pub url: HttpUrl,
    pub card_url: Option<HttpUrl>,
    pub protocol: Option<Protocol>,
    pub headers: HeaderMap,
    pub texts: Texts,
    /// File parts, for modes that have no built-in sample.
    pub samples: Vec<Value>,
    /// How long a task that has ended is watched for changes.
    pub settle: Duration,
    /// For each check.
    pub timeout: Duration,
    /// The one check to run, if not all.
    pub only: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Texts {
    pub text: String,
    /// Keeps the agent busy for long enough to cancel.
    pub slow_text: String,
}

/// A claim holds, or could not be tested. An error is a claim that does not hold.
pub enum Verdict {
    Holds(String),
    Untested(String),
}
