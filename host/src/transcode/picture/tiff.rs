//! The pages of a TIFF, as scanners and fax servers write them.

use std::io::Cursor;

use bytes::Bytes;
use image::codecs::tiff::TiffDecoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, RgbImage};
use tiff::decoder::ifd::Value;
use tiff::decoder::{Decoder, Limits};
use tiff::tags::Tag;

use super::pixels::{Picture, check_pixels, corrupt};
use crate::transcode::bounds::Bounds;
use crate::transcode::error::Error;
use crate::transcode::program::{FFMPEG, Running, ffmpeg};
use crate::transcode::work::Wanted;

const JPEG_COMPRESSION: u16 = 7;
const FFMPEG_BASE_MEMORY: u64 = 512 << 20;

pub struct Page {
    file: Bytes,
    /// Where the page's directory lies in the file.
    directory: u64,
    size: (u32, u32),
    orientation: Orientation,
    stretch: f64,
    /// Whether each byte starts with its lowest bit, as a fax modem gives it.
    is_reversed: bool,
}

pub fn is_tiff(file: &[u8]) -> bool {
    matches!(file, [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..])
}

pub fn check_pages(count: usize, bounds: &Bounds) -> Result<(), Error> {
    let most = bounds.pages.max(1);
    (count <= most).then_some(()).ok_or_else(|| {
        Error::OverLimit(format!("it has more than the limit of {most} pages (limits.pages)"))
    })
}

pub fn pages(file: &Bytes, bounds: &Bounds) -> Result<Vec<Page>, Error> {
    let mut decoder = Decoder::new(Cursor::new(&file[..])).map_err(corrupt)?;
    let mut pages = Vec::new();
    loop {
        let mut number = |tag: Tag| match decoder.find_tag(tag).ok()?? {
            Value::Rational(above, below) => Some(f64::from(above) / f64::from(below)),
            other => other.into_u32().ok().map(f64::from),
        };
        let is_thumbnail = number(Tag::NewSubfileType).is_some_and(|flags| flags as u32 & 1 == 1);
        let orientation = number(Tag::Orientation).and_then(|it| Orientation::from_exif(it as u8));
        let stretch = number(Tag::XResolution).zip(number(Tag::YResolution)).map(|(x, y)| x / y);
        let is_reversed = number(Tag::FillOrder) == Some(2.0);
        if !is_thumbnail || (pages.is_empty() && !decoder.more_images()) {
            let size = decoder.dimensions().map_err(corrupt)?;
            let stretch = stretch.filter(|it| (0.4..0.9).contains(it) || (1.1..2.5).contains(it));
            let stretch = stretch.unwrap_or(1.0);
            check_pixels(size.0, (f64::from(size.1) * stretch.max(1.0)) as u32, bounds)?;
            check_pages(pages.len() + 1, bounds)?;
            let directory = decoder.ifd_pointer().ok_or_else(|| corrupt("it has no page"))?.0;
            let orientation = orientation.unwrap_or(Orientation::NoTransforms);
            pages.push(Page {
                file: file.clone(),
                directory,
                size,
                orientation,
                stretch,
                is_reversed,
            });
        }
        if !decoder.more_images() {
            return Ok(pages);
        }
        decoder.next_image().map_err(corrupt)?;
    }
}

