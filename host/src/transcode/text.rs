//! Reads and writes the text of a text file.

use encoding_rs::{Encoding, UTF_8};

use crate::transcode::error::Error;
use crate::transcode::file::File;

/// A byte-order mark comes before the declared charset, so UTF-16 as Windows saves it is read too.
pub fn read(file: &File) -> Result<String, Error> {
    // Mail programs and libraries label UTF-8 as ASCII, which the library takes for windows-1252.
    let charset =
        file.parameter("charset").filter(|it| !it.to_ascii_lowercase().ends_with("ascii"));
    let declared = charset.and_then(|label| Encoding::for_label_no_replacement(label.as_bytes()));
    match declared.unwrap_or(UTF_8).decode(&file.content) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        (_, encoding, _) => Err(Error::Unreadable(format!(
            "it is not {} text; save it as UTF-8, or state its `charset` in its media type",
            encoding.name()
        ))),
    }
}

/// A file like the `original`, in UTF-8, with its media type.
pub fn write(text: &str, original: &File) -> (Vec<u8>, String) {
    // Spreadsheets tell UTF-8 by this mark.
    let mark = Encoding::for_bom(&original.content).map_or("", |_| "\u{feff}");
    let charset = original.parameter("charset").map_or("", |_| "; charset=utf-8");
    ([mark, text].concat().into_bytes(), format!("{}{charset}", original.media_type))
}

/// It is often sent as `text/rtf`, but its words are hard to find among its control words.
pub fn is_rtf(file: &File) -> bool {
    file.content.starts_with(br"{\rtf")
}
