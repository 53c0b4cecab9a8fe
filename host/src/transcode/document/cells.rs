//! The cells of an Excel workbook that the library does not show as Excel does.

use std::collections::HashMap;
use std::io::Cursor;

use calamine::Reader;
use office_oxide::cfb::CfbReader;
use office_oxide::xls::{self, XlsDocument};
use office_oxide::xlsx::numfmt::builtin_format_code;
use office_oxide::xlsx::{Cell, CellValue, XlsxDocument};

/// The kinds of record in an `.xls` file that say how cells are shown, and those around them.
const BEGIN: u16 = 0x809;
const FONT: u16 = 0x31;
const FORMAT: u16 = 0x41E;
const STYLE: u16 = 0xE0;
const END: u16 = 0xA;
pub const FORMULA: u16 = 0x6;

/// The result that a formula is saved with when it has none, or an empty text.
const NO_RESULT: [u8; 8] = [3, 0, 0, 0, 0, 0, 0xFF, 0xFF];

/// None if it has no such cell.
pub fn as_shown(workbook: &XlsxDocument) -> Option<XlsxDocument> {
    let cells =
        || workbook.worksheets.iter().flat_map(|sheet| &sheet.rows).flat_map(|row| &row.cells);
    let is_blank = |cell: &Cell| match &cell.value {
        CellValue::String(text) => text.is_empty(),
        other => matches!(other, CellValue::Empty),
    };
    // A program that does not calculate saves no formula's value. Where some have one, or all of them can
    // give an empty text, a blank is the value.
    let formulas = || cells().filter_map(|it| Some((it.formula()?, is_blank(it))));
    let is_calculated = formulas().any(|it| !it.1) || formulas().all(|it| it.0.contains("\"\""));
    let shown = |cell: &Cell| match &cell.value {
        CellValue::Number(number) => {
            formatted(*number, workbook.styles.as_ref()?.number_format_for(cell.style_index?)?)
        }
        CellValue::String(_) if is_calculated => None,
        _ if is_blank(cell) => Some(format!("={}", cell.formula()?.trim_start_matches('='))),
        _ => None,
    };
    let shown = |cell: &Cell| {
        let font =
            workbook.styles.as_ref().zip(cell.style_index).and_then(|it| it.0.font_for(it.1));
        match font.is_some_and(|it| it.strike) {
            true => struck(&shown(cell).unwrap_or_else(|| workbook.format_cell_value(cell))),
            false => shown(cell),
        }
    };
    cells().find_map(shown)?;
    let mut copy = workbook.clone();
    let rows = copy.worksheets.iter_mut().flat_map(|sheet| &mut sheet.rows);
    for cell in rows.flat_map(|row| &mut row.cells) {
        if let Some(text) = shown(cell) {
            cell.value = CellValue::String(text);
        }
    }
    Some(copy)
}

fn struck(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| format!("~~{text}~~"))
}

/// The library drops a plain text that stands before a cell's formatted runs, so it becomes one. None if there is none.
pub fn all_in_runs(xml: &str) -> Option<String> {
    memchr::memmem::find(xml.as_bytes(), b"</t><r>")?;
    let mend = |piece: &str| match piece.strip_suffix("</t><r>").and_then(|it| it.rsplit_once("<t"))
    {
        Some((before, plain)) => format!("{before}<r><t{plain}</t></r><r>"),
        None => piece.into(),
    };
    Some(xml.split_inclusive("</t><r>").map(mend).collect())
}

/// A workbook spells a control character as in `_x000D_`, and the start of such a text as `_x005F_`.
pub fn decoded(mut text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    while let Some((before, after)) = text.split_once("_x00") {
        plain.push_str(before);
        let code = after.get(..3).and_then(|it| u8::from_str_radix(it.strip_suffix('_')?, 16).ok());
        let letters = match code {
            Some(b'_') => Some("_"),
            Some(b'\r') if after[3..].starts_with("<br>") => Some(""),
            Some(b'\t' | b'\n' | b'\r') => Some(" "),
            _ => None,
        };
        plain.push_str(letters.unwrap_or("_x00"));
        text = letters.map_or(after, |_| &after[3..]);
    }
    plain + text
}

/// As [`as_shown`], for an `.xls` file, which is read again, since the library cannot copy it.
pub fn old_as_shown(file: &[u8]) -> Option<XlsDocument> {
    let stream = old_stream(file)?;
    let (styles, mut workbook) =
        (old_styles(&stream)?, XlsDocument::from_reader(Cursor::new(file)).ok()?);
    let mut formulas = records(&stream).filter(|it| it.0 == FORMULA).peekable();
    if formulas.peek().is_some() && formulas.all(|it| it.1.get(6..14) == Some(&NO_RESULT)) {
        add_old_formulas(file, &mut workbook);
    }
    for sheet in &mut workbook.sheets {
        let styled = sheet.xf.iter().enumerate().flat_map(|(row, styles)| {
            styles.iter().enumerate().map(move |(column, style)| (row, column, usize::from(*style)))
        });
        let shown = Vec::from_iter(styled.filter_map(|(row, column, style)| {
            let (format, is_struck) = styles.get(style)?;
            let mut text = match sheet.rows.get(row)?.get(column)? {
                xls::CellValue::Number(number) => formatted(*number, format),
                _ => None,
            };
            if *is_struck {
                text = struck(&text.or_else(|| Some(sheet.display_text(row, column)?.into()))?);
            }
            Some((row, column, text?))
        }));
        for (row, column, text) in shown {
            sheet.rows[row][column] = xls::CellValue::String(text);
        }
    }
    Some(workbook)
}

