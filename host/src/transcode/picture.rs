//! Decodes an image as a person would see it: upright, and on white where it is transparent.

use std::io::Cursor;

use image::{DynamicImage, ImageDecoder, ImageError, ImageReader, Rgb, RgbImage, Rgba};

use super::Error;

pub(super) const MEDIA_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/webp", "image/gif"];

/// Of an animation, gives the first frame.
pub fn decode(file: &[u8], most_pixels: u64) -> Result<RgbImage, Error> {
    let reader = ImageReader::new(Cursor::new(file)).with_guessed_format();
    let mut decoder =
        reader.map_err(ImageError::from).and_then(ImageReader::into_decoder).map_err(corrupt)?;
    let (width, height) = decoder.dimensions();
    if u64::from(width) * u64::from(height) > most_pixels {
        return Err(Error::Unreadable(format!(
            "the image is {width}×{height}, which passes the limit of {most_pixels} pixels (limits.image_pixels)"
        )));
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

fn on_white(Rgba([red, green, blue, alpha]): Rgba<u8>) -> Rgb<u8> {
    let blend = |value: u8| 255 - (u16::from(255 - value) * u16::from(alpha) / 255) as u8;
    Rgb([red, green, blue].map(blend))
}

fn corrupt(cause: ImageError) -> Error {
    Error::Unreadable(format!("cannot decode the image: {cause}"))
}
