//! Finds the words in a picture with their places, in whatever directions they run.
//!
//! What is missed here is not masked, so a doubtful reading is kept beside a better one.

use std::collections::HashSet;

use anyhow::Result;
use image::{DynamicImage, GrayImage, Luma};

use super::ink::{self, Letters};
use super::rules;
use super::tesseract::{self, Layout, Line, SURE};
use crate::transcode::legibility::symbols;
use crate::transcode::words::{Area, Place, Role, Words};
use crate::transcode::work::Wanted;

/// Fewer marks than this hold no value.
const FEWEST_LETTERS: usize = 3;

/// A line's confidence, out of 100, below which it is noise, and from which it stays beside any other.
const NOISE: f32 = 30.0;
const PLAUSIBLE: f32 = 70.0;

pub struct Search<'a> {
    pub language: Option<&'a str>,
    pub wanted: &'a Wanted,
    pub page: usize,
    /// The pixels of the picture that is read, for each unit of the page.
    pub scale: f32,
}

/// One way of looking at a picture.
#[derive(Clone, Copy)]
struct View<'a> {
    image: &'a GrayImage,
    /// Only the part that holds them is read.
    letters: &'a Letters,
    angle: f32,
    is_mirrored: bool,
    has_rules: bool,
}

impl<'a> View<'a> {
    fn of(image: &'a GrayImage, letters: &'a Letters, angle: f32) -> Self {
        Self { image, letters, angle, is_mirrored: false, has_rules: true }
    }
}

impl Search<'_> {
    /// It reads in the main direction. What is left is then read in the other directions, and with its
    /// colours and without ruled lines.
    pub fn everywhere(&self, image: &DynamicImage) -> Result<Vec<Line>> {
        let grey = image.to_luma8();
        let mut ink = ink::map(&grey);
        let mut coloured = ink::with_colours(ink.clone(), image);
        let [letters, all] = [&ink, &coloured].map(Letters::in_map);
        let Some(most) = [&letters, &all].into_iter().find(|it| it.count >= FEWEST_LETTERS) else {
            return Ok(Vec::new());
        };
        let main = most.directions()[0];
        let mut readings = self.read(&[&ink, &grey].map(|it| View::of(it, most, main)))?;
        // Where most is doubtful, even a sure line may be upside down.
        for reading in readings.iter().filter(|it| tesseract::are_sure(it)) {
            for word in reading.iter().filter(|it| confidence(it) >= SURE).flat_map(|it| &it.words)
            {
                let area = word.area.scaled(self.scale).padded(0.2);
                area.paint(&mut ink, Luma([255]));
                if word.confidence >= SURE {
                    area.paint(&mut coloured, Luma([255]));
                }
            }
        }
        let (left, mut views) = (Letters::in_map(&ink), Vec::new());
        if left.count >= FEWEST_LETTERS {
            let others = left.directions().into_iter().filter(|it| !is_alike(*it, main));
            views.extend(others.map(|it| View::of(&ink, &left, it)));
        }
        // An underlined word is one mark.
        if Letters::in_map(&coloured).count > 0 {
            views.push(View { has_rules: false, ..View::of(&coloured, &all, main) });
        }
        readings.extend(self.read(&views)?);
        // A phone's front camera mirrors what it sees.
        let has_text = readings.iter().any(|it| tesseract::letters(it, |_| true) >= 8);
        if has_text && !readings.iter().any(|it| tesseract::are_sure(it)) {
            readings
                .extend(self.read(&[View { is_mirrored: true, ..View::of(&ink, most, main) }])?);
        }
        Ok(best_of(readings))
    }

    /// Each reading of the text that runs in the directions of these `boxes`.
    pub fn texts_along(&self, image: &DynamicImage, boxes: &[&Area]) -> Result<Vec<String>> {
        let grey = image.to_luma8();
        let (ink, mut angles) = (ink::map(&grey), Vec::<f32>::new());
        let ink = ink::with_colours(ink, image);
        let letters = Letters::in_map(&ink);
        for Area { angle, .. } in boxes.iter().filter(|_| letters.count >= FEWEST_LETTERS) {
            angles.extend(angles.iter().all(|it| !is_alike(*it, *angle)).then_some(angle));
        }
        let mut texts = Vec::new();
        for angle in angles {
            for lines in self.read(&[&ink, &grey].map(|it| View::of(it, &letters, angle)))? {
                texts.push(String::from_iter(
                    lines.iter().flat_map(|it| &it.words).flat_map(|it| [&*it.text, " "]),
                ));
            }
        }
        Ok(texts)
    }

    /// Reads all the views at once.
    fn read(&self, views: &[View<'_>]) -> Result<Vec<Vec<Line>>> {
        let runtime = tokio::runtime::Handle::current();
        let read = |view: &View<'_>| {
            let _runtime = runtime.enter();
            self.read_view(view)
        };
        std::thread::scope(|scope| {
            let threads = Vec::from_iter(views.iter().map(|view| scope.spawn(|| read(view))));
            threads
                .into_iter()
                .map(|it| it.join().unwrap_or_else(|it| std::panic::resume_unwind(it)))
                .collect()
        })
    }

    fn read_view(&self, view: &View<'_>) -> Result<Vec<Line>> {
        let frame = view.letters.frame(view.angle);
        let zoom = view.letters.zoom(&frame);
        let mut image = ink::turned(view.image, &frame, zoom);
        if view.is_mirrored {
            image::imageops::flip_horizontal_in_place(&mut image);
        }
        if !view.has_rules {
            image = rules::removed(&image, view.letters.size() * zoom);
        }
        let layout = if view.has_rules { Layout::Page } else { Layout::Rows };
        let mut lines = tesseract::read(&image, layout, self.language, self.wanted)?;
        lines.retain(|line| !line.is_vertical || tesseract::letters([line], |_| true) < 2);
        for Area { page, angle, along, across } in
            lines.iter_mut().flat_map(|it| &mut it.words).map(|it| &mut it.area)
        {
            (*page, *angle) = (self.page, frame.angle);
            if view.is_mirrored {
                *along = image.width() as f32 - along.end..image.width() as f32 - along.start;
            }
            for (range, start) in [(along, frame.along.start), (across, frame.across.start)] {
                *range = (range.start / zoom + start) / self.scale
                    ..(range.end / zoom + start) / self.scale;
            }
        }
        Ok(lines)
    }
}

