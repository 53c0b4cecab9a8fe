//! The text in a picture, whichever way up it lies, read by the `tesseract` program.

use anyhow::{Context, anyhow};
use image::DynamicImage;

use super::bounds::Bounds;
use super::error::Error;
use super::file::File;
use super::picture::{self, Page, Picture};
use super::program::{Running, TESSERACT};
use super::work::{self, Turns, Wanted};

/// Tesseract expects scanned type, about twice as large as a screenshot's.
const ENLARGE_BELOW: f64 = 1400.0;

/// Larger photographs take minutes and read no better.
const LONGEST_SIDE: f64 = 8000.0;
pub const MOST_PIXELS: u64 = 20_000_000;

const MEMORY: u64 = 1 << 30;
const MAX_OUTPUT_BYTES: u64 = 16 << 20;

/// Tesseract's confidence, out of 100, from which a word is taken to be read rightly.
const SURE: f32 = 80.0;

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
        return text(only);
    }
    let texts =
        (1..).zip(pages).map(|(number, page)| Ok(format!("Page {number}:\n{}", text(page)?)));
    Ok(texts.collect::<Result<Vec<_>, Error>>()?.join("\n\n"))
}

pub fn read(
    picture: Picture,
    language: Option<&str>,
    wanted: &Wanted,
) -> Result<Option<String>, Error> {
    let (width, height) = picture.size();
    let scale = match width.max(height) {
        ..ENLARGE_BELOW => 2.0,
        side => (LONGEST_SIDE / side).min((MOST_PIXELS as f64 / width / height).sqrt()).min(1.0),
    };
    let page = picture.grey().scaled(scale)?;
    let mut best = tesseract(&page.image, language, wanted)?;
    let turns: &[fn(&DynamicImage) -> DynamicImage] = match &best {
        it if it.is_sure() && !it.is_vertical() => &[],
        it if it.letters == 0 => &[],
        it if it.is_vertical() && it.is_sure() => {
            &[DynamicImage::rotate270, DynamicImage::rotate90]
        }
        it if it.is_vertical() => &[DynamicImage::rotate90, DynamicImage::rotate270],
        _ => &[DynamicImage::rotate180, DynamicImage::rotate90, DynamicImage::rotate270],
    };
    for turn in turns {
        let turned = tesseract(&turn(&page.image), language, wanted)?;
        if turned.is_better_than(&best) {
            best = turned;
        }
        if best.is_sure() && !best.is_vertical() {
            break;
        }
    }
    Ok((best.letters > 0).then_some(best.text))
}

#[derive(Default)]
struct Reading {
    text: String,
    letters: usize,
    /// Those in words that it is sure of. Single letters read well in any direction.
    sure_letters: usize,
    /// Those in lines that run up or down.
    vertical_letters: usize,
}

impl Reading {
    /// Each row of the table is a page, a block, a paragraph, a line or a word.
    fn parse(table: &str) -> Self {
        let (mut reading, mut gap, mut is_vertical) = (Self::default(), "", false);
        for row in table.lines().map(|row| Vec::from_iter(row.splitn(12, '\t'))) {
            let number = |field: &str| field.parse::<f32>().unwrap_or_default();
            match row[..] {
                ["4", .., width, height, _, _] => {
                    (gap, is_vertical) = ("\n", number(height) > 2.0 * number(width));
                }
                ["5", .., confidence, word] if !word.trim().is_empty() => {
                    reading
                        .text
                        .extend([if reading.text.is_empty() { "" } else { gap }, word.trim()]);
                    gap = " ";
                    let letters = word.chars().filter(|it| it.is_alphanumeric()).count();
                    let is_sure = number(confidence) >= SURE && (letters > 1 || !word.is_ascii());
                    reading.letters += letters;
                    reading.sure_letters += letters * usize::from(is_sure);
                    reading.vertical_letters += letters * usize::from(is_vertical);
                }
                _ => {}
            }
        }
        reading
    }

    fn is_sure(&self) -> bool {
        self.sure_letters * 3 >= self.letters * 2 && self.letters > 0
    }

    fn is_vertical(&self) -> bool {
        self.vertical_letters * 2 > self.letters
    }

    /// Tesseract reads some sideways lines by itself, but not in their order.
    fn is_better_than(&self, other: &Self) -> bool {
        match (self.is_vertical(), other.is_vertical()) {
            (false, true) => self.sure_letters * 5 > other.sure_letters * 4,
            _ => self.sure_letters * 2 > other.sure_letters * 3 + 4,
        }
    }
}

fn tesseract(
    grey: &DynamicImage,
    language: Option<&str>,
    wanted: &Wanted,
) -> anyhow::Result<Reading> {
    // A PGM file, which tesseract reads with no image library of its own.
    let header = format!("P5 {} {} 255\n", grey.width(), grey.height());
    let file = [header.as_bytes(), grey.as_bytes()].concat();
    let mut command = TESSERACT.command(MEMORY).context("cannot read text in images")?;
    // Its own threads only slow it down.
    command.args(["stdin", "stdout", "--psm", "3"]).env("OMP_THREAD_LIMIT", "1");
    command.args(language.into_iter().flat_map(|language| ["-l", language]));
    command.args(["-c", "tessedit_create_tsv=1"]);
    let ended = Running::start(&mut command, file.into(), wanted)?.finish(MAX_OUTPUT_BYTES)?;
    let table =
        ended.map_err(|it| anyhow!("tesseract failed ({}): {}", it.status, it.complaint))?;
    Ok(Reading::parse(&String::from_utf8_lossy(&table)))
}
