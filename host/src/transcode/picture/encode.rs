//! Writes a picture upright, and with no metadata but its colour profile.

use std::io::{self, Write};

use image::codecs::bmp::BmpEncoder;
use image::codecs::gif::GifEncoder;
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::codecs::webp::WebPEncoder;
use image::{DynamicImage, ImageEncoder, ImageError};
use tiff::encoder::{Compression, DeflateLevel, TiffEncoder, colortype};

use super::pixels::Picture;
use crate::a2a::media::Conversion;
use crate::transcode::error::Error;

const JPEG_QUALITY: u8 = 90;

/// None if the file would be larger than `room` bytes.
pub fn encode(mut picture: Picture, to: &Conversion, room: u64) -> Result<Option<Vec<u8>>, Error> {
    let profile = picture.colour_profile.take();
    let longest = picture.size().0.max(picture.size().1);
    let scale = to.max_side.map_or(1.0, |most| (f64::from(most.get()) / longest).min(1.0));
    let picture = if to.media_type == "image/jpeg" { picture.flattened() } else { picture };
    let upright = picture.scaled(scale)?;

    let (image, mut file) = (&upright.image, Limited { written: Vec::new(), room });
    let encoded = match to.media_type.as_str() {
        "image/jpeg" => {
            write(image, profile, JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY))
        }
        "image/webp" => write(image, profile, WebPEncoder::new_lossless(&mut file)),
        "image/bmp" => write(image, None, BmpEncoder::new(&mut file)),
        "image/gif" => GifEncoder::new_with_speed(&mut file, 10)
            .encode_frame(image::Frame::new(image.to_rgba8())),
        _ => {
            let level = CompressionType::Level(2);
            write(
                image,
                profile,
                PngEncoder::new_with_quality(&mut file, level, FilterType::Adaptive),
            )
        }
    };
    match encoded {
        _ if file.room == 0 => Ok(None),
        Ok(()) => Ok(Some(file.written)),
        Err(error) => Err(Error::Unreadable(format!("that format cannot hold it: {error}"))),
    }
}

pub fn encode_tiff(pages: impl Iterator<Item = Result<Picture, Error>>) -> Result<Vec<u8>, Error> {
    let (mut file, failed) = (io::Cursor::new(Vec::new()), |why| {
        Error::Unreadable(format!("TIFF cannot hold it: {why}"))
    });
    let mut encoder = TiffEncoder::new(&mut file)
        .map_err(failed)?
        .with_compression(Compression::Deflate(DeflateLevel::Fast));
    for page in pages {
        let page = page?.scaled(1.0)?;
        let (width, height, samples) =
            (page.image.width(), page.image.height(), page.image.as_bytes());
        let written = match page.image.color().channel_count() {
            1 => encoder.write_image::<colortype::Gray8>(width, height, samples),
            3 => encoder.write_image::<colortype::RGB8>(width, height, samples),
            _ => encoder.write_image::<colortype::RGBA8>(width, height, samples),
        };
        written.map_err(failed)?;
    }
    Ok(file.into_inner())
}

fn write(
    image: &DynamicImage,
    profile: Option<Vec<u8>>,
    mut encoder: impl ImageEncoder,
) -> Result<(), ImageError> {
    // A profile for inks or for grey does not describe the pixels that are written.
    let is_fit = |it: &Vec<u8>| image.color().has_color() && it.get(16..20) == Some(b"RGB ");
    if let Some(profile) = profile.filter(is_fit) {
        encoder.set_icc_profile(profile).map_err(ImageError::Unsupported)?;
    }
    encoder.write_image(image.as_bytes(), image.width(), image.height(), image.color().into())
}

struct Limited {
    written: Vec<u8>,
    /// Zero once a write has been refused.
    room: u64,
}

impl Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.room = self.room.saturating_sub(bytes.len() as u64);
        match self.room {
            0 => Err(io::ErrorKind::FileTooLarge.into()),
            _ => self.written.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
