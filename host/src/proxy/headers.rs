//! The names of the headers that the proxy reads from callers and adds to their replies.

use http::HeaderName;

pub const PRIORITY: HeaderName = HeaderName::from_static("modalgate-priority");
pub const UNIT: HeaderName = HeaderName::from_static("modalgate-unit");
pub const ARM: HeaderName = HeaderName::from_static("modalgate-arm");
pub const POLICY: HeaderName = HeaderName::from_static("modalgate-policy");
pub const ACTIONS: HeaderName = HeaderName::from_static("modalgate-actions");
pub const AGENT: HeaderName = HeaderName::from_static("modalgate-agent");
