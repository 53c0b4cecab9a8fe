//! `[policies]`: where policies are found, and their limits.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;

use super::reference::Reference;
use super::schema;

/// Where policies come from, and the limits that they run under.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Policies {
    /// The directory of policy files, which are reloaded when they change. It need not exist.
    pub dir: PathBuf,
    /// The directory for compiled code. If it is unusable, policies compile at each start.
    pub cache: PathBuf,
    /// The time limit for one decision.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "schema::Duration")]
    pub timeout: Duration,
    /// The memory limit for one decision.
    #[schemars(with = "schema::Size")]
    pub memory: ByteSize,
    /// The limit on one policy's values and counters in one scope. Its outcomes may take as much again.
    #[schemars(with = "schema::Size")]
    pub state: ByteSize,
    /// A map from a policy's name to the `oci://` reference in a registry to pull it from.
    pub sources: BTreeMap<String, Reference>,
    /// How often each of `sources` is polled.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "schema::Duration")]
    pub poll: Duration,
}

impl Default for Policies {
    fn default() -> Self {
        Self {
            dir: "policies".into(),
            cache: ".modalgate/cache".into(),
            timeout: Duration::from_millis(100),
            memory: ByteSize::mib(128),
            state: ByteSize::mib(32),
            sources: BTreeMap::new(),
            poll: Duration::from_secs(10),
        }
    }
}
