//! Splits a file into its pages, and decodes one.

use std::io::Cursor;

use bytes::Bytes;
use image::codecs::gif::GifDecoder;
use image::metadata::Orientation;
use image::{AnimationDecoder, DynamicImage, ImageBuffer, ImageDecoder, ImageReader};

use super::pixels::{Picture, check_pixels, corrupt};
use super::{heif, metadata, tiff};
use crate::transcode::bounds::Bounds;
use crate::transcode::error::Error;
use crate::transcode::work::Wanted;

pub const LATER_FRAMES: &str = "(The image is an animation, and only its first frame was read.)";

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

/// Call it once a GIF's header has been checked, since it decodes two frames.
pub fn is_animated(file: &[u8]) -> bool {
    match GifDecoder::new(Cursor::new(file)) {
        Ok(gif) => gif.into_frames().take(2).count() == 2,
        Err(_) => metadata::is_animated(file),
    }
}

fn open<'a>(file: &'a [u8], bounds: &Bounds) -> Result<impl ImageDecoder + use<'a>, Error> {
    let reader = ImageReader::new(Cursor::new(file)).with_guessed_format().map_err(corrupt)?;
    let decoder = reader.into_decoder().map_err(corrupt)?;
    check_pixels(decoder.dimensions().0, decoder.dimensions().1, bounds)?;
    Ok(decoder)
}

impl Page {
    pub fn is_animated(&self) -> bool {
        matches!(&self.0, Source::Whole(file) if is_animated(file))
    }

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
        let colour = decoder.color_type();
        let is_deep_png =
            file.starts_with(b"\x89PNG") && colour.bytes_per_pixel() > colour.channel_count();
        let bytes = decoder.total_bytes() / if is_deep_png { 2 } else { 1 };
        let reservation = bounds.reserve(bytes + beside, wanted)?;
        let orientation = match self.0 {
            Source::Turned(_) => Orientation::NoTransforms,
            _ => decoder.orientation().map_err(corrupt)?,
        };
        let colour_profile = decoder.icc_profile().ok().flatten();
        let pixels = match is_deep_png {
            true => narrowed_png(file)?,
            false => DynamicImage::from_decoder(decoder).map_err(corrupt)?,
        };
        let mut picture = Picture::new(pixels, Some(reservation));
        (picture.orientation, picture.colour_profile) = (orientation, colour_profile);
        Ok(picture)
    }
}

/// Takes each row from 16 bits to 8 as it is decoded, so that the whole never takes twice the memory.
fn narrowed_png(file: &[u8]) -> Result<DynamicImage, Error> {
    let mut decoder = png::Decoder::new(Cursor::new(file));
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    let mut reader = decoder.read_info().map_err(corrupt)?;
    let mut samples = vec![0; reader.output_buffer_size().unwrap_or_default()];
    let png::OutputInfo { width, height, color_type, .. } =
        reader.next_frame(&mut samples).map_err(corrupt)?;
    let image = match color_type.samples() {
        1 => ImageBuffer::from_raw(width, height, samples).map(DynamicImage::ImageLuma8),
        2 => ImageBuffer::from_raw(width, height, samples).map(DynamicImage::ImageLumaA8),
        3 => ImageBuffer::from_raw(width, height, samples).map(DynamicImage::ImageRgb8),
        _ => ImageBuffer::from_raw(width, height, samples).map(DynamicImage::ImageRgba8),
    };
    image.ok_or_else(|| corrupt("it is truncated"))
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
