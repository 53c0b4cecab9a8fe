//! Decodes a clip of any supported format as a stream, so that memory follows what is kept of it.

mod block;
mod codec;
mod demux;
mod encode;
mod ffmpeg;
mod headers;
mod resample;
#[cfg(feature = "models")]
mod sides;
mod stream;
mod tags;

pub use codec::Codec;
pub use encode::{encode, encode_speech};
pub use stream::measure;
pub use tags::is_bare;
#[cfg(feature = "models")]
pub use {
    block::loudness,
    sides::{SILENCE, sides},
    stream::{SAMPLE_RATE, mono},
};
