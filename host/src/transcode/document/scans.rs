//! Reads the pictures in a document with tesseract, up to `limits.pages` of them in all.

use bytes::Bytes;

use super::archive::Archive;
use crate::transcode::bounds::Bounds;
use crate::transcode::error::Error;
use crate::transcode::ocr;
use crate::transcode::picture::{self, Picture};
use crate::transcode::program::TESSERACT;
use crate::transcode::work::Wanted;

/// With less text than this for each picture, a document's pictures are taken to be its content.
pub const TEXT_BYTES_PER_PICTURE: usize = 500;

pub struct Scans<'a> {
    pub bounds: Bounds,
    language: Option<String>,
    wanted: &'a Wanted,
    read: usize,
}

impl<'a> Scans<'a> {
    pub fn new(bounds: Bounds, language: Option<String>, wanted: &'a Wanted) -> Self {
        Self { bounds, language, wanted, read: 0 }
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

    pub fn picture(&mut self, file: &Bytes) -> Result<Option<String>, Error> {
        self.admit(1)?;
        let (bounds, wanted, mut texts) = (self.bounds, self.wanted, Vec::new());
        for page in picture::pages(file, &bounds, wanted)? {
            texts.extend(self.page(|| page.decode(&bounds, wanted))?);
        }
        Ok(Some(texts.join("\n\n")).filter(|text| !text.is_empty()))
    }

    /// Adds to a document's `text` what its pictures say, or else that they were not read.
    pub fn add_embedded(
        &mut self,
        archive: &mut Archive<'_>,
        text: &mut String,
    ) -> Result<(), Error> {
        let is_picture = |name: &&String| {
            (name.contains("/media/") || name.starts_with("Pictures/"))
                && mime_guess::from_path(name).first_raw().is_some_and(|it| {
                    [
                        "image/png",
                        "image/jpeg",
                        "image/gif",
                        "image/bmp",
                        "image/tiff",
                        "image/webp",
                    ]
                    .contains(&it)
                })
        };
        let mut names = Vec::from_iter(archive.names.iter().filter(is_picture).cloned());
        names.sort_by_key(|name| (name.len(), name.clone()));
        let (is_mostly_text, mut unread) = (text.len() >= names.len() * TEXT_BYTES_PER_PICTURE, 0);
        for name in names {
            let read = match is_mostly_text || self.admit(1).is_err() {
                true => None,
                false => archive.read(&name)?.map(|file| self.picture(&file.into())),
            };
            match read {
                Some(Ok(Some(said))) => text.push_str(&format!("\n\nText in a picture:\n{said}")),
                Some(Err(failure @ Error::Failed(_))) => return Err(failure),
                _ => unread += 1,
            }
        }
        match unread {
            0 => {}
            1 => text.push_str("\n\n(The document also holds a picture that is not shown here.)"),
            _ => text.push_str(&format!(
                "\n\n(The document also holds {unread} pictures that are not shown here.)"
            )),
        }
        Ok(())
    }
}
