//! Why a caller is not known.

pub(super) const UNKNOWN: &str = "it is not known here";

#[derive(Debug, thiserror::Error)]
pub enum AuthError {
    #[error("send a token as Authorization: Bearer TOKEN")]
    NoToken,
    #[error("the token is refused: {0}")]
    BadToken(&'static str),
    #[error("tokens cannot be verified while the issuer's keys are unavailable")]
    NoKeys,
}