impl Page {
    pub fn decode(&self, bounds: &Bounds, wanted: &Wanted) -> Result<Picture, Error> {
        let file = self.alone();
        let pixels = u64::from(self.size.0) * u64::from(self.size.1);
        let decoder = TiffDecoder::new(Cursor::new(&file[..]));
        // The decoder has a buffer of its own.
        let own = decoder.as_ref().map_or(pixels * 3, ImageDecoder::total_bytes);
        let beside = (pixels as f64 * 4.0 * self.stretch.max(1.0)) as u64;
        let reservation = bounds.reserve(own + own.max(beside), wanted)?;

        let mut colour_profile = None;
        let decode = |mut decoder: TiffDecoder<_>| {
            let mut limits = image::Limits::no_limits();
            limits.max_alloc = Some(bounds.decoded);
            decoder.set_limits(limits)?;
            colour_profile = decoder.icc_profile().ok().flatten();
            DynamicImage::from_decoder(decoder)
        };
        let pixels = match (!self.is_reversed).then(|| decoder.and_then(decode)) {
            None => self.by_ffmpeg(file.into(), "its bits are in reverse order", wanted)?.into(),
            Some(Err(ImageError::Unsupported(why))) => match self.as_jpeg(&file)? {
                Some(colour) => colour.into(),
                None => self.by_ffmpeg(file.into(), &why.to_string(), wanted)?.into(),
            },
            Some(other) => other.map_err(corrupt)?,
        };
        let mut picture = Picture::new(pixels, Some(reservation));
        (picture.orientation, picture.stretch) = (self.orientation, self.stretch);
        picture.colour_profile = colour_profile;
        Ok(picture)
    }

    /// The file with this page first, which is the only one that the decoders read.
    fn alone(&self) -> Vec<u8> {
        let (mut file, is_big) = (self.file.to_vec(), self.file[2..4].contains(&43));
        let (at, length) = if is_big { (8, 8) } else { (4, 4) };
        let pointer = &mut file[at..at + length];
        pointer.copy_from_slice(&self.directory.to_le_bytes()[..length]);
        if self.file[0] == b'M' {
            pointer.reverse();
        }
        file
    }

    /// A colour scan usually holds JPEG data, which the library leaves as luma and chroma.
    fn as_jpeg(&self, file: &[u8]) -> Result<Option<RgbImage>, Error> {
        let mut decoder = Decoder::new(Cursor::new(file)).map_err(corrupt)?;
        if decoder.get_tag_unsigned(Tag::Compression).ok() != Some(JPEG_COMPRESSION)
            || decoder.colortype().ok() != Some(tiff::ColorType::YCbCr(8))
        {
            return Ok(None);
        }
        let mut image = RgbImage::new(self.size.0, self.size.1);
        let mut limits = Limits::default();
        limits.decoding_buffer_size = image.len().max(limits.decoding_buffer_size);
        decoder.with_limits(limits).read_image_bytes(&mut image).map_err(corrupt)?;
        for pixel in image.pixels_mut() {
            let [luma, blue, red] = pixel.0.map(f32::from);
            let (blue, red) = (blue - 128.0, red - 128.0);
            let colour = [1.402 * red, -0.344_136 * blue - 0.714_136 * red, 1.772 * blue];
            pixel.0 = colour.map(|chroma| (luma + chroma + 0.5) as u8);
        }
        Ok(Some(image))
    }

    /// For palettes and some faxes. `why` says what kept the library from it.
    fn by_ffmpeg(&self, file: Bytes, why: &str, wanted: &Wanted) -> Result<RgbImage, Error> {
        if !FFMPEG.is_installed() {
            return Err(corrupt(format!(
                "{why}; it is not read until {}",
                FFMPEG.until_installed()
            )));
        }
        let (width, height) = self.size;
        let bytes = u64::from(width) * u64::from(height) * 3;
        let mut command = ffmpeg(FFMPEG_BASE_MEMORY + bytes * 4)?;
        command.args(["-protocol_whitelist", "pipe", "-err_detect", "explode", "-noautorotate"]);
        command.args(["-f", "tiff_pipe", "-frame_size", &file.len().to_string(), "-i", "pipe:0"]);
        command.args([
            "-frames:v",
            "1",
            "-threads",
            "1",
            "-pix_fmt",
            "rgb24",
            "-f",
            "rawvideo",
            "pipe:1",
        ]);
        let ended = Running::start(&mut command, file, wanted)?.finish(bytes)?;
        let samples = ended.map_err(|failure| corrupt(failure.cause(FFMPEG)))?;
        RgbImage::from_raw(width, height, samples).ok_or_else(|| corrupt("it is truncated"))
    }
}
