//! Picks a document's reader by its content, since files are often saved under another format's name.

use office_oxide::DocumentFormat;

use super::archive::Archive;
use super::crop::Crop;
use super::illustrations::Illustrations;
use super::mail::MAX_DEPTH;
use super::scans::Scans;
use super::wording::unreadable;
use super::{mail, office, opendocument, outlook, pdf, rtf};
use crate::a2a::media::{self, Modality};
use crate::transcode::error::Error;
use crate::transcode::file::File;
use crate::transcode::media_types::{self, MAIL, OTHER_DOCUMENTS, OUTLOOK, PDF};
use crate::transcode::text;

/// How Office saved files before 2007, and how it still saves one with a password.
const COMPOUND_FILE: &[u8] = b"\xD0\xCF\x11\xE0";

pub fn read(file: &File, scans: &mut Scans<'_>, depth: usize) -> Result<String, Error> {
    let (content, media_type) = (&file.content, file.media_type.as_str());
    if depth > MAX_DEPTH {
        return Err(Error::OverLimit(format!("it lies more than {MAX_DEPTH} messages deep")));
    }
    match media_type {
        MAIL | OUTLOOK if content.starts_with(COMPOUND_FILE) => {
            outlook::read(content, read, scans, depth)
        }
        MAIL | OUTLOOK => mail::read(content, &mut |attached| read(attached, scans, depth + 1)),
        _ if media_type == PDF || media::signature(content) == Some(PDF) => {
            pdf::read(content, scans)
        }
        _ if Modality::of_file(media_type) == Modality::Image => {
            let text = scans.picture(content, Crop::default())?;
            Ok(text.unwrap_or_else(|| "(The image contains no readable text.)".into()))
        }
        _ if text::is_rtf(file) => Ok(or_no_text(rtf::read(content, scans)?)),
        _ if media_types::is_text(media_type) => text::read(file),
        _ if !OTHER_DOCUMENTS.contains(&media_type) => {
            Err(Error::Unreadable("files of its type are not turned into text".into()))
        }
        _ if content.starts_with(b"PK") => packaged(file, scans),
        _ if content.starts_with(COMPOUND_FILE) => office::read(content, compound(file)?, scans),
        // Windows gives Excel's type to a CSV file, and web applications save HTML under these two.
        "application/vnd.ms-excel" | "application/msword" => text::read(file),
        _ => Err(unreadable("it is damaged, or not what its media type says")),
    }
}

fn packaged(file: &File, scans: &mut Scans<'_>) -> Result<String, Error> {
    let mut archive = Archive::open(&file.content, &scans.bounds)?;
    let folders = [
        ("word/", DocumentFormat::Docx),
        ("xl/", DocumentFormat::Xlsx),
        ("ppt/", DocumentFormat::Pptx),
    ];
    let holds = |start: &str| archive.names.iter().any(|name| name.starts_with(start));
    // The folders' names are only a custom.
    let stated = folders
        .iter()
        .find(|(_, it)| it.mime_type() == file.media_type && holds("[Content_Types].xml"));
    let mut illustrations = Illustrations::default();
    let text = match folders.iter().find(|(folder, _)| holds(folder)).or(stated) {
        Some(&(_, format)) => {
            let copy = office::mended(&mut archive, &mut illustrations)?;
            office::read(copy.as_ref().unwrap_or(&file.content), format, scans)?
        }
        None if holds("content.xml") => {
            opendocument::read(&mut archive, &scans.bounds, &mut illustrations)?
        }
        None => return Err(unreadable("it is an archive that holds no document")),
    };
    Ok(or_no_text(illustrations.filled_in(&text, &mut archive, scans)?))
}

fn or_no_text(text: String) -> String {
    if text.trim().is_empty() {
        "(The document contains no text.)".into()
    } else {
        text.trim().into()
    }
}

/// By the name of its main stream, which its directory holds in UTF-16.
fn compound(file: &File) -> Result<DocumentFormat, Error> {
    let position = |name: &str| {
        let name = Vec::from_iter(name.encode_utf16().chain([0]).flat_map(u16::to_le_bytes));
        memchr::memmem::find_iter(&file.content, &name).find(|at| at % 128 == 0)
    };
    if position("EncryptedPackage").is_some() {
        return Err(unreadable("it needs a password"));
    }
    let streams = [
        ("WordDocument", DocumentFormat::Doc),
        ("Workbook", DocumentFormat::Xls),
        ("WORKBOOK", DocumentFormat::Xls),
        ("Book", DocumentFormat::Xls),
        ("BOOK", DocumentFormat::Xls),
        ("PowerPoint Document", DocumentFormat::Ppt),
    ];
    // One that is embedded in another has its stream there too, so the media type decides first.
    let found = streams.into_iter().filter(|(name, _)| position(name).is_some());
    let format = found.map(|(_, format)| format).min_by_key(|it| it.mime_type() != file.media_type);
    format.ok_or_else(|| unreadable("it holds no Word, Excel or PowerPoint document"))
}