/// For a workbook that nothing has calculated. Only the other library can spell its formulas.
fn add_old_formulas(file: &[u8], workbook: &mut XlsDocument) -> Option<()> {
    let mut other = calamine::Xls::new(Cursor::new(file)).ok()?;
    for sheet in &mut workbook.sheets {
        let formulas = other.worksheet_formula(&sheet.name).ok()?;
        let (top, left) = formulas.start().unwrap_or_default();
        // Where all of them can give an empty text, a blank may be the value.
        if formulas.used_cells().all(|it| it.2.contains("\"\"")) {
            continue;
        }
        for (row, column, formula) in formulas.used_cells() {
            let (row, column) = (row + top as usize, column + left as usize);
            sheet.rows.resize(sheet.rows.len().max(row + 1), Vec::new());
            let cells = &mut sheet.rows[row];
            cells.resize(cells.len().max(column + 1), xls::CellValue::Empty);
            cells[column] = xls::CellValue::String(format!("={formula}"));
        }
    }
    Some(())
}

fn number(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

pub fn old_stream(file: &[u8]) -> Option<Vec<u8>> {
    let mut streams = CfbReader::new(Cursor::new(file)).ok()?;
    streams.open_stream("Workbook").or_else(|_| streams.open_stream("Book")).ok()
}

/// Each one's kind and content.
pub fn records(mut rest: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let (kind, record);
        (kind, (record, rest)) =
            (number(rest, 0)?, rest.get(4..)?.split_at_checked(number(rest, 2)?.into())?);
        Some((kind, record))
    })
}

/// Each style's number format, and whether it strikes out. Only a format's ASCII is right, which is all that
/// matters here.
fn old_styles(stream: &[u8]) -> Option<Vec<(String, bool)>> {
    let mut strikes = Vec::new();
    let (mut text_start, mut own, mut ids) = (5, HashMap::new(), Vec::new());
    for (kind, record) in records(stream).take_while(|it| it.0 != END) {
        match kind {
            // Before Excel 97, a string has a shorter header.
            BEGIN if number(record, 0)? < 0x600 => text_start = 3,
            FORMAT => {
                let letters = record.get(text_start..)?.iter().filter(|it| **it != 0);
                own.insert(
                    number(record, 0)?,
                    String::from_iter(letters.map(|it| char::from(*it))),
                );
            }
            FONT => strikes.push(number(record, 2)? & 8 != 0),
            STYLE => ids.push((number(record, 2)?, number(record, 0)?)),
            _ => {}
        }
    }
    let format = |id: &u16| own.get(id).map(String::as_str).or(builtin_format_code((*id).into()));
    // No font has the number 4.
    let is_struck = |font: u16| strikes.get(usize::from(font - u16::from(font > 4))) == Some(&true);
    Some(
        ids.iter()
            .map(|(id, font)| (format(id).unwrap_or_default().into(), is_struck(*font)))
            .collect(),
    )
}

/// The library takes `General` for a literal if anything stands beside it, as in `General" kg"`.
fn general(number: f64, format: &str) -> Option<String> {
    let at = format.to_ascii_lowercase().find("general").filter(|_| format.len() > 7)?;
    format[..at].matches('"').count().is_multiple_of(2).then_some(())?;
    // Excel keeps 15 digits.
    let number: f64 = format!("{number:.14e}").parse().ok()?;
    // Of several sections, any may be the one that applies, and the bare number is never wrong.
    let literal = |text: &str| {
        let (mut is_quoted, mut is_escaped) = (false, false);
        let is_shown = |letter: &char| {
            let was_escaped = std::mem::replace(&mut is_escaped, false);
            is_quoted ^= *letter == '"' && !was_escaped;
            is_escaped = *letter == '\\' && !is_quoted && !was_escaped;
            !format.contains(';') && (was_escaped || (is_quoted && *letter != '"'))
        };
        String::from_iter(text.chars().filter(is_shown))
    };
    Some(format!("{}{number}{}", literal(&format[..at]), literal(&format[at + 7..])))
}

fn formatted(number: f64, format: &str) -> Option<String> {
    if let Some(text) = general(number, format) {
        return Some(text);
    }
    let format = format.split(';').next().filter(|_| number >= 0.0)?.replace(['\\', '"'], "");
    // A postcode, or a number such as 000-00-0000.
    let places = format.matches('0').count();
    if places > 1 && format.chars().all(|it| "0-() ".contains(it)) {
        let digits = format!("{number:0places$.0}");
        let (extra, digits) = digits.split_at(digits.len() - places);
        let mut digits = digits.chars();
        let filled =
            format.chars().filter_map(|it| if it == '0' { digits.next() } else { Some(it) });
        return Some(extra.chars().chain(filled).collect());
    }
    // A time of day, or a duration. With a date before it, the library is right.
    let format = format.to_lowercase();
    let is_duration = ["[h", "[mm", "[m]", "[s"].iter().any(|unit| format.contains(unit));
    let is_time = (format.contains(":m") || format.contains(":s")) && number < 1.0;
    (is_time || is_duration).then(|| {
        let seconds = (number * 86_400.0).round() as u64;
        format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
    })
}
