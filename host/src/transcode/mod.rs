//! Turns parts into text: one file or folder for each back end, behind a bounded queue and a cache.

#[cfg(feature = "media")]
pub mod audio;
mod backend;
mod cache;
#[cfg(feature = "models")]
mod caption;
mod choice;
mod document;
mod error;
mod fetch;
#[cfg(feature = "models")]
pub mod hub;
mod media_types;
#[cfg(feature = "media")]
mod ocr;
mod openai;
#[cfg(feature = "media")]
pub mod pdf;
#[cfg(feature = "media")]
pub mod picture;
mod transcoder;
#[cfg(feature = "models")]
pub mod transformer;
#[cfg(feature = "models")]
mod whisper;
pub mod work;

pub use choice::{Choice, Transcoders};
pub use error::Error;
#[cfg(not(feature = "models"))]
pub use error::Missing;
pub use transcoder::{DEFAULT_QUEUE, Transcoder, Transcript, digest};
