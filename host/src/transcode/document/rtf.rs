//! The text of an RTF file, with its tables, its pictures and what is struck out.

use std::collections::HashMap;

use encoding_rs::{Encoding, WINDOWS_1252};

use super::illustrations::within_line;
use super::scans::Scans;
use super::symbols::symbol;
use super::wording::{is_worth_giving, unreadable};
use crate::transcode::error::Error;

/// Groups that hold no text of the document, though they are not marked as safe to skip.
const NOT_TEXT: [&str; 9] =
    ["fonttbl", "colortbl", "stylesheet", "info", "listtable", "revtbl", "nonshppict", "xe", "tc"];

/// Groups that are marked so, and hold some.
const TEXT: [&str; 6] = ["shppict", "shpinst", "footnote", "annotation", "ud", "nesttableprops"];

const SYMBOLS: [(&str, &str); 24] = [
    ("par", "\n"),
    ("line", "\n"),
    ("page", "\n"),
    ("sect", "\n"),
    ("row", "\n"),
    ("nestrow", "\n"),
    ("\n", "\n"),
    ("\r", "\n"),
    ("cell", " | "),
    ("nestcell", " | "),
    ("tab", "\t"),
    ("~", " "),
    ("_", "-"),
    ("emspace", " "),
    ("enspace", " "),
    ("emdash", "—"),
    ("endash", "–"),
    ("bullet", "•"),
    ("lquote", "‘"),
    ("rquote", "’"),
    ("ldblquote", "“"),
    ("rdblquote", "”"),
    ("footnote", " (Footnote: "),
    ("annotation", " (Comment: "),
];

/// A picture's width and height, and what is cut off at its left, top, right and bottom.
const MEASURES: [&str; 6] =
    ["picwgoal", "pichgoal", "piccropl", "piccropt", "piccropr", "piccropb"];

