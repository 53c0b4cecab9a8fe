//! Word, Excel and PowerPoint files, as Markdown.

use std::fmt::Display;
use std::io::Cursor;

use bytes::Bytes;
use office_oxide::options::{DamageKind, ParseOptions};
use office_oxide::{Document, DocumentFormat};

use super::archive::Archive;
use super::scans::Scans;
use super::{cells, equations, illustrations};
use crate::transcode::error::Error;

/// A copy of the file without what the library would misread or pass over. None if it needs no change.
pub fn mended(archive: &mut Archive<'_>) -> Result<Option<Bytes>, Error> {
    let mut changed = Vec::new();
    for (index, name) in archive.names.clone().iter().enumerate() {
        let xml = if name.ends_with(".xml") { archive.read_at(index)? } else { continue };
        let Ok(xml) = str::from_utf8(&xml) else { continue };
        let new = if name.starts_with("xl/") {
            cells::all_in_runs(xml)
        } else {
            let linear = xml.contains(":oMath").then(|| equations::linearised(xml)).transpose()?;
            illustrations::marked(linear.as_deref().unwrap_or(xml), name, archive).or(linear)
        };
        changed.extend(new.map(|it| (index, it)));
    }
    (!changed.is_empty()).then(|| Ok(archive.copy_with(&changed)?.into())).transpose()
}

pub fn read(file: &Bytes, format: DocumentFormat, scans: &mut Scans<'_>) -> Result<String, Error> {
    let (mut options, bounds) = (ParseOptions::default(), scans.bounds);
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
    let mut text = match document.damage().into_iter().find(|damage| damage.is_loss()) {
        Some(cut) if cut.kind == DamageKind::Truncated => return Err(unreadable(cut)),
        Some(damage) => return Err(unreadable(format!("it is damaged: {damage}"))),
        None if format == DocumentFormat::Xlsx => cells::decoded(&unescaped(markdown.trim())),
        None => unescaped(markdown.trim()),
    };
    // The formats from before 2007 keep their pictures apart from the text.
    let pictures = (document.as_doc().map(|it| it.images()))
        .or_else(|| document.as_ppt().map(|it| it.images()))
        .or_else(|| document.as_xls().map(|it| it.images()));
    for picture in pictures.unwrap_or_default() {
        text.extend(scans.embedded(picture.data.clone().into())?.map(|it| format!("\n\n{it}")));
    }
    Ok(text.trim().into())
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
