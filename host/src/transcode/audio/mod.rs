//! Decodes a clip of any supported format as a stream, so that memory follows what is kept of it.

mod block;
mod demux;
mod encode;
mod ffmpeg;
mod headers;
mod resample;
mod stream;

pub use encode::encode;
pub use stream::measure;
#[cfg(feature = "models")]
pub use {
    block::loudness,
    stream::{SAMPLE_RATE, mono},
};