/// What a group inherits from the one around it.
#[derive(Clone, Copy, Default)]
struct Group {
    is_skipped: bool,
    is_hidden: bool,
    is_deleted: bool,
    is_in_table: bool,
    is_picture: bool,
    /// Where in the text the instruction of its field starts.
    instruction: Option<usize>,
    /// Whether its text is the name of a font of symbols.
    names_symbols: bool,
    is_struck: bool,
    /// What goes around raised or lowered text.
    script: [&'static str; 2],
    font: Option<i32>,
    /// How many characters after `\u` stand in for it.
    stand_ins: i32,
}

#[derive(Default)]
struct Reader {
    text: Vec<u16>,
    /// Text in the present font's encoding, or the digits of a picture.
    bytes: Vec<u8>,
    group: Group,
    /// The groups around it, each with what is written where the one within it ends.
    outer: Vec<(Group, &'static str)>,
    /// The marks that are open in the text.
    marks: (bool, [&'static str; 2]),
    /// By font, and for the document.
    encodings: HashMap<Option<i32>, &'static Encoding>,
    /// Their names.
    symbol_fonts: HashMap<Option<i32>, String>,
    usual_font: Option<i32>,
    to_skip: i32,
    /// The present picture's [`MEASURES`].
    measures: [u64; 6],
    /// The link that is open: the depth of its field, where its text starts, and its target.
    link: Option<(usize, usize, String)>,
}

pub fn read(mut rest: &[u8], scans: &mut Scans<'_>) -> Result<String, Error> {
    let mut reader =
        Reader { group: Group { stand_ins: 1, ..Group::default() }, ..Reader::default() };
    let mut is_optional = false;
    while let Some((&byte, after)) = rest.split_first() {
        rest = after;
        match (byte, rest) {
            (b'{', _) => reader.open(),
            (b'}', _) => {
                reader.close(scans)?;
                if reader.outer.is_empty() {
                    reader.write("\n");
                    return Ok(String::from_utf16_lossy(&reader.text).trim().into());
                }
            }
            (b'\r' | b'\n' | 0, _) => {}
            (b'\\', [b'\'', high, low, after @ ..]) => {
                hex::decode([*high, *low]).iter().flatten().for_each(|it| reader.push(*it));
                rest = after;
            }
            (b'\\', [escaped @ (b'\\' | b'{' | b'}'), after @ ..]) => {
                reader.push(*escaped);
                rest = after;
            }
            (b'\\', _) => {
                let (word, number) = control_word(&mut rest);
                if word == "bin" {
                    let data;
                    (data, rest) =
                        rest.split_at_checked(number.unwrap_or(0) as usize).unwrap_or_default();
                    hex::encode(data).bytes().for_each(|it| reader.push(it));
                }
                reader.obey(word, number, std::mem::replace(&mut is_optional, word == "*"));
            }
            _ => reader.push(byte),
        }
    }
    Err(unreadable("it is truncated"))
}

/// Takes what follows a backslash: a word and its number, or one symbol.
fn control_word<'a>(rest: &mut &'a [u8]) -> (&'a str, Option<i32>) {
    let letters = rest.iter().take_while(|it| it.is_ascii_alphabetic()).count();
    let (word, after) = rest.split_at(letters.max(1).min(rest.len()));
    let is_number = |(at, it): &(usize, &u8)| {
        letters > 0 && (it.is_ascii_digit() || (*at == 0 && **it == b'-'))
    };
    let (number, after) = after.split_at(after.iter().enumerate().take_while(is_number).count());
    *rest = after.strip_prefix(b" ").filter(|_| letters > 0).unwrap_or(after);
    (
        str::from_utf8(word).unwrap_or_default(),
        str::from_utf8(number).ok().and_then(|it| it.parse().ok()),
    )
}

impl Reader {
    fn open(&mut self) {
        self.flush();
        self.outer.push((self.group, ""));
    }

    fn close(&mut self, scans: &mut Scans<'_>) -> Result<(), Error> {
        self.flush();
        let (outer, ending) = self.outer.pop().unwrap_or_default();
        if self.group.is_picture && !outer.is_picture && !self.group.is_skipped {
            let file = hex::decode(std::mem::take(&mut self.bytes)).unwrap_or_default();
            let [width, height, edges @ ..] = self.measures;
            let share = |at: usize| (edges[at] * 100_000).checked_div([width, height][at % 2]);
            let crop = std::array::from_fn(|at| share(at).unwrap_or(0).min(100_000) as u32);
            if !self.group.is_deleted {
                let said = scans.embedded(file.into(), crop)?;
                // A shape's picture is among its hidden settings.
                self.group.is_hidden = false;
                self.write(&if outer.is_in_table {
                    within_line(&said, true)
                } else {
                    format!("\n{said}\n")
                });
            }
        }
        self.write(ending);
        if let Some((_, start, target)) = self.link.take_if(|it| it.0 > self.outer.len())
            && is_worth_giving(
                &target,
                &String::from_utf16_lossy(self.text.get(start..).unwrap_or_default()),
            )
        {
            self.write(&format!(" ({target})"));
        }
        let instruction = self.group.instruction.filter(|_| outer.instruction.is_none());
        (self.group, self.to_skip) = (outer, 0);
        instruction.into_iter().for_each(|start| self.follow_instruction(start));
        Ok(())
    }

    /// Takes a field's instruction out of the text, once its group has ended.
    fn follow_instruction(&mut self, start: usize) {
        let instruction = String::from_utf16_lossy(&self.text.split_off(start));
        if let Some(symbol) = inserted_symbol(&instruction) {
            self.write(&symbol);
        } else if let Some((_, after)) = instruction.split_once("HYPERLINK") {
            self.link = Some((self.outer.len(), self.text.len(), link_target(after)));
        }
    }

    fn push(&mut self, byte: u8) {
        match self.to_skip {
            1.. => self.to_skip -= 1,
            _ if self.group.names_symbols => {
                self.group.names_symbols = byte != b';';
                self.symbol_fonts.entry(self.group.font).or_default().push(byte.into());
            }
            _ if self.group.is_skipped || (self.group.is_picture && byte == b' ') => {}
            _ => self.bytes.push(byte),
        }
    }

    /// An `is_optional` word starts a group that may be skipped by a reader who does not know it.
    fn obey(&mut self, word: &str, number: Option<i32>, is_optional: bool) {
        self.flush();
        let (group, is_on) = (&mut self.group, number != Some(0));
        match word {
            "mmath" => {
                self.write("(an equation that was not read)");
                self.group.is_skipped = true;
            }
            "fldinst" => group.instruction = group.instruction.or(Some(self.text.len())),
            _ if NOT_TEXT.contains(&word) || (is_optional && !TEXT.contains(&word)) => {
                group.is_skipped = true
            }
            // One of a shape's settings may be its picture.
            "sp" => group.is_hidden = true,
            "shprslt" | "nonesttables" => group.is_skipped = true,
            "pict" => (group.is_picture, self.measures) = (true, Default::default()),
            _ if let Some(at) = MEASURES.iter().position(|it| *it == word) => {
                self.measures[at] = number.unwrap_or(0).max(0) as u64
            }
            "f" => group.font = number,
            "deff" => self.usual_font = number,
            "ansicpg" => self.encodings.extend(of_code_page(number).map(|it| (None, it))),
            "fcharset" if number == Some(2) => {
                group.names_symbols = true;
                self.symbol_fonts.insert(group.font, String::new());
            }
            "fcharset" => self.encodings.extend(of_charset(number).map(|it| (group.font, it))),
            "uc" => group.stand_ins = number.unwrap_or(1),
            "u" => {
                self.to_skip = group.stand_ins;
                match number.map(|it| (it as u16).to_be_bytes()) {
                    // Where Windows puts the letters of a font of symbols.
                    Some([0xF0, code]) if !group.is_skipped => self.bytes.push(code),
                    unit => self.write_units(unit.map(u16::from_be_bytes)),
                }
            }
            "v" => group.is_hidden = is_on,
            "deleted" => group.is_deleted = is_on,
            "intbl" | "pard" => group.is_in_table = word == "intbl",
            "strike" | "striked" => group.is_struck = is_on,
            "super" if is_on => group.script = ["<sup>", "</sup>"],
            "sub" if is_on => group.script = ["<sub>", "</sub>"],
            "super" | "sub" | "nosupersub" => group.script = Default::default(),
            "plain" => {
                (group.is_hidden, group.is_deleted, group.is_struck, group.script, group.font) =
                    Default::default();
            }
            _ => {}
        }
        if let Some((_, symbol)) = SYMBOLS.iter().find(|it| it.0 == word) {
            self.write(symbol);
            if let Some((_, ending)) = self.outer.last_mut().filter(|_| symbol.contains('(')) {
                *ending = ")";
            }
        }
    }

    fn flush(&mut self) {
        if !self.bytes.is_empty() && !self.group.is_picture {
            let fonts = [self.group.font.or(self.usual_font), None];
            let encoding =
                fonts.iter().find_map(|it| self.encodings.get(it)).unwrap_or(&WINDOWS_1252);
            let bytes = std::mem::take(&mut self.bytes);
            let text =
                match self.symbol_fonts.get(&fonts[0]).filter(|_| self.group.instruction.is_none())
                {
                    Some(font) => bytes.iter().map(|it| symbol(font, *it)).collect(),
                    None => encoding.decode_without_bom_handling(&bytes).0.into_owned(),
                };
            self.write(&text);
        }
    }

    fn write(&mut self, text: &str) {
        if text.contains('\n') && !self.group.is_skipped {
            self.mark(Default::default());
            self.text.extend(text.encode_utf16());
        } else if !text.is_empty() {
            self.write_units(text.encode_utf16());
        }
    }

    fn write_units(&mut self, units: impl IntoIterator<Item = u16>) {
        if !self.group.is_skipped && !self.group.is_hidden && !self.group.is_deleted {
            self.mark((self.group.is_struck, self.group.script));
            self.text.extend(units);
        }
    }

    fn mark(&mut self, marks: (bool, [&'static str; 2])) {
        if self.group.instruction.is_some() {
            return;
        }
        let (old, strike) =
            (std::mem::replace(&mut self.marks, marks), |is_on| if is_on { "~~" } else { "" });
        if old != marks {
            self.text
                .extend([old.1[1], strike(old.0 != marks.0), marks.1[0]].concat().encode_utf16());
        }
    }
}

/// Word writes an inserted symbol as a field with no result, whose `instruction` is as in `SYMBOL 109 \f "Symbol"`.
fn inserted_symbol(instruction: &str) -> Option<String> {
    let (code, font) = instruction.split_once("SYMBOL ")?.1.split_once(' ')?;
    Some(symbol(font, code.parse().ok()?))
}

fn of_charset(charset: Option<i32>) -> Option<&'static Encoding> {
    let pages = [
        (0, 1252),
        (77, 10000),
        (128, 932),
        (129, 949),
        (134, 936),
        (136, 950),
        (161, 1253),
        (162, 1254),
        (163, 1258),
        (177, 1255),
        (178, 1256),
        (186, 1257),
        (204, 1251),
        (222, 874),
        (238, 1250),
    ];
    of_code_page(pages.into_iter().find(|it| Some(it.0) == charset).map(|it| it.1))
}

/// By Windows' number for it.
pub fn of_code_page(page: Option<i32>) -> Option<&'static Encoding> {
    codepage::to_encoding(page?.try_into().ok()?)
}

/// From the `arguments` of a `HYPERLINK` field. The switch `\l` names a place, and two others take a value too.
fn link_target(arguments: &str) -> String {
    let pieces = arguments.split('"').enumerate();
    let mut words = pieces.flat_map(|(at, it)| match at % 2 {
        0 => it.split_whitespace().collect(),
        _ => vec![it],
    });
    let (mut address, mut place) = ("", None);
    while let Some(word) = words.next() {
        match word.as_bytes() {
            br"\l" => place = words.next(),
            br"\o" | br"\t" | br"\*" => _ = words.next(),
            [b'\\', _] => {}
            _ => address = word,
        }
    }
    place.map_or_else(|| address.into(), |it| format!("{address}#{it}"))
}
