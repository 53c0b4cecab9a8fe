//! Writes a PDF whose pages are pictures with boxes on them, and whose text is the words that stay.

use image::codecs::jpeg::JpegEncoder;
use image::{Rgb, RgbImage};
use pdf_oxide::PdfDocument;
use pdf_oxide::object::Object;

use super::reading::{self, DOTS_PER_INCH, Page};
use super::text_layer::TextLayer;
use super::writer::{Writer, dictionary, name, stream};
use super::{objects, unseen};
use crate::a2a::media::Mask;
use crate::transcode::bounds::Bounds;
use crate::transcode::document::pdf;
use crate::transcode::error::Error;
use crate::transcode::legibility;
use crate::transcode::ocr::Search;
use crate::transcode::words::{self, Area, Role, Word, Words};
use crate::transcode::work::Wanted;

const JPEG_QUALITY: u8 = 85;

/// None if it has nothing to mask and no hidden data. `words` are empty if the file has not been read.
pub fn mask(
    file: &[u8],
    mut words: Words,
    masks: &[Mask],
    bounds: &Bounds,
    language: Option<&str>,
    wanted: &Wanted,
) -> Result<Option<Vec<u8>>, Error> {
    let document = pdf::open(file)?;
    if masks.is_empty()
        && !unseen::may_exist(&document)
        && let Some(copy) = objects::copy(&document, file)
    {
        return Ok(copy.has_lost_data.then_some(copy.file));
    }
    if words.text.is_empty() {
        let too_long =
            || Error::OverLimit("it is too long to be drawn afresh (limits.pages)".into());
        words = reading::read(file, bounds, language, wanted)?.ok_or_else(too_long)?;
    }

    let (boxes, masked) =
        (words.boxes(masks), Vec::from_iter(words.list.iter().zip(words.masks_of(masks))));
    let (mut writer, mut kids) = (Writer::new(), Vec::new());
    let parent = writer.reserve();
    for index in 0..document.page_count().unwrap_or_default() {
        let page = Page::open(&document, index)?;
        let is_here = |area: &Area| area.page == page.index;
        let boxes = Vec::from_iter(boxes.iter().filter(|it| is_here(it)));
        let own = Vec::from_iter(
            masked.iter().copied().filter(|(it, _)| it.place.area().is_some_and(is_here)),
        );
        let (mut image, scale) = page.draw(DOTS_PER_INCH, bounds)?;
        boxes.iter().for_each(|it| it.scaled(scale).grown(1.0).paint(&mut image, Rgb([0; 3])));

        if !boxes.is_empty() {
            // Only what lies near a box is read again, and all that the page's own text does not account for.
            let near = Vec::from_iter(boxes.iter().map(|it| it.padded(1.0)));
            let is_far = |word: &&Word| {
                word.place.area().is_some_and(|area| {
                    let corners = area.corners();
                    !near.iter().any(|it| corners.iter().any(|corner| it.contains(*corner)))
                })
            };
            let mut rest = image.clone();
            page.blank(&mut rest, scale, &words.text, own.iter().map(|it| it.0).filter(is_far));
            for again in (Search { language, wanted, page: page.index, scale })
                .texts_along(&rest.into(), &boxes)?
            {
                legibility::check(&words.text, masks, &again)?;
            }
        }
        let layer = text_layer(&words.text, &own, masks, page.size.1);
        kids.push(add_page(&mut writer, Object::Reference(parent), &page, &image, scale, &layer)?);
        bounds.check_size("the masked PDF", writer.bytes())?;
    }
    let count = Object::Integer(kids.len() as i64);
    writer.put(
        parent,
        dictionary([("Type", name("Pages")), ("Count", count), ("Kids", Object::Array(kids))]),
    );
    let catalog =
        writer.add(dictionary([("Type", name("Catalog")), ("Pages", Object::Reference(parent))]));
    let masked = writer.finish(&catalog);

    let again = PdfDocument::from_bytes(masked.clone()).and_then(|it| it.extract_all_text());
    legibility::check(
        &words.text,
        masks,
        &without_placeholders(again.map_err(pdf::unreadable)?, masks),
    )?;
    Ok(Some(masked))
}

/// A placeholder's own letters may happen to be part of a value.
fn without_placeholders(text: String, masks: &[Mask]) -> String {
    let kinds = std::collections::BTreeSet::from_iter(masks.iter().map(words::placeholder));
    kinds
        .into_iter()
        .filter(|it| !it.is_empty())
        .take(64)
        .fold(text, |text, it| text.replace(it, " "))
}

/// Each of `words` comes with the first mask that touches it.
fn text_layer(
    text: &str,
    words: &[(&Word, Option<usize>)],
    masks: &[Mask],
    height: f32,
) -> TextLayer {
    let mut layer = TextLayer::default();
    for (word, first) in words.iter().filter(|(it, _)| it.role != Role::Copy) {
        let (mut kept, mut copied) = (String::new(), word.span.start);
        for mask in
            masks[first.unwrap_or(masks.len())..].iter().take_while(|it| it.0 < word.span.end)
        {
            // A value's placeholder stands in its first word.
            if mask.0 >= copied {
                kept.extend([&text[copied..mask.0], words::placeholder(mask)]);
            }
            copied = mask.1.min(word.span.end);
        }
        kept += &text[copied..word.span.end];
        let area = word.place.area().expect("it is on a page");
        layer.add(&kept, area, height, word.role == Role::Undrawn && first.is_none());
    }
    layer
}

fn add_page(
    writer: &mut Writer,
    parent: Object,
    page: &Page<'_>,
    image: &RgbImage,
    scale: f32,
    layer: &TextLayer,
) -> Result<Object, Error> {
    let is_grey = image.pixels().all(|Rgb([red, green, blue])| red == green && green == blue);
    let grey = is_grey.then(|| Vec::from_iter(image.iter().step_by(3).copied()));
    let samples = grey.as_deref().unwrap_or(image);
    let mut entries = vec![
        ("Type", name("XObject")),
        ("Subtype", name("Image")),
        ("Width", Object::Integer(image.width().into())),
        ("Height", Object::Integer(image.height().into())),
        ("BitsPerComponent", Object::Integer(8)),
        ("ColorSpace", name(if is_grey { "DeviceGray" } else { "DeviceRGB" })),
    ];
    let picture = if page.drawing.pictures.is_empty() {
        stream(entries, samples)
    } else {
        let (mut jpeg, colour) =
            (Vec::new(), if is_grey { image::ColorType::L8 } else { image::ColorType::Rgb8 });
        let encoded = JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY).encode(
            samples,
            image.width(),
            image.height(),
            colour.into(),
        );
        encoded.map_err(pdf::unreadable)?;
        entries.push(("Filter", name("DCTDecode")));
        stream(entries, &jpeg)
    };
    let (width, height) = (image.width() as f32 / scale, image.height() as f32 / scale);
    let content = format!(
        "q {width:.3} 0 0 {height:.3} 0 {:.3} cm /Page Do Q\n{}",
        page.size.1 - height,
        layer.content
    );
    let resources = dictionary([
        ("XObject", dictionary([("Page", writer.add(picture))])),
        ("Font", layer.fonts(writer)),
    ]);
    let sides = [0.0, 0.0, page.size.0, page.size.1].map(|it| Object::Real(it.into()));
    let contents = writer.add(stream([], content.as_bytes()));
    let entries = [
        ("Type", name("Page")),
        ("Parent", parent),
        ("MediaBox", Object::Array(sides.into())),
        ("Resources", resources),
        ("Contents", contents),
    ];
    Ok(writer.add(dictionary(entries)))
}
