//! The unseen text on a page that has been drawn as a picture, so that its words can still be extracted.

use std::collections::HashMap;
use std::fmt::Write;

use encoding_rs::WINDOWS_1252;
use pdf_oxide::object::Object;

use super::reading::DESCENT;
use super::writer::{Writer, dictionary, name, stream};
use crate::transcode::words::Area;

/// Of every letter in Courier, as a share of the font's size.
const WIDTH: f32 = 0.6;

/// The size of an answer that is drawn here, in points.
const ANSWER_SIZE: f32 = 10.0;

/// The codes that a further font has for letters that Courier lacks.
const FIRST_CODE: usize = 33;
const CODES: usize = 94;

#[derive(Default)]
pub struct TextLayer {
    pub content: String,
    /// Each letter that Courier lacks, with its number among those.
    others: HashMap<char, usize>,
}

impl TextLayer {
    /// Stretches the text over its `area`, on a page of this `height`.
    pub fn add(&mut self, text: &str, area: &Area, height: f32, is_shown: bool) {
        let (room, letters) = (area.along.end - area.along.start, text.chars().count() as f32);
        // Readers take letters that are squeezed too much for one that is printed twice.
        let size = area.height().min(2.0 * room / (letters * WIDTH));
        let size = if is_shown { size.min(ANSWER_SIZE) } else { size };
        let stretch = (room / (letters * WIDTH * size)).min(if is_shown { 1.0 } else { 2.0 });
        if !(size.is_normal() && size > 0.0) {
            return;
        }
        let (x, y) = area.point(
            area.along.start,
            area.across.start + if is_shown { size } else { area.height() } * (1.0 - DESCENT),
        );
        let ((sine, cosine), y) = (area.angle.sin_cos(), height - y);
        let _ = write!(
            self.content,
            "BT {cosine:.4} {:.4} {sine:.4} {cosine:.4} {x:.2} {y:.2} Tm {:.2} Tz",
            -sine,
            stretch * 100.0
        );
        let codes = Vec::from_iter(text.chars().map(|letter| self.code(letter)));
        for run in codes.chunk_by(|one, next| one.0 == next.0) {
            let (font, hex) = (run[0].0, hex::encode(Vec::from_iter(run.iter().map(|it| it.1))));
            let mode = if is_shown && font == 0 { 0 } else { 3 };
            let _ = write!(self.content, " /F{font} {size:.2} Tf {mode} Tr <{hex}> Tj");
        }
        self.content += " ET\n";
    }

    /// The number of its font, and its code there.
    fn code(&mut self, letter: char) -> (usize, u8) {
        if let (code, _, false) = WINDOWS_1252.encode(letter.encode_utf8(&mut [0; 4])) {
            return (0, code[0]);
        }
        let next = self.others.len();
        let number = *self.others.entry(letter).or_insert(next);
        (1 + number / CODES, (FIRST_CODE + number % CODES) as u8)
    }

    pub fn fonts(&self, writer: &mut Writer) -> Object {
        let mut others =
            Vec::from_iter(self.others.iter().map(|(letter, number)| (*number, *letter)));
        others.sort_unstable();
        let meanings = others
            .chunks(CODES)
            .map(|it| Some(("ToUnicode", writer.add(stream([], meanings(it).as_bytes())))));
        let font = |meanings| {
            let entries = [
                ("Type", "Font"),
                ("Subtype", "Type1"),
                ("BaseFont", "Courier"),
                ("Encoding", "WinAnsiEncoding"),
            ];
            dictionary(
                entries
                    .map(|(key, value)| (key, name(value)))
                    .into_iter()
                    .chain::<Option<_>>(meanings),
            )
        };
        let fonts = [None].into_iter().chain(meanings).map(font).enumerate();
        Object::Dictionary(fonts.map(|(number, font)| (format!("F{number}"), font)).collect())
    }
}

/// The map that tells a reader which letters a font's codes stand for.
fn meanings(letters: &[(usize, char)]) -> String {
    let entry = |(number, letter): &(usize, char)| {
        let units = String::from_iter(
            letter.encode_utf16(&mut [0; 2]).iter().map(|it| format!("{it:04X}")),
        );
        format!("<{:02X}> <{units}>\n", FIRST_CODE + number % CODES)
    };
    format!(
        "/CIDInit /ProcSet findresource begin 12 dict begin begincmap /CMapName /Letters def /CMapType 2 def\n\
         1 begincodespacerange <00> <FF> endcodespacerange\n{} beginbfchar\n{}endbfchar\n\
         endcmap CMapName currentdict /CMap defineresource pop end end",
        letters.len(),
        String::from_iter(letters.iter().map(entry))
    )
}
