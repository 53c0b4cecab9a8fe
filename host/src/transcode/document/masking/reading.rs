//! A PDF's words: its pages' own text, its answers and notes, and what only a look at each page shows.
//!
//! Places are in points, from the top left corner of a page as it is shown.

use std::collections::HashSet;

use image::{Rgb, RgbImage, RgbaImage};
use pdf_oxide::PdfDocument;
use pdf_oxide::content::Matrix;
use pdf_oxide::rendering::{RenderOptions, render_page};

use super::objects;
use crate::transcode::bounds::Bounds;
use crate::transcode::document::glyphs::{self, Drawing, Glyph};
use crate::transcode::document::{forms, lines, pdf, shapes};
use crate::transcode::error::Error;
use crate::transcode::legibility::symbols;
use crate::transcode::ocr::{self, Search};
use crate::transcode::words::{Area, Place, Role, Word, Words};
use crate::transcode::work::Wanted;
use crate::transcode::wrapping;

pub const DOTS_PER_INCH: u32 = 200;

/// A page with more is read as a whole file is, without places.
const MOST_WORDS_ON_A_PAGE: usize = 20_000;
const MOST_PIXELS: u64 = 9_000_000;

/// How far a glyph reaches above and below its baseline, as shares of the font's size.
const ASCENT: f32 = 0.75;
pub const DESCENT: f32 = 0.2;

pub struct Page<'a> {
    document: &'a PdfDocument,
    pub index: usize,
    /// As it is shown.
    pub size: (f32, f32),
    /// From the file's coordinates to those of the page as it is shown, with `y` growing upwards from its top.
    to_shown: Matrix,
    pub drawing: Drawing,
}

/// None if it has more pages, or more words on one, than can be masked.
pub fn read(
    file: &[u8],
    bounds: &Bounds,
    language: Option<&str>,
    wanted: &Wanted,
) -> Result<Option<Words>, Error> {
    let (document, mut words) = (pdf::open(file)?, Words::default());
    let count = document.page_count().map_err(pdf::unreadable)?;
    if !(1..=bounds.pages).contains(&count)
        || (0..count).any(|it| pdf::lacks_content(&document, it))
    {
        return Ok(None);
    }
    for index in 0..count {
        let (page, first) = (Page::open(&document, index)?, words.list.len());
        page.add_text(&mut words);
        let own = first..words.list.len();
        page.add_annotations(&mut words);
        if words.list.len() - first > MOST_WORDS_ON_A_PAGE {
            return Ok(None);
        }
        // A scan's small print needs more pixels.
        let (mut image, scale) =
            page.draw(if page.drawing.pictures.is_empty() { DOTS_PER_INCH } else { 300 }, bounds)?;
        page.blank(&mut image, scale, &words.text, words.list[own].iter());
        let seen = Search { language, wanted, page: index, scale }.everywhere(&image.into())?;
        add_seen(&mut words, first, seen);
        wrapping::join_numbers(&mut words, first);
        bounds.check_size("the PDF's text", words.text.len())?;
    }
    let placed = HashSet::<Vec<char>>::from_iter(
        words
            .text
            .lines()
            .flat_map(|it| [it, it.split_once(": ").map_or("", |it| it.1)])
            .map(symbols),
    );
    for text in objects::copy(&document, file).into_iter().flat_map(|it| it.texts) {
        let symbols = symbols(&text);
        if symbols.len() > 2 && !placed.contains(&symbols) {
            words.push_text("\n", text.trim());
        }
    }
    Ok(Some(words))
}

/// Adds the lines that say anything which the page's own words, from `first` on, do not.
fn add_seen(words: &mut Words, first: usize, seen: Vec<ocr::Line>) {
    let described = |it: &Word| {
        Some((it.place.area()?.clone(), String::from_iter(symbols(&words.text[it.span.clone()]))))
    };
    let own = Vec::from_iter(words.list[first..].iter().filter_map(described));
    let under = |area: &Area| {
        let centre = area.centre();
        own.iter().filter(move |(it, _)| it.contains(centre)).map(|(_, text)| &**text)
    };
    for line in seen {
        let is_known = |it: &ocr::Word| {
            String::from_iter(under(&it.area)).contains(&String::from_iter(symbols(&it.text)))
        };
        if !line.words.iter().all(is_known) {
            ocr::add_line(words, line, |area| {
                if under(area).next().is_some() { Role::Copy } else { Role::Plain }
            });
        }
    }
}

impl<'a> Page<'a> {
    pub fn open(document: &'a PdfDocument, index: usize) -> Result<Self, Error> {
        let (left, bottom, right, top) =
            document.get_page_visible_box(index).map_err(pdf::unreadable)?;
        let (width, height) = (right - left, top - bottom);
        let ([a, b, c, d, e, f], size) =
            match document.get_page_rotation(index).unwrap_or_default().rem_euclid(360) {
                90 => ([0.0, -1.0, 1.0, 0.0, -bottom, left], (height, width)),
                180 => ([-1.0, 0.0, 0.0, -1.0, right, bottom], (width, height)),
                270 => ([0.0, 1.0, -1.0, 0.0, top, -right], (height, width)),
                _ => ([1.0, 0.0, 0.0, 1.0, -left, -top], (width, height)),
            };
        let to_shown = Matrix { a, b, c, d, e, f };
        let content = document.get_page_content_data(index).map_err(pdf::unreadable)?;
        let drawing =
            glyphs::of_page(document, index, &content, to_shown, [0.0, -size.1, size.0, 0.0]);
        Ok(Self { document, index, size, to_shown, drawing })
    }

