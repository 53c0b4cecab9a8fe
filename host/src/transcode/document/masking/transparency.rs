//! Clears what a PDF's picture holds where its mask makes it transparent.

use image::RgbaImage;
use image::imageops::{FilterType, resize};
use pdf_oxide::PdfDocument;
use pdf_oxide::extractors::extract_image_from_xobject;
use pdf_oxide::object::Object;

use super::writer::{name, stream};
use crate::transcode::picture::Picture;

/// A cleared picture is saved without loss. Past this many pixels, drawing the page afresh takes less room.
const MOST_PIXELS: usize = 2_000_000;

/// Says whether the `object` had anything to clear. None if it may have, and cannot be cleared.
pub fn clear(document: &PdfDocument, object: &mut Object) -> Option<bool> {
    let entries = object.as_dict()?;
    let Some(mask) = entries.get("SMask").cloned() else {
        // A list only names the colours that are left out.
        return entries.get("Mask").is_none_or(|it| it.as_array().is_some()).then_some(false);
    };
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
    (alpha.len() <= MOST_PIXELS).then_some(())?;
    let entries = [
        ("Type", name("XObject")),
        ("Subtype", name("Image")),
        ("Width", Object::Integer(width.into())),
        ("Height", Object::Integer(height.into())),
        ("BitsPerComponent", Object::Integer(8)),
        ("ColorSpace", name("DeviceRGB")),
        ("SMask", mask),
    ];
    *object = stream(entries, &picture.without_hidden_pixels().pixels_mut().to_rgb8());
    Some(true)
}
