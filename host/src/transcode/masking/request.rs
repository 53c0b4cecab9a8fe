//! What is to be masked in one file, and what comes of it.

use std::sync::Arc;

use bytes::Bytes;

use crate::a2a::media::Mask;
use crate::transcode::bounds::Bounds;
#[cfg(feature = "media")]
use crate::transcode::error::Error;
use crate::transcode::file::File;
use crate::transcode::words::Words;

#[cfg_attr(not(feature = "media"), expect(dead_code, reason = "only decoders need all of it"))]
pub struct Request {
    pub file: File,
    pub words: Arc<Words>,
    /// In order, and apart.
    pub masks: Vec<Mask>,
    /// One that the receiver takes, for a file whose own type cannot be written.
    pub other_type: Option<&'static str>,
    pub bounds: Bounds,
    /// That of the text in pictures.
    pub language: Option<String>,
}

#[derive(Clone)]
pub enum Masked {
    /// It has nothing to mask, and no hidden data.
    Unchanged,
    /// With its media type.
    File(Bytes, String),
}

#[cfg(feature = "media")]
impl Request {
    pub fn other_type(&self) -> Result<&'static str, Error> {
        let why = || "its format cannot be written, and its receiver takes no other".into();
        self.other_type.ok_or_else(|| Error::Unreadable(why()))
    }
}
