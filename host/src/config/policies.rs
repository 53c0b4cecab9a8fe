//! `[policies]`: where policies are found, and their limits.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policies {
    pub dir: PathBuf,
    pub cache: PathBuf,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    pub memory: ByteSize,
    /// For the values and counts of one policy in one place, and again for its outcomes.
    pub state: ByteSize,
}

impl Default for Policies {
    fn default() -> Self {
        Self {
            dir: "policies".into(),
            cache: ".modalgate/cache".into(),
            timeout: Duration::from_millis(100),
            memory: ByteSize::mib(128),
            state: ByteSize::mib(16),
        }
    }
}
