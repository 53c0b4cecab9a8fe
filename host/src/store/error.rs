//! Why the store did not do something.

use std::time::Duration;

/// For work that a request or a poll waits on. Reports may take as long as they need.
const TIMEOUT: Duration = Duration::from_secs(10);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// PostgreSQL's codes for a deadlock, a lock that was held too long, and a transaction that sat idle.
const ROLLED_BACK: [&str; 3] = ["40P01", "55P03", "25P03"];

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// The transaction met another, and changed nothing.
    #[error("the store is busy: {0}")]
    Conflict(String),
    #[error("the store has a damaged {0}: {1}")]
    Damaged(&'static str, String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        let code = error.as_database_error().and_then(|it| it.code());
        match error {
            _ if code.is_some_and(|it| ROLLED_BACK.contains(&&*it)) => {
                Self::Conflict(error.to_string())
            }
            sqlx::Error::PoolTimedOut => Self::Unavailable("it gave no connection in time".into()),
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

pub(super) fn damaged<E: ToString>(what: &'static str) -> impl Fn(E) -> Error {
    move |cause| Error::Damaged(what, cause.to_string())
}

/// Bounds work on a connection whose other end may have vanished without closing it.
pub async fn with_timeout<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    within(TIMEOUT, work).await
}

/// The same for a lookup that a caller's message waits on.
pub async fn look_up<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    within(LOOKUP_TIMEOUT, work).await
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let done = tokio::time::timeout(limit, work).await;
    done.unwrap_or_else(|_| Err(Error::Unavailable(format!("no answer within {limit:?}"))))
}
