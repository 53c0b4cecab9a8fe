//! Word, Excel and PowerPoint files, as Markdown.

use std::fmt::Display;
use std::io::Cursor;

use bytes::Bytes;
use office_oxide::options::{DamageKind, ParseOptions};
use office_oxide::{Document, DocumentFormat};

use super::cells;
use crate::transcode::bounds::Bounds;
use crate::transcode::error::Error;

pub fn read(file: &Bytes, format: DocumentFormat, bounds: &Bounds) -> Result<String, Error> {
    let mut options = ParseOptions::default();
    (options.limits.package_bytes, options.limits.part_bytes) = (bounds.unpacked, bounds.unpacked);
    // One more than may be forwarded, so that the limit which the caller is told of is the proxy's.
    options.limits.text_chars = bounds.body as usize + 1;
    let document = Document::from_reader_with(Cursor::new(file.clone()), format, &options);
    let document = document.map_err(unreadable)?;
    let workbook = document.as_xlsx().and_then(cells::as_shown);
    let old_workbook = || document.as_xls().and_then(|_| cells::old_as_shown(file));
    let markdown =
        workbook.map(|it| it.to_markdown()).or_else(|| Some(old_workbook()?.to_markdown()));
    let markdown = markdown.unwrap_or_else(|| document.to_markdown());
    bounds.check_size("its text", markdown.len())?;
    match document.damage().into_iter().find(|damage| damage.is_loss()) {
        Some(cut) if cut.kind == DamageKind::Truncated => Err(unreadable(cut)),
        Some(damage) => Err(unreadable(format!("it is damaged: {damage}"))),
        None if format == DocumentFormat::Xlsx => Ok(cells::decoded(&unescaped(markdown.trim()))),
        None => Ok(unescaped(markdown.trim())),
    }
}

/// An agent is to read `user_name` and `2 * 3`, and not how Markdown spells them. A `|` stays
/// escaped, since it would end a table's cell. The marks for bold and italic go, since they would
/// hide `**ann**@example.com` from a guard.
fn unescaped(markdown: &str) -> String {
    let (mut text, mut letters) =
        (String::with_capacity(markdown.len()), markdown.chars().peekable());
    while let Some(letter) = letters.next() {
        let escaped = letters.next_if(|next| letter == '\\' && "\\`*[]<>~_".contains(*next));
        text.extend(escaped.or(Some(letter).filter(|it| *it != '*')));
    }
    text
}

pub fn unreadable(cause: impl Display) -> Error {
    Error::Unreadable(format!("cannot read the document: {cause}"))
}