    /// Also gives its pixels for each point.
    pub fn draw(&self, dots_per_inch: u32, bounds: &Bounds) -> Result<(RgbImage, f32), Error> {
        let mut options = RenderOptions::with_dpi(dots_per_inch).as_raw();
        options.max_output_pixels = bounds.image_pixels.min(MOST_PIXELS);
        let undrawn = |why: String| {
            pdf::unreadable(format!("page {} cannot be drawn ({why})", self.index + 1))
        };
        let page = render_page(self.document, self.index, &options)
            .map_err(|why| undrawn(why.to_string()))?;
        let pixels = RgbaImage::from_raw(page.width, page.height, page.data)
            .ok_or_else(|| undrawn("it is empty".into()))?;
        let scale = (dots_per_inch as f32 / 72.0).min(page.width as f32 / self.size.0);
        Ok((image::DynamicImage::from(pixels).into_rgb8(), scale))
    }

    /// Whitens the page's own `words`, so that tesseract has only the rest to read. Those on a picture stay,
    /// since they may be a scanner's misreading of it.
    pub fn blank<'w>(
        &self,
        image: &mut RgbImage,
        scale: f32,
        text: &str,
        words: impl Iterator<Item = &'w Word>,
    ) {
        if self.document.classify_page(self.index).is_ok_and(|it| it.signals.garbled_ratio > 0.2) {
            return;
        }
        let is_on_picture = |(x, y): (f32, f32)| {
            self.drawing.pictures.iter().any(|it| shapes::holds(it, &[x, -y, x, -y]))
        };
        // An answer may be written over a row of dots.
        let words = words.filter(|it| {
            text[it.span.clone()].chars().filter(|it| matches!(it, '_' | '.' | '…')).count() < 4
        });
        for area in words.filter_map(|it| it.place.area()).filter(|it| !is_on_picture(it.centre()))
        {
            area.padded(0.08).scaled(scale).paint(image, Rgb([255; 3]));
        }
    }

    fn add_text(&self, words: &mut Words) {
        let glyphs =
            self.drawing.glyphs.iter().filter(|it| !it.text.is_empty() && it.size.is_normal());
        for mut line in lines::lines(glyphs.cloned().collect()) {
            lines::remove_overprints(&mut line);
            let (mut gap, mut reached) = ("\n", f32::INFINITY);
            // Some scripts have no spaces, so each of their letters is a word.
            let is_alone = |it: &Glyph| {
                it.text.trim().is_empty()
                    || it.text.starts_with(|it| {
                        it >= '\u{2e80}' && !('\u{fb00}'..='\u{fb06}').contains(&it)
                    })
            };
            let are_apart =
                |reached: f32, next: &Glyph| next.left - reached > next.size * lines::WORD_GAP;
            for word in line.chunk_by(|one, next| {
                !is_alone(one)
                    && !is_alone(next)
                    && one.angle == next.angle
                    && !are_apart(one.right, next)
            }) {
                let text =
                    pdf::without_ligatures(&String::from_iter(word.iter().map(|it| &*it.text)));
                if gap.is_empty() && (text.trim().is_empty() || are_apart(reached, &word[0])) {
                    gap = " ";
                }
                reached = word[word.len() - 1].right;
                if !text.trim().is_empty() {
                    let area =
                        word.iter().map(|it| self.area_of(it)).reduce(|all, it| all.joined(&it));
                    words.push(
                        std::mem::take(&mut gap),
                        text.trim(),
                        Place::Area(area.expect("it has a glyph")),
                        Role::Plain,
                    );
                }
            }
        }
    }

    fn area_of(&self, &Glyph { left, right, baseline, size, angle, .. }: &Glyph) -> Area {
        Area {
            page: self.index,
            angle,
            along: left..right,
            across: -baseline - ASCENT * size..-baseline + DESCENT * size,
        }
    }

    /// Each answer and each note is one word, whose place is its whole box.
    fn add_annotations(&self, words: &mut Words) {
        let spans = std::cell::LazyCell::new(|| {
            self.document.extract_spans(self.index).unwrap_or_default()
        });
        let mut last = None::<(Area, Option<&str>)>;
        for note in self.document.get_annotations(self.index).unwrap_or_default() {
            let answer = forms::written_answer(self.document, &note);
            let text =
                answer.as_ref().or(note.contents.as_ref()).filter(|it| !it.trim().is_empty());
            let Some((text, place)) = text.zip(note.rect) else { continue };
            let corners = [(place[0], place[1]), (place[2], place[3])]
                .map(|(x, y)| self.to_shown.transform_point(x as f32, y as f32));
            let area = Area::around(self.index, 0.0, corners.into_iter().map(|it| (it.x, -it.y)));
            // The words beside a field say what kind of number it holds, and a number may fill a row of fields.
            let beside = answer.as_ref().and_then(|_| forms::label(&spans, place, false));
            let goes_on = last.take().is_some_and(|(last, label)| {
                label == beside
                    && last.across.contains(&area.centre().1)
                    && last.along.start < area.along.start
            });
            last = answer.is_some().then(|| (area.clone(), beside));
            let label =
                beside.or(note.field_name.as_deref()).filter(|_| answer.is_some() && !goes_on);
            label.into_iter().for_each(|it| words.push_text("\n", it.trim_end_matches(':')));
            let is_drawn = note.raw_dict.as_ref().is_some_and(|it| it.contains_key("AP"));
            let is_shown = !note.flags.is_hidden()
                && (answer.is_some() || note.subtype.as_deref() == Some("FreeText"));
            let role = if is_shown && !is_drawn { Role::Undrawn } else { Role::Plain };
            words.push(
                if goes_on { " " } else { label.map_or("\n", |_| ": ") },
                &Vec::from_iter(text.split_whitespace()).join(" "),
                Place::Area(area),
                role,
            );
        }
    }
}
