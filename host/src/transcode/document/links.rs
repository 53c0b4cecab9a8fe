//! Writes the target of each link in an Excel workbook after the text of the link's first cell.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Cursor;

use calamine::{Reader, Xlsx};
use encoding_rs::UTF_16LE;
use office_oxide::xls::hyperlink::parse_hlink;
use office_oxide::xls::{self, XlsDocument};
use office_oxide::xlsx::{Cell, CellRef, CellValue, HyperlinkTarget, Worksheet, XlsxDocument};

use super::cells::{old_stream, records};
use super::wording::is_worth_giving;
use crate::transcode::bounds::Bounds;
use crate::transcode::error::Error;

/// The kind of a link's record in an `.xls` file, and the class that stands before a URL's length there.
const LINK: u16 = 0x1B8;
const URL: &[u8] = b"\xE0\xC9\xEA\x79\xF9\xBA\xCE\x11\x8C\x82\x00\xAA\x00\x4B\xA9\x0B";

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
            let address = addresses.get(&place).copied().or_else(|| in_formula(cell))?;
            let fragment = fragments.get(&place).and_then(Option::as_deref);
            Some((place, linked(&workbook.format_cell_value(cell), address, fragment)?))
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

/// None if the formula calculates the address.
fn in_formula(cell: &Cell) -> Option<&str> {
    let (address, rest) = cell.formula()?.strip_prefix("HYPERLINK(\"")?.split_once('"')?;
    rest.starts_with(',').then_some(address)
}

/// As [`add`], for an `.xls` file.
pub fn add_to_old(workbook: &mut XlsDocument, file: &[u8]) {
    let has_links = workbook.sheets.iter().any(|it| !it.hyperlinks.is_empty());
    let Some(stream) = has_links.then(|| old_stream(file)).flatten() else { return };
    let mut records = records(&stream).filter(|it| it.0 == LINK).map(|it| it.1);
    for sheet in &mut workbook.sheets {
        let target_of = |link: &xls::XlsHyperlink| {
            // Of a link with a fragment, the library gives only that.
            let record = records.find(|it| parse_hlink(it).as_ref() == Some(link))?;
            let text = record.get(memchr::memmem::find(record, URL)? + URL.len() + 4..)?;
            let (text, _) = UTF_16LE.decode_without_bom_handling(text);
            let address = text.split('\0').next()?.to_owned();
            let fragment = Some(&*link.target).filter(|it| *it != address);
            let (row, column) = (link.row_first.into(), link.col_first.into());
            Some(((row, column), (address, fragment.map(String::from))))
        };
        let links = HashMap::<_, _>::from_iter(sheet.hyperlinks.iter().filter_map(target_of));
        for ((row, column), (address, fragment)) in links {
            let text = sheet.display_text(row, column);
            if let Some(text) = text.and_then(|it| linked(&it, &address, fragment.as_deref())) {
                sheet.rows[row][column] = xls::CellValue::String(text);
            }
        }
    }
}

/// None if the text says as much.
fn linked(text: &str, address: &str, fragment: Option<&str>) -> Option<String> {
    let target = fragment.map_or_else(|| address.into(), |it| format!("{address}#{it}"));
    is_worth_giving(&target, text).then(|| format!("{text} ({target})"))
}
