//! Why a service or the embedder gave no answer.

/// Its text goes after the name of what was asked.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("has too many calls open; try again later")]
    Busy,
    #[error("{0}")]
    Other(String),
}

impl From<String> for Failure {
    fn from(problem: String) -> Self {
        Self::Other(problem)
    }
}
