//! The text in a picture, whichever way up it lies.

use image::GrayImage;
use image::imageops::{rotate90, rotate180, rotate270};

use super::script::Script;
use super::tesseract::{self, Layout, Line, Word};
use crate::transcode::bounds::Bounds;
use crate::transcode::error::Error;
use crate::transcode::file::File;
use crate::transcode::picture::{self, Page, Picture};
use crate::transcode::work::{self, Turns, Wanted};

/// Tesseract expects scanned type, about twice as large as a screenshot's.
const ENLARGE_BELOW: f64 = 1400.0;

/// Larger photographs take minutes and read no better.
const LONGEST_SIDE: f64 = 8000.0;
pub const MOST_PIXELS: u64 = 20_000_000;

pub async fn transcode(
    file: File,
    bounds: Bounds,
    language: Option<String>,
    turns: &Turns,
) -> Result<String, Error> {
    let pages = work::decode(move |wanted| picture::pages(&file.content, &bounds, wanted)).await?;
    let read = move |wanted: &Wanted| {
        by_page(&pages, |page| {
            let text = read(page.decode(&bounds, wanted)?, language.as_deref(), wanted)?;
            Ok(text.unwrap_or_else(|| "(The image contains no readable text.)".into()))
        })
    };
    turns.run(read).await
}

/// Joins the texts of the pages, and numbers them if there are several.
pub fn by_page(
    pages: &[Page],
    mut text: impl FnMut(&Page) -> Result<String, Error>,
) -> Result<String, Error> {
    if let [only] = pages {
        let text = text(only)?;
        return Ok(if only.is_animated() {
            format!("{text}\n{}", picture::LATER_FRAMES)
        } else {
            text
        });
    }
    let texts =
        (1..).zip(pages).map(|(number, page)| Ok(format!("Page {number}:\n{}", text(page)?)));
    Ok(texts.collect::<Result<Vec<_>, Error>>()?.join("\n\n"))
}

/// By how much a picture's sides are multiplied for tesseract.
pub fn scale_for(picture: &Picture, most_pixels: u64) -> f64 {
    let (width, height) = picture.size();
    match width.max(height) {
        ..ENLARGE_BELOW => 2.0,
        side => (LONGEST_SIDE / side).min((most_pixels as f64 / width / height).sqrt()).min(1.0),
    }
}

pub fn read(
    picture: Picture,
    language: Option<&str>,
    wanted: &Wanted,
) -> Result<Option<String>, Error> {
    let scale = scale_for(&picture, MOST_PIXELS);
    let page = picture.grey().scaled(scale)?;
    let (mut best, mut unread) = (upright(page.grey(), language, wanted)?, None);
    if language.is_none()
        && !best.is_sure()
        && best.letters() > 0
        && let Some(script) = Script::of(page.grey(), wanted)?
    {
        match script.data(wanted)? {
            Some(data) => best = upright(page.grey(), Some(&data), wanted)?,
            None => unread = Some(format!("(Text in the {} script was not read.)", script.name)),
        }
    }
    let is_read = |line: &Line| line.words.iter().all(|it| it.confidence >= tesseract::SURE);
    let mut lines = Vec::from_iter(best.0.iter().map(|line| match &unread {
        Some(note) if !is_read(line) => note.clone(),
        _ => Vec::from_iter(line.words.iter().map(|it| &*it.text)).join(" "),
    }));
    lines.dedup_by(|line, last| line == last && Some(&*line) == unread.as_ref());
    Ok((best.letters() > 0).then(|| lines.join("\n")))
}

/// The best reading, of those that are worth trying with the picture turned.
fn upright(grey: &GrayImage, language: Option<&str>, wanted: &Wanted) -> Result<Reading, Error> {
    let mut best = Reading(tesseract::read(grey, Layout::Page, language, wanted)?);
    let turns: &[fn(&GrayImage) -> GrayImage] = match &best {
        it if it.is_sure() && !it.is_vertical() => &[],
        it if it.letters() == 0 => &[],
        it if it.is_vertical() && it.is_sure() => &[rotate270, rotate90],
        it if it.is_vertical() => &[rotate90, rotate270],
        _ => &[rotate180, rotate90, rotate270],
    };
    for turn in turns {
        let turned = Reading(tesseract::read(&turn(grey), Layout::Page, language, wanted)?);
        if turned.is_better_than(&best) {
            best = turned;
        }
        if best.is_sure() && !best.is_vertical() {
            break;
        }
    }
    Ok(best)
}

struct Reading(Vec<Line>);

impl Reading {
    fn letters(&self) -> usize {
        tesseract::letters(&self.0, |_| true)
    }

    fn is_sure(&self) -> bool {
        tesseract::are_sure(&self.0)
    }

    fn is_vertical(&self) -> bool {
        tesseract::letters(self.0.iter().filter(|it| it.is_vertical), |_| true) * 2 > self.letters()
    }

    /// Tesseract reads some sideways lines by itself, but not in their order.
    fn is_better_than(&self, other: &Self) -> bool {
        let [sure, others] = [self, other].map(|it| tesseract::letters(&it.0, Word::is_sure));
        match (self.is_vertical(), other.is_vertical()) {
            (false, true) => sure * 5 > others * 4,
            _ => sure * 2 > others * 3 + 4,
        }
    }
}
