//! Why a part was not turned into text.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The part is at fault.
    #[error("{0}")]
    Unreadable(String),
    #[cfg_attr(not(feature = "media"), expect(dead_code, reason = "only decoders measure"))]
    #[error("{0}")]
    OverLimit(String),
    #[error("its URL was not fetched: {0}")]
    Fetch(String),
    /// The transcoder is at fault.
    #[error("{0}")]
    Failed(String),
    #[error("cannot reach the server: {0}")]
    Unreachable(String),
    #[error("the proxy holds its limit of {0} in bodies (limits.buffered); try again later")]
    NoRoom(bytesize::ByteSize),
    #[error("its queue is full")]
    Busy,
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(format!("{error:#}"))
    }
}

/// A Cargo feature that this build was made without.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum Missing {
    #[cfg(not(feature = "models"))]
    #[error("this build of modalgate has no embedded models; build it with the feature `models`")]
    Models,
    #[error("this build of modalgate has no media decoders; build it with the feature `media`")]
    Media,
}

impl From<Missing> for Error {
    fn from(missing: Missing) -> Self {
        Self::Failed(format!("{missing}, or configure another kind of transcoder"))
    }
}
