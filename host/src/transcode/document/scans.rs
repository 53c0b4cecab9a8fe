//! Reads the pictures in a document with tesseract, up to `limits.pages` of them in all.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_128;

use super::crop::{Crop, cropped};
use crate::transcode::bounds::Bounds;
use crate::transcode::error::Error;
use crate::transcode::ocr;
use crate::transcode::picture::{self, Picture};
use crate::transcode::program::TESSERACT;
use crate::transcode::work::Wanted;

/// Pictures beside a document's text are read for this long, so that the text still arrives in time.
const PICTURE_TIME: Duration = Duration::from_secs(120);

const MAX_REPEATED_BYTES: usize = 200;

pub struct Scans<'a> {
    pub bounds: Bounds,
    language: Option<String>,
    wanted: &'a Wanted,
    read: usize,
    read_beside_text: usize,
    began: Instant,
    /// By their hashes, the pictures so far, and what is said where one comes again.
    seen: HashMap<(u128, Crop), String>,
}

impl<'a> Scans<'a> {
    pub fn new(bounds: Bounds, language: Option<String>, wanted: &'a Wanted) -> Self {
        Self {
            bounds,
            language,
            wanted,
            read: 0,
            read_beside_text: 0,
            began: Instant::now(),
            seen: HashMap::new(),
        }
    }

    /// Says why this many more cannot be read.
    pub fn admit(&self, pages: usize) -> Result<(), Error> {
        if !TESSERACT.is_installed() {
            return Err(Error::Unreadable(format!(
                "scans are not read until {}",
                TESSERACT.until_installed()
            )));
        }
        let most = self.bounds.pages;
        (self.read + pages <= most).then_some(()).ok_or_else(|| {
            Error::OverLimit(format!(
                "there are more scans than the limit of {most} pages (limits.pages)"
            ))
        })
    }

    pub fn page(
        &mut self,
        draw: impl FnOnce() -> Result<Picture, Error>,
    ) -> Result<Option<String>, Error> {
        self.admit(1)?;
        self.read += 1;
        ocr::read(draw()?, self.language.as_deref(), self.wanted)
    }

    pub fn picture(&mut self, file: &Bytes, crop: Crop) -> Result<Option<String>, Error> {
        self.admit(1)?;
        let (bounds, wanted, mut texts) = (self.bounds, self.wanted, Vec::new());
        for page in picture::pages(file, &bounds, wanted)? {
            texts.extend(self.page(|| cropped(page.decode(&bounds, wanted)?, crop))?);
            texts.extend(page.is_animated().then(|| picture::LATER_FRAMES.into()));
        }
        Ok(Some(texts.join("\n\n")).filter(|text| !text.is_empty()))
    }

    /// What a picture within a document says, or that it says nothing here.
    pub fn embedded(&mut self, file: Bytes, crop: Crop) -> Result<String, Error> {
        self.told(&file, crop, |scans| scans.picture(&file, crop))
    }

    /// What the agent is told of a picture in a document. Its `content` and `crop` show whether it came before.
    pub fn told(
        &mut self,
        content: &[u8],
        crop: Crop,
        read: impl FnOnce(&mut Self) -> Result<Option<String>, Error>,
    ) -> Result<String, Error> {
        let key = (xxh3_128(content), crop);
        if let Some(said) = self.seen.get(&key).filter(|_| !content.is_empty()) {
            return Ok(said.clone());
        }
        if self.began.elapsed() > PICTURE_TIME {
            return Ok("(A picture was not read: those before it took too long.)".into());
        }
        // They have a count of their own, so that icons leave room for the scans that follow them.
        std::mem::swap(&mut self.read, &mut self.read_beside_text);
        let text = read(self);
        std::mem::swap(&mut self.read, &mut self.read_beside_text);
        let said = match text {
            Ok(Some(said)) => format!("Text in a picture:\n{said}"),
            Ok(None) => "(A picture with no readable text is not shown here.)".into(),
            Err(failure @ Error::Failed(_)) => return Err(failure),
            Err(why) => format!("(A picture was not read: {why}.)"),
        };
        self.seen.insert(key, again(&said).into());
        Ok(said)
    }
}

/// What is said of a picture that comes again, as a stamp may in each row of a table.
pub fn again(said: &str) -> &str {
    if said.len() <= MAX_REPEATED_BYTES {
        said
    } else {
        "(A picture that came before is shown again.)"
    }
}
