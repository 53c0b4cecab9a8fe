//! Clears what a PDF's picture holds where its mask makes it transparent.

use image::RgbaImage;
use image::codecs::jpeg::JpegEncoder;
use image::imageops::{FilterType, resize};
use pdf_oxide::PdfDocument;
use pdf_oxide::extractors::extract_image_from_xobject;
use pdf_oxide::object::Object;

use super::writer::{name, stream};
use crate::transcode::picture::Picture;

/// A cleared picture that was no JPEG is saved without loss. Past this many pixels, drawing the page afresh takes less room.
const MOST_PIXELS: usize = 2_000_000;
const JPEG_QUALITY: u8 = 90;

/// Says whether the `object` had anything to clear. None if it may have, and cannot be cleared.
pub fn clear(document: &PdfDocument, object: &mut Object) -> Option<bool> {
    let entries = object.as_dict()?;
    let Some(mask) = entries.get("SMask").cloned() else {
        // A list has the range of colours that is left out. A single colour can hold no pattern.
        let is_one_colour = |it: &Object| {
            it.as_array().is_some_and(|it| it.chunks(2).all(|it| it.first() == it.last()))
        };
        return entries.get("Mask").is_none_or(is_one_colour).then_some(false);
    };
    let (jpeg, filter) = (name("DCTDecode"), entries.get("Filter"));
    let is_jpeg =
        filter.is_some_and(|it| it.as_array().map_or(*it == jpeg, |it| it.contains(&jpeg)));
    let decoded = |object: &Object| {
        extract_image_from_xobject(Some(document), object, None, None).ok()?.to_dynamic_image().ok()
    };
    let mut pixels: RgbaImage = decoded(object)?.into_rgba8();
    let (width, height) = pixels.dimensions();
    let alpha = decoded(&document.resolve_object(&mask).ok()?)?.into_luma8();
    let alpha = resize(&alpha, width, height, FilterType::Triangle);
    pixels.pixels_mut().zip(alpha.iter()).for_each(|(pixel, alpha)| pixel[3] = *alpha);
    let picture = Picture::new(pixels.into(), None);
    if !picture.has_hidden_pixels() {
        return Some(false);
    }
    (is_jpeg || alpha.len() <= MOST_PIXELS).then_some(())?;
    let mut entries = vec![
        ("Type", name("XObject")),
        ("Subtype", name("Image")),
        ("Width", Object::Integer(width.into())),
        ("Height", Object::Integer(height.into())),
        ("BitsPerComponent", Object::Integer(8)),
        ("ColorSpace", name("DeviceRGB")),
        ("SMask", mask),
    ];
    let (cleared, mut file) = (picture.without_hidden_pixels().pixels_mut().to_rgb8(), Vec::new());
    if is_jpeg {
        JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY).encode_image(&cleared).ok()?;
        entries.push(("Filter", jpeg));
    }
    *object = stream(entries, if is_jpeg { &file } else { &cleared });
    Some(true)
}
