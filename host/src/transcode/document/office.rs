//! Word, Excel and PowerPoint files, as Markdown.

use std::borrow::Cow;
use std::io::Cursor;

use bytes::Bytes;
use office_oxide::cfb::{BlipImage, CfbReader};
use office_oxide::doc::images::extract_images;
use office_oxide::options::{DamageKind, ParseOptions};
use office_oxide::{Document, DocumentFormat};

use super::archive::Archive;
use super::crop::Crop;
use super::illustrations::{ELSEWHERE, Illustrations};
use super::scans::Scans;
use super::wording::unreadable;
use super::{cells, equations, links};
use crate::transcode::error::Error;

/// A copy of the file without what the library would misread or pass over. None if it needs no change.
pub fn mended(
    archive: &mut Archive<'_>,
    illustrations: &mut Illustrations,
) -> Result<Option<Bytes>, Error> {
    let mut changed = Vec::new();
    for (index, name) in archive.names.clone().iter().enumerate() {
        // A sheet's background, its header and the pictures in its cells are in no drawing.
        let folders = ["xl/worksheets/_rels/", "xl/richData/_rels/", "xl/drawings/_rels/vml"];
        if folders.iter().any(|it| name.starts_with(it)) {
            illustrations.mark_all(&String::from_utf8_lossy(&archive.read_at(index)?));
        }
        let xml = if name.ends_with(".xml") { archive.read_at(index)? } else { continue };
        let Ok(xml) = str::from_utf8(&xml) else { continue };
        let new = if name.starts_with("xl/") {
            // A sheet's text has no place for a mark, but its pictures may be cropped or hidden.
            illustrations.marked(xml, name, archive);
            cells::all_in_runs(xml)
        } else {
            let linear = xml.contains(":oMath").then(|| equations::linearised(xml)).transpose()?;
            illustrations.marked(linear.as_deref().unwrap_or(xml), name, archive).or(linear)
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
    let markdown = if let Some(workbook) = document.as_xlsx() {
        let mut workbook = cells::as_shown(workbook).map_or(Cow::Borrowed(workbook), Cow::Owned);
        links::add(&mut workbook, file, &bounds)?;
        workbook.to_markdown()
    } else if let Some(mut workbook) = document.as_xls().and_then(|_| cells::old_as_shown(file)) {
        links::add_to_old(&mut workbook, file);
        workbook.to_markdown()
    } else {
        document.to_markdown()
    };
    bounds.check_size("its text", markdown.len())?;
    let mut text = match document.damage().into_iter().find(|damage| damage.is_loss()) {
        Some(cut) if cut.kind == DamageKind::Truncated => return Err(unreadable(cut)),
        Some(damage) => return Err(unreadable(format!("it is damaged: {damage}"))),
        None if format == DocumentFormat::Xlsx => cells::decoded(&unescaped(markdown.trim())),
        None => unescaped(markdown.trim()),
    };
    let pictures = old_pictures(&document, file);
    text.extend((!pictures.is_empty()).then(|| format!("\n\n{ELSEWHERE}")));
    for picture in pictures {
        text += &format!("\n\n{}", scans.embedded(picture.data.into(), Crop::default())?);
    }
    Ok(text.trim().into())
}

/// The formats from before 2007 keep them apart from the text.
fn old_pictures(document: &Document, file: &[u8]) -> Vec<BlipImage> {
    let listed = (document.as_doc().map(|it| it.images()))
        .or_else(|| document.as_ppt().map(|it| it.images()))
        .or_else(|| document.as_xls().map(|it| it.images()));
    // The library lists only those of Word's pictures that stand in a line.
    let floating = document.as_doc().and_then(|_| {
        Some(extract_images(
            &CfbReader::new(Cursor::new(file)).ok()?.open_stream("WordDocument").ok()?,
        ))
    });
    listed.unwrap_or_default().iter().cloned().chain(floating.unwrap_or_default()).collect()
}

/// An agent is to read `user_name` and `2 * 3`, and not how Markdown spells them. A `|` stays
/// escaped, since it would end a table's cell. The marks for bold and italic go, since they would
/// hide `**ann**@example.com` from a guard.
fn unescaped(markdown: &str) -> String {
    let (mut text, mut letters) =
        (String::with_capacity(markdown.len()), markdown.chars().peekable());
    // That of a link, where a star is no mark.
    let mut is_in_target = false;
    while let Some(letter) = letters.next() {
        let escaped = letters.next_if(|next| letter == '\\' && "\\`*[]<>~_".contains(*next));
        is_in_target = match letter {
            '(' => is_in_target || text.ends_with(']'),
            _ => is_in_target && letter != ')' && !letter.is_whitespace(),
        };
        text.extend(escaped.or(Some(letter).filter(|it| *it != '*' || is_in_target)));
    }
    text
}
