//! The text of a PDF, page by page. A page that is a scan is drawn and read by tesseract.

use std::collections::HashSet;
use std::fmt::Display;

use image::RgbaImage;
use pdf_oxide::PdfDocument;
use pdf_oxide::content::Matrix;
use pdf_oxide::extractors::auto::PageKind;
use pdf_oxide::object::Object;
use pdf_oxide::rendering::{RenderOptions, render_page};
use unicode_normalization::UnicodeNormalization;

use super::crop::Crop;
use super::figures::Figures;
use super::scans::Scans;
use super::{forms, glyphs, lines, markup, shapes};
use crate::transcode::error::Error;
use crate::transcode::ocr;
use crate::transcode::picture::Picture;

/// The resolution that tesseract was trained for.
const DOTS_PER_INCH: u32 = 300;

/// With this much of a page under pictures and fewer letters than this, the whole page is read as a scan.
const PICTURE_AREA: f32 = 0.08;
const FEW_LETTERS: usize = 500;

struct Page {
    text: Result<String, String>,
    is_scan: bool,
    /// Whether a scanner has put the text of its pictures behind them.
    has_text_layer: bool,
    /// As [`glyphs::Drawing`] has them.
    crops: Vec<Option<Crop>>,
}

pub fn open(file: &[u8]) -> Result<PdfDocument, Error> {
    let document = PdfDocument::from_bytes(file.to_vec()).map_err(unreadable)?;
    let is_open = document.is_authenticated() || document.authenticate(b"").unwrap_or(false);
    is_open.then_some(document).ok_or_else(|| unreadable("it needs a password"))
}

pub fn read(file: &[u8], scans: &mut Scans<'_>) -> Result<String, Error> {
    let document = open(file)?;
    let (mut pages, mut size) = (Vec::new(), 0);
    for index in 0..document.page_count().map_err(unreadable)? {
        let page = page(&document, index);
        size += page.text.as_ref().map_or(0, String::len) + 2;
        scans.bounds.check_size("the PDF's text", size)?;
        pages.push(page);
    }
    let is_cut = memchr::memmem::find(&file[file.len().saturating_sub(2048)..], b"%%EOF").is_none();
    if is_cut
        && pages.iter().any(|it| !it.is_scan && it.text.as_deref().unwrap_or_default().is_empty())
    {
        return Err(unreadable("it is truncated"));
    }
    // Where the scans are all that there is, a part of them would pass for the whole.
    if pages.iter().all(|page| page.is_scan || page.text.as_deref().unwrap_or_default().is_empty())
    {
        let count = pages.iter().filter(|page| page.is_scan).count();
        let has_text = pages.iter().any(|page| page.text.as_ref().is_ok_and(|it| !it.is_empty()));
        match (count, pages.iter().find_map(|page| page.text.as_ref().err())) {
            (0, Some(why)) => return Err(unreadable(why)),
            (0, None) => return Err(unreadable("it has no text")),
            _ if has_text => {}
            _ => scans
                .admit(count)
                .map_err(|why| unreadable(format!("it has no text, and {why}")))?,
        }
    }

    let crops = pages.iter_mut().map(|page| std::mem::take(&mut page.crops));
    let (mut texts, mut figures) = (Vec::new(), Figures::new(&document, crops.collect()));
    for (index, page) in pages.into_iter().enumerate() {
        let has_unread_pictures = !page.is_scan && !page.has_text_layer;
        texts.push(markup::with_markup(&document, index, told(&document, index, page, scans)?));
        if has_unread_pictures {
            texts.extend(figures.read(index, scans)?);
        }
    }
    let mut text = without_ligatures(&texts.join("\n\n"));
    forms::add_missing_answers(&document, &mut text);
    Ok(text)
}

