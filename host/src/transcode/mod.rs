//! Turns parts into text or into another format, and masks them: one file or folder for each back end,
//! behind a bounded queue and a cache.

#[cfg(feature = "media")]
pub mod audio;
mod backend;
mod bounds;
mod cache;
#[cfg(feature = "models")]
mod caption;
mod choice;
#[cfg(feature = "media")]
mod convert;
mod converter;
#[cfg(feature = "media")]
pub mod document;
mod error;
mod fetch;
mod file;
#[cfg(feature = "media")]
mod legibility;
mod masking;
mod media_types;
#[cfg(feature = "media")]
mod ocr;
mod openai;
#[cfg(feature = "media")]
pub mod picture;
#[cfg(feature = "media")]
pub mod program;
mod queue;
#[cfg(feature = "media")]
mod reservation;
#[cfg(feature = "media")]
mod scratch;
mod text;
mod transcoder;
#[cfg(feature = "media")]
mod trial;
#[cfg(feature = "models")]
mod whisper;
mod words;
pub mod work;
#[cfg(feature = "media")]
mod wrapping;

pub use choice::{Choice, Transcoders};
pub use error::Error;
#[cfg(not(feature = "models"))]
pub use error::Missing;
pub use file::{digest, own_content};
pub use masking::{Masked, Source};
pub use media_types::conversions;
pub use transcoder::{DEFAULT_QUEUE, Transcoder, Transcript};
pub use words::Words;
#[cfg(feature = "models")]
pub use {bounds::Bounds, file::File};
