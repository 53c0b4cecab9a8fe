//! Takes words out of a file and leaves it what it is, behind a bounded queue and a cache.

mod masker;
#[cfg(feature = "media")]
mod picture;
mod request;
#[cfg(feature = "media")]
mod sound;

pub use masker::{Masker, Readers, Source};
pub use request::Masked;
