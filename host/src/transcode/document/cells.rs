//! The cells of an Excel workbook that the library does not show as Excel does.

use office_oxide::xlsx::{Cell, CellValue, XlsxDocument};

/// None if it has no such cell.
pub fn as_shown(workbook: &XlsxDocument) -> Option<XlsxDocument> {
    let rows = workbook.worksheets.iter().flat_map(|sheet| &sheet.rows);
    rows.flat_map(|row| &row.cells).find_map(|cell| shown(cell, workbook))?;
    let mut copy = workbook.clone();
    let rows = copy.worksheets.iter_mut().flat_map(|sheet| &mut sheet.rows);
    for cell in rows.flat_map(|row| &mut row.cells) {
        if let Some(text) = shown(cell, workbook) {
            cell.value = CellValue::String(text);
        }
    }
    Some(copy)
}

fn shown(cell: &Cell, workbook: &XlsxDocument) -> Option<String> {
    let number = match &cell.value {
        CellValue::Number(number) if *number >= 0.0 => *number,
        _ => return None,
    };
    let format = workbook.styles.as_ref()?.number_format_for(cell.style_index?)?;
    if format.len() > 1 && format.bytes().all(|it| it == b'0') {
        return Some(format!("{number:0width$.0}", width = format.len()));
    }
    // A time of day, or a duration. With a date before it, the library is right.
    let is_duration = ["[h", "[mm", "[m]"].iter().any(|unit| format.to_lowercase().contains(unit));
    (format.contains(':') && (number < 1.0 || is_duration)).then(|| {
        let seconds = (number * 86_400.0).round() as u64;
        format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
    })
}