fn page(document: &PdfDocument, index: usize) -> Page {
    if lacks_content(document, index) {
        return Page {
            text: Err("its content is missing".into()),
            is_scan: false,
            has_text_layer: false,
            crops: Vec::new(),
        };
    }
    let content = document.get_page_content_data(index).map_err(|why| why.to_string());
    let text = document.extract_text(index).map_err(|why| why.to_string());
    let shown = document.get_page_visible_box(index).map_or(shapes::EVERYWHERE, Into::into);
    let drawing =
        content.as_ref().map(|it| glyphs::of_page(document, index, it, Matrix::identity(), shown));
    let crops = drawing.as_ref().map(|it| it.crops.clone()).unwrap_or_default();
    let drawing = drawing.ok().filter(|it| !it.glyphs.is_empty());
    let glyphs = drawing.iter().flat_map(|it| &it.glyphs);
    let has_own_marks = String::from_iter(glyphs.map(|it| &*it.text)).contains(forms::MARK);
    let text = text.map(|text| drawing.and_then(|it| lines::reread(&text, it)).unwrap_or(text));
    let text = text
        .map(|text| forms::with_answers(document, index, text, has_own_marks).trim().to_owned());
    let is_blank = text.as_deref().unwrap_or_default().is_empty();
    let (is_scan, has_text_layer) = document.classify_page(index).map_or((false, false), |page| {
        let signals = page.signals;
        let has_text_layer = signals.invisible_text_ratio >= 0.5;
        let has_picture = signals.image_area_ratio >= PICTURE_AREA && !has_text_layer;
        let is_stamped = signals.image_area_ratio >= 0.25 && signals.text_area_ratio < 0.1;
        let is_mostly_picture =
            has_picture && (is_stamped || signals.text_glyph_count < FEW_LETTERS);
        let is_bare = page.kind == PageKind::Scanned && signals.text_glyph_count < 24;
        (is_mostly_picture || is_bare || signals.garbled_ratio > 0.2, has_text_layer)
    });
    // Letters may be drawn as curves, or in a font that does not say which they are.
    let draws = content.as_ref().is_ok_and(|content| {
        let painting: [&[u8]; 6] = [b"Do", b"BI", b"f", b"f*", b"Tj", b"TJ"];
        let mut words = content.split(|byte| byte.is_ascii_whitespace() || b")]>".contains(byte));
        words.any(|word| painting.contains(&word))
    });
    let text = if is_blank { content.and(text) } else { text };
    let is_scan = is_scan || (is_blank && draws);
    Page { text, is_scan, has_text_layer, crops }
}

/// The library takes a stream that is not in the file for an empty one.
pub fn lacks_content(document: &PdfDocument, index: usize) -> bool {
    let contents =
        document.get_page(index).ok().and_then(|it| it.as_dict()?.get("Contents").cloned());
    let is_stream = |it: &Object| matches!(document.resolve_object(it), Ok(Object::Stream { .. }));
    contents.filter(|it| *it != Object::Null).is_some_and(|it| match document.resolve_object(&it) {
        Ok(Object::Array(streams)) => !streams.iter().all(is_stream),
        other => !matches!(other, Ok(Object::Stream { .. })),
    })
}

/// A page's text, or why there is none.
fn told(
    document: &PdfDocument,
    index: usize,
    page: Page,
    scans: &mut Scans<'_>,
) -> Result<String, Error> {
    let (number, most_pixels) = (index + 1, scans.bounds.image_pixels.min(ocr::MOST_PIXELS));
    let seen = page.is_scan.then(|| scans.page(|| draw(document, index, most_pixels)));
    Ok(match (page.text, seen.transpose().map(Option::flatten)) {
        (_, Err(failure @ Error::Failed(_))) => return Err(failure),
        (text, Ok(Some(seen))) => merged(&text.unwrap_or_default(), &seen),
        (Ok(text), Ok(None)) if text.is_empty() => {
            format!("(Page {number} contains no readable text.)")
        }
        (Ok(text), Ok(None)) => text,
        (Ok(text), Err(why)) if text.is_empty() => format!("(Page {number} was not read: {why}.)"),
        (Ok(text), Err(why)) => {
            format!("{text}\n(The picture on page {number} was not read: {why}.)")
        }
        (Err(why), _) => format!("(Page {number} was not read: {why}.)"),
    })
}

fn draw(document: &PdfDocument, index: usize, most_pixels: u64) -> Result<Picture, Error> {
    let mut options = RenderOptions::with_dpi(DOTS_PER_INCH).as_raw();
    options.max_output_pixels = most_pixels;
    let undrawn = |why: &dyn Display| Error::Unreadable(format!("it cannot be drawn ({why})"));
    let page = render_page(document, index, &options).map_err(|why| undrawn(&why))?;
    let pixels = RgbaImage::from_raw(page.width, page.height, page.data);
    Ok(Picture::new(pixels.ok_or_else(|| undrawn(&"it is empty"))?.into(), None))
}

/// The page's own text is exact, so it comes first. Of what was seen, only the lines that it lacks follow.
fn merged(own: &str, seen: &str) -> String {
    let letters = |text: &str| -> String {
        text.nfkc().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect()
    };
    let (known, whole) = (HashSet::<String>::from_iter(own.lines().map(letters)), letters(own));
    // A short line may be part of the text by chance.
    let is_known =
        |line: String| known.contains(&line) || (line.len() >= 20 && whole.contains(&line));
    let lines = seen.lines().filter(|line| !is_known(letters(line)));
    Vec::from_iter(own.lines().chain(lines)).join("\n")
}

/// Normalising everything would turn m² into m2, so only the forms that a font chooses are undone.
pub fn without_ligatures(raw: &str) -> String {
    let mut text = String::with_capacity(raw.len());
    for letter in raw.chars() {
        match letter {
            '\u{fb00}'..='\u{fdef}' | '\u{fe70}'..='\u{fefc}' | '\u{2f00}'..='\u{2fd5}' => {
                text.extend(letter.nfkc());
            }
            '\0' => {}
            _ => text.push(letter),
        }
    }
    text
}

pub fn unreadable(cause: impl Display) -> Error {
    Error::Unreadable(format!("cannot read the PDF: {cause}"))
}
