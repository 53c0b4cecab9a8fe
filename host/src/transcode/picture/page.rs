//! Splits a file into its pages, and decodes one.

use std::io::Cursor;

use bytes::Bytes;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageReader};

use super::pixels::{Picture, check_pixels, corrupt};
use super::{heif, tiff};
use crate::transcode::bounds::Bounds;
use crate::transcode::error::Error;
use crate::transcode::work::Wanted;

/// A page that has yet to be decoded. Of an animation, it is the first frame.
pub struct Page(Source);

enum Source {
    Whole(Bytes),
    /// What `heif-convert` wrote. It turns the pixels, and may still copy the tag that says to.
    Turned(Bytes),
    Tiff(tiff::Page),
}

/// Refuses a file whose header is damaged or passes a limit. The content decides its format.
pub fn pages(file: &Bytes, bounds: &Bounds, wanted: &Wanted) -> Result<Vec<Page>, Error> {
    let sources = if heif::is_heif(file) {
        Vec::from_iter(heif::convert(file, bounds, wanted)?.into_iter().map(Source::Turned))
    } else if tiff::is_tiff(file) {
        tiff::pages(file, bounds)?.into_iter().map(Source::Tiff).collect()
    } else {
        check_header(file, bounds)?;
        vec![Source::Whole(file.clone())]
    };
    Ok(sources.into_iter().map(Page).collect())
}

pub fn check_header(file: &[u8], bounds: &Bounds) -> Result<(), Error> {
    open(file, bounds).map(drop)
}

fn open<'a>(file: &'a [u8], bounds: &Bounds) -> Result<impl ImageDecoder + use<'a>, Error> {
    let reader = ImageReader::new(Cursor::new(file)).with_guessed_format().map_err(corrupt)?;
    let decoder = reader.into_decoder().map_err(corrupt)?;
    check_pixels(decoder.dimensions().0, decoder.dimensions().1, bounds)?;
    Ok(decoder)
}

impl Page {
    /// It waits until `limits.decoded` has room.
    pub fn decode(&self, bounds: &Bounds, wanted: &Wanted) -> Result<Picture, Error> {
        let file = match &self.0 {
            Source::Whole(file) | Source::Turned(file) => file,
            Source::Tiff(page) => return page.decode(bounds, wanted),
        };
        let mut decoder = open(file, bounds)?;
        let is_jpeg = file.starts_with(b"\xFF\xD8");
        if is_jpeg && is_cut_jpeg(file) {
            return Err(corrupt("it is truncated"));
        }
        // Beside the pixels lies a copy that is resized or turned, or a progressive JPEG's coefficients.
        let pixels = u64::from(decoder.dimensions().0) * u64::from(decoder.dimensions().1);
        let beside = pixels * if is_jpeg { 6 } else { 4 };
        let reservation = bounds.reserve(decoder.total_bytes() + beside, wanted)?;
        let orientation = match self.0 {
            Source::Turned(_) => Orientation::NoTransforms,
            _ => decoder.orientation().map_err(corrupt)?,
        };
        let colour_profile = decoder.icc_profile().ok().flatten();
        let pixels = DynamicImage::from_decoder(decoder).map_err(corrupt)?;
        let mut picture = Picture::new(pixels, Some(reservation));
        (picture.orientation, picture.colour_profile) = (orientation, colour_profile);
        Ok(picture)
    }
}

/// The decoder fills a missing end with grey. The search for the end marker starts after the
/// header's segments, which may hold a thumbnail with its own.
fn is_cut_jpeg(file: &[u8]) -> bool {
    let mut rest = &file[2..];
    while let [0xFF, 0xC0..=0xCF | 0xDB..=0xFE, high, low, ..] = *rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    memchr::memmem::find(rest, b"\xFF\xD9").is_none()
}
