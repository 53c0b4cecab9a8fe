//! Runs the `tesseract` program on one picture.

use anyhow::{Context, Result, anyhow};
use image::GrayImage;

use crate::transcode::program::{Failure, Running, TESSERACT};
use crate::transcode::words::Area;
use crate::transcode::work::Wanted;

const MEMORY: u64 = 1 << 30;
const MAX_OUTPUT_BYTES: u64 = 16 << 20;

/// Tesseract's confidence, out of 100, from which a word is taken to be read rightly.
pub const SURE: f32 = 80.0;

/// It has at least one word.
pub struct Line {
    pub words: Vec<Word>,
    /// Whether it runs up or down.
    pub is_vertical: bool,
}

pub struct Word {
    pub text: String,
    pub area: Area,
    pub confidence: f32,
}

impl Word {
    pub fn letters(&self) -> usize {
        self.text.chars().filter(|it| it.is_alphanumeric()).count()
    }

    /// Single letters read well in any direction.
    pub fn is_sure(&self) -> bool {
        self.confidence >= SURE && (self.letters() > 1 || !self.text.is_ascii())
    }
}

/// How many letters are in those words that `count`.
pub fn letters<'a>(lines: impl IntoIterator<Item = &'a Line>, count: fn(&Word) -> bool) -> usize {
    lines.into_iter().flat_map(|it| &it.words).filter(|it| count(it)).map(Word::letters).sum()
}

pub fn are_sure(lines: &[Line]) -> bool {
    let all = letters(lines, |_| true);
    letters(lines, Word::is_sure) * 3 >= all * 2 && all > 0
}

pub enum Layout {
    /// Tesseract finds the columns and blocks, and passes over characters that stand far apart.
    Page,
    /// Each line runs across the whole picture.
    Rows,
}

pub fn read(
    grey: &GrayImage,
    layout: Layout,
    language: Option<&str>,
    wanted: &Wanted,
) -> Result<Vec<Line>> {
    let mode = match layout {
        Layout::Page => "3",
        Layout::Rows => "6",
    };
    let mut arguments = vec!["stdin", "stdout", "--psm", mode];
    arguments.extend(language.into_iter().flat_map(|language| ["-l", language]));
    arguments.extend(["-c", "tessedit_create_tsv=1"]);
    let table = run(&arguments, Some(grey), wanted)?;
    Ok(parse(&table.map_err(|it| anyhow!("tesseract failed ({}): {}", it.status, it.complaint))?))
}

pub fn run(
    arguments: &[&str],
    grey: Option<&GrayImage>,
    wanted: &Wanted,
) -> Result<Result<String, Failure>> {
    // A PGM file, which tesseract reads with no image library of its own.
    let file = grey.map_or(Vec::new(), |grey| {
        [format!("P5 {} {} 255\n", grey.width(), grey.height()).as_bytes(), grey.as_raw()].concat()
    });
    let mut command = TESSERACT.command(MEMORY).context("cannot read text in images")?;
    // Its own threads only slow it down.
    command.args(arguments).env("OMP_THREAD_LIMIT", "1");
    let ended = Running::start(&mut command, file.into(), wanted)?.finish(MAX_OUTPUT_BYTES)?;
    Ok(ended.map(|output| String::from_utf8_lossy(&output).into_owned()))
}

/// Each row of the table is a page, a block, a paragraph, a line or a word.
fn parse(table: &str) -> Vec<Line> {
    let mut lines = Vec::<Line>::new();
    for row in table.lines().map(|row| Vec::from_iter(row.splitn(12, '\t'))) {
        let [level, .., left, top, width, height, confidence, text] = row[..] else { continue };
        let [left, top, width, height, confidence] =
            [left, top, width, height, confidence].map(|it| it.parse::<f32>().unwrap_or_default());
        let area =
            Area { page: 0, angle: 0.0, along: left..left + width, across: top..top + height };
        match (level, lines.last_mut()) {
            ("4", _) => lines.push(Line { words: Vec::new(), is_vertical: height > 2.0 * width }),
            ("5", Some(line)) if !text.trim().is_empty() => {
                line.words.push(Word { text: text.trim().into(), area, confidence });
            }
            _ => {}
        }
    }
    lines.retain(|line| !line.words.is_empty());
    lines
}
