//! Decodes an image as a person would see it: upright, and on white where it is transparent.

use std::io::Cursor;

use image::{DynamicImage, ImageDecoder, ImageError, ImageReader, Rgb, RgbImage, Rgba};

use super::error::Error;

/// Reads no more than the header.
pub fn open(file: &[u8], most_pixels: u64) -> Result<impl ImageDecoder, Error> {
    let reader = ImageReader::new(Cursor::new(file)).with_guessed_format();
    let decoder =
        reader.map_err(ImageError::from).and_then(ImageReader::into_decoder).map_err(corrupt)?;
    let (width, height) = decoder.dimensions();
    if u64::from(width) * u64::from(height) > most_pixels {
        return Err(Error::OverLimit(format!(
            "the image is {width}×{height}, which passes the limit of {most_pixels} pixels (limits.image_pixels)"
        )));
    }
    Ok(decoder)
}

/// Of an animation, gives the first frame.
pub fn decode(file: &[u8], most_pixels: u64) -> Result<RgbImage, Error> {
    let mut decoder = open(file, most_pixels)?;
    if is_cut_jpeg(file) {
        return Err(Error::Unreadable("cannot decode the image: it is truncated".into()));
    }
    let orientation = decoder.orientation().map_err(corrupt)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(corrupt)?;
    image.apply_orientation(orientation);
    if !image.color().has_alpha() {
        return Ok(image.into_rgb8());
    }
    let image = image.into_rgba8();
    Ok(RgbImage::from_fn(image.width(), image.height(), |x, y| on_white(*image.get_pixel(x, y))))
}

/// The decoder fills a missing end with grey. The search for the end marker starts after the
/// header's segments, which may hold a thumbnail with its own.
fn is_cut_jpeg(file: &[u8]) -> bool {
    let Some(mut rest) = file.strip_prefix(b"\xFF\xD8") else { return false };
    while let [0xFF, 0xC0..=0xCF | 0xDB..=0xFE, high, low, ..] = *rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    memchr::memmem::find(rest, b"\xFF\xD9").is_none()
}

fn on_white(Rgba([red, green, blue, alpha]): Rgba<u8>) -> Rgb<u8> {
    let blend = |value: u8| 255 - (u16::from(255 - value) * u16::from(alpha) / 255) as u8;
    Rgb([red, green, blue].map(blend))
}

fn corrupt(cause: ImageError) -> Error {
    Error::Unreadable(format!("cannot decode the image: {cause}"))
}