/// Adds a line to a file's words.
pub fn add(words: &mut Words, line: Line, role: impl Fn(&Area) -> Role) {
    for (index, word) in line.words.into_iter().enumerate() {
        let (gap, role) = (if index == 0 { "\n" } else { " " }, role(&word.area));
        words.push(gap, &word.text, Place::Area(word.area), role);
    }
}

fn is_alike(one: f32, other: f32) -> bool {
    (one - other).cos() > 3.0_f32.to_radians().cos()
}

/// The mean for its letters.
fn confidence(line: &Line) -> f32 {
    let sum: f32 = line.words.iter().map(|it| it.confidence * it.letters() as f32).sum();
    sum / tesseract::letters([line], |_| true).max(1) as f32
}

/// Leaves out noise, lines that repeat an earlier reading, and lines that read much better in another direction.
fn best_of(readings: Vec<Vec<Line>>) -> Vec<Line> {
    let outline = |line: &Line| {
        let area =
            line.words.iter().fold(line.words[0].area.clone(), |all, it| all.joined(&it.area));
        (area, confidence(line))
    };
    let outlines = Vec::from_iter(readings.iter().flatten().map(outline));
    let meet =
        |one: &Area, other: &Area| one.contains(other.centre()) || other.contains(one.centre());
    let mut kept = Vec::<(&Area, Line)>::new();
    for (line, (area, own)) in readings.into_iter().flatten().zip(&outlines) {
        let is_beaten = *own < PLAUSIBLE
            && outlines.iter().any(|(other, rival)| {
                *rival > own + 15.0 && !is_alike(area.angle, other.angle) && meet(area, other)
            });
        let earlier =
            kept.iter().filter(|(other, _)| meet(area, other)).flat_map(|(_, it)| &it.words);
        let known = HashSet::<Vec<char>>::from_iter(earlier.map(|it| symbols(&it.text)));
        let is_new =
            |word: &tesseract::Word| word.letters() > 1 && !known.contains(&symbols(&word.text));
        // A form may have a box for each character.
        let is_spelled_out = line.words.iter().filter(|it| it.letters() == 1).count() >= 8;
        let is_repeated = !known.is_empty() && !is_spelled_out && !line.words.iter().any(is_new);
        // An address or a long number gets a low confidence even when it is read rightly.
        let is_long = |word: &tesseract::Word| {
            word.letters() >= 8 && word.text.contains(|it: char| it == '@' || it.is_numeric())
        };
        if !is_repeated && (line.words.iter().any(is_long) || (*own >= NOISE && !is_beaten)) {
            kept.push((area, line));
        }
    }
    kept.into_iter().map(|(_, line)| line).collect()
}
