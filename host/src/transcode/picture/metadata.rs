//! What a picture's file holds beside its pixels: EXIF, XMP, comments, thumbnails, later frames and trailing data.

use std::io::Cursor;

use memchr::memmem;
use tiff::decoder::Decoder;

/// A PNG's chunks that say how it looks.
const PNG_CHUNKS: [&[u8]; 13] = [
    b"IHDR", b"PLTE", b"IDAT", b"IEND", b"tRNS", b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP",
    b"sBIT", b"bKGD", b"pHYs",
];

/// A TIFF's tags for the name of its document, its description, device, maker, time, author and the like.
const TIFF_TEXTS: [u16; 12] = [269, 270, 271, 272, 285, 306, 315, 316, 330, 700, 33432, 33723];

/// From here on, a TIFF's tags are vendors' own, apart from the colour profile.
const TIFF_PRIVATE: u16 = 32768;
const TIFF_PROFILE: u16 = 34675;

/// The file with nothing but its picture. None if only encoding it again can make it so.
pub fn stripped(file: &[u8]) -> Option<Vec<u8>> {
    match file {
        [0xFF, 0xD8, ..] => jpeg(file),
        [0x89, b'P', b'N', b'G', ..] => png(file),
        [b'R', b'I', b'F', b'F', ..] => webp(file),
        [b'G', b'I', b'F', ..] => Some(gif(file)?.0),
        [b'B', b'M', ..] => {
            file.get(..number(file.get(2..)?)?).filter(|it| it.len() > 54).map(Vec::from)
        }
        _ if super::tiff::is_tiff(file) => is_bare_tiff(file)?.then(|| file.to_vec()),
        _ => {
            let (description, items) =
                (super::heif::meta_box(file)?, [b"Exif", b"mime", b"thmb", b"uri "]);
            items.iter().all(|it| memmem::find(description, *it).is_none()).then(|| file.to_vec())
        }
    }
}

/// Whether it has frames after the first.
pub fn is_animated(file: &[u8]) -> bool {
    match file {
        [0x89, b'P', b'N', b'G', ..] => {
            png::Decoder::new(Cursor::new(file)).read_info().is_ok_and(|it| it.info().is_animated())
        }
        [b'R', b'I', b'F', b'F', ..] => {
            file.get(12..21).is_some_and(|it| it.starts_with(b"VP8X") && it[8] & 2 != 0)
        }
        [b'G', b'I', b'F', ..] => gif(file).is_none_or(|(_, frames)| frames > 1),
        _ => file.get(4..12).is_some_and(|it| {
            [b"ftypavis", b"ftypmsf1", b"ftyphevc"].iter().any(|brand| *brand == it)
        }),
    }
}

/// In four bytes, with the lowest first.
fn number(bytes: &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.first_chunk()?) as usize)
}

fn jpeg(file: &[u8]) -> Option<Vec<u8>> {
    let (mut kept, mut rest) = (file[..2].to_vec(), &file[2..]);
    while !rest.starts_with(b"\xFF\xD9") {
        let [0xFF, marker, high, low, ..] = *rest else { return None };
        let mut length = 2 + usize::from(u16::from_be_bytes([high, low]));
        let content = rest.get(4..length)?;
        let is_needed = match marker {
            // A longer one has a thumbnail.
            0xE0 => content.starts_with(b"JFIF") && content.len() == 14,
            0xE2 => content.starts_with(b"ICC_PROFILE"),
            0xEE => content.starts_with(b"Adobe"),
            _ => marker < 0xE0,
        };
        // A scan's data runs to the next marker that is no escape and no restart.
        if marker == 0xDA {
            let is_marker =
                |at: &usize| !matches!(rest.get(length + at + 1), Some(0 | 0xD0..=0xD7 | 0xFF));
            length += memchr::memchr_iter(0xFF, &rest[length..]).find(is_marker)?;
        }
        kept.extend(&rest[..if is_needed { length } else { 0 }]);
        rest = &rest[length..];
    }
    kept.extend(&rest[..2]);
    Some(kept)
}

fn png(file: &[u8]) -> Option<Vec<u8>> {
    let (signature, mut rest) = file.split_at_checked(8)?;
    let mut kept = signature.to_vec();
    loop {
        let (chunk, others) =
            rest.split_at_checked(12 + u32::from_be_bytes(*rest.first_chunk()?) as usize)?;
        let name = &chunk[4..8];
        kept.extend(if PNG_CHUNKS.contains(&name) { chunk } else { &[] });
        if name == b"IEND" {
            return Some(kept);
        }
        rest = others;
    }
}

fn webp(file: &[u8]) -> Option<Vec<u8>> {
    let (mut kept, mut rest) = (file.get(..12)?.to_vec(), file.get(12..8 + number(&file[4..])?)?);
    while !rest.is_empty() {
        let (chunk, others) =
            rest.split_at_checked(8 + number(rest.get(4..)?)?.next_multiple_of(2))?;
        if matches!(&chunk[..4], b"VP8 " | b"VP8L" | b"VP8X" | b"ALPH" | b"ICCP") {
            kept.extend(chunk);
        }
        rest = others;
    }
    // These two flags announce EXIF and XMP.
    if kept.get(12..16)? == b"VP8X" {
        *kept.get_mut(20)? &= !0b1100;
    }
    let length = kept.len() as u32 - 8;
    kept[4..8].copy_from_slice(&length.to_le_bytes());
    Some(kept)
}

/// Also gives its number of frames.
fn gif(file: &[u8]) -> Option<(Vec<u8>, usize)> {
    let palette = |flags: u8| if flags & 0x80 == 0 { 0 } else { 6 << (flags & 7) };
    let (header, mut rest) = file.split_at_checked(13 + palette(*file.get(10)?))?;
    let (mut kept, mut frames) = (header.to_vec(), 0);
    while *rest.first()? != b';' {
        let is_frame = rest[0] == b',';
        let mut length = if is_frame { 11 + palette(*rest.get(9)?) } else { 2 };
        while *rest.get(length)? != 0 {
            length += 1 + usize::from(rest[length]);
        }
        // That extension says which colour is transparent.
        kept.extend(if is_frame || rest.starts_with(b"!\xF9") { &rest[..=length] } else { &[] });
        (rest, frames) = (&rest[length + 1..], frames + usize::from(is_frame));
    }
    kept.push(b';');
    Some((kept, frames))
}

fn is_bare_tiff(file: &[u8]) -> Option<bool> {
    let mut decoder = Decoder::new(Cursor::new(file)).ok()?;
    loop {
        let is_thumbnail =
            decoder.get_tag_u32(tiff::tags::Tag::NewSubfileType).is_ok_and(|it| it & 1 == 1);
        let is_hidden =
            |tag: u16| TIFF_TEXTS.contains(&tag) || (tag >= TIFF_PRIVATE && tag != TIFF_PROFILE);
        if is_thumbnail
            || decoder.tag_iter().any(|it| it.ok().is_none_or(|(tag, _)| is_hidden(tag.to_u16())))
        {
            return Some(false);
        } else if !decoder.more_images() {
            return Some(true);
        }
        decoder.next_image().ok()?;
    }
}
