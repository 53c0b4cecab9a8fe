//! Writes the target of each link in an Excel workbook after the text of the link's first cell.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Cursor;

use calamine::{Reader, Xls, Xlsx};
use encoding_rs::UTF_16LE;
use office_oxide::xls::hyperlink::parse_hlink;
use office_oxide::xls::{self, XlsDocument};
use office_oxide::xlsx::{Cell, CellRef, CellValue, HyperlinkTarget, Worksheet, XlsxDocument};

use super::cells::{FORMULA, old_stream, records};
use super::wording::{is_worth_giving, link_in};
use crate::transcode::bounds::Bounds;
use crate::transcode::error::Error;

/// The kind of a link's record in an `.xls` file, and the class that stands before a URL's length there.
const LINK: u16 = 0x1B8;
const URL: &[u8] = b"\xE0\xC9\xEA\x79\xF9\xBA\xCE\x11\x8C\x82\x00\xAA\x00\x4B\xA9\x0B";

/// Where that record has its flags, and two of them.
const FLAGS: usize = 28;
const HAS_ADDRESS: u8 = 1;
const HAS_FRAGMENT: u8 = 8;

/// How a formula's record ends a call of `HYPERLINK` with two arguments.
const CALL: &[u8] = b"\x02\x67\x01";

pub fn add(
    workbook: &mut Cow<'_, XlsxDocument>,
    file: &[u8],
    bounds: &Bounds,
) -> Result<(), Error> {
    // Many links may share one long address.
    let bytes = workbook.worksheets.iter().flat_map(addresses).map(|it| it.1.len()).sum();
    bounds.check_size("its text", bytes)?;
    // Only the other library gives the fragments, which Excel keeps apart.
    let mut other = (bytes > 0).then(|| Xlsx::new(Cursor::new(file)).ok()).flatten();
    for index in 0..workbook.worksheets.len() {
        let sheet = &workbook.worksheets[index];
        let addresses = HashMap::<_, _>::from_iter(addresses(sheet));
        let other = other.as_mut().filter(|_| !addresses.is_empty());
        let links = other.and_then(|it| it.hyperlinks_by_sheet_name(&sheet.name).ok());
        let fragments = links.into_iter().flatten().map(|it| (it.range.start, it.location));
        let fragments = HashMap::<_, _>::from_iter(fragments);
        let text_of = |cell: &Cell| {
            let place = (cell.reference.row, cell.reference.col);
            let address = addresses
                .get(&place)
                .map(|it| it.to_string())
                .or_else(|| link_in(cell.formula()?))?;
            let fragment = fragments.get(&place).and_then(Option::as_deref);
            Some((place, linked(&workbook.format_cell_value(cell), &address, fragment)?))
        };
        let cells = sheet.rows.iter().flat_map(|row| &row.cells);
        let mut texts = HashMap::<_, _>::from_iter(cells.filter_map(text_of));
        if texts.is_empty() {
            continue;
        }
        let rows = &mut workbook.to_mut().worksheets[index].rows;
        for cell in rows.iter_mut().flat_map(|row| &mut row.cells) {
            if let Some(text) = texts.remove(&(cell.reference.row, cell.reference.col)) {
                cell.value = CellValue::String(text);
            }
        }
    }
    Ok(())
}

/// Those outside the workbook, each with its row and column.
fn addresses(sheet: &Worksheet) -> impl Iterator<Item = ((u32, u32), &str)> {
    sheet.hyperlinks.iter().filter_map(|link| {
        let HyperlinkTarget::External(address) = &link.target else { return None };
        let first = CellRef::parse(link.cell_ref.split(':').next()?)?;
        Some(((first.row, first.col), &**address))
    })
}

/// As [`add`], for an `.xls` file.
pub fn add_to_old(workbook: &mut XlsDocument, file: &[u8]) {
    let Some(stream) = old_stream(file) else { return };
    // Only the other library can spell a formula.
    let has_calls = records(&stream).any(|it| it.0 == FORMULA && it.1.ends_with(CALL));
    let mut other = has_calls.then(|| Xls::new(Cursor::new(file)).ok()).flatten();
    let mut records = records(&stream).filter(|it| it.0 == LINK).map(|it| it.1);
    for sheet in &mut workbook.sheets {
        let target_of = |link: &xls::XlsHyperlink| {
            let record = records.find(|it| parse_hlink(it).as_ref() == Some(link))?;
            let place = (link.row_first.into(), link.col_first.into());
            Some((place, old_target(record, &link.target)?))
        };
        let mut links = HashMap::<_, _>::from_iter(sheet.hyperlinks.iter().filter_map(target_of));
        if let Some(formulas) = other.as_mut().and_then(|it| it.worksheet_formula(&sheet.name).ok())
        {
            let (top, left) = formulas.start().unwrap_or_default();
            links.extend(formulas.used_cells().filter_map(|(row, column, formula)| {
                Some(((row + top as usize, column + left as usize), link_in(formula)?))
            }));
        }
        for ((row, column), target) in links {
            let text = sheet.display_text(row, column);
            if let Some(text) = text.and_then(|it| linked(&it, &target, None)) {
                sheet.rows[row][column] = xls::CellValue::String(text);
            }
        }
    }
}

/// None if the link's `record` points into the workbook. If it has a fragment, the library has `given` only that.
fn old_target(record: &[u8], given: &str) -> Option<String> {
    match record.get(FLAGS)? & (HAS_ADDRESS | HAS_FRAGMENT) {
        HAS_ADDRESS => Some(given.into()),
        _ => {
            let text = record.get(memchr::memmem::find(record, URL)? + URL.len() + 4..)?;
            let (text, _) = UTF_16LE.decode_without_bom_handling(text);
            Some(format!("{}#{given}", text.split('\0').next()?))
        }
    }
}

/// None if the text says as much.
fn linked(text: &str, address: &str, fragment: Option<&str>) -> Option<String> {
    let target = fragment.map_or_else(|| address.into(), |it| format!("{address}#{it}"));
    is_worth_giving(&target, text).then(|| format!("{text} ({target})"))
}
