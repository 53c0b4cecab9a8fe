//! The text of a text file.

use bytes::Bytes;

use super::error::Error;
use super::work;

pub async fn read(file: Bytes) -> Result<String, Error> {
    work::decode(move |_| text(&file)).await
}

/// A byte-order mark is honoured, so UTF-16 as Windows saves it is read too.
fn text(file: &[u8]) -> Result<String, Error> {
    match encoding_rs::UTF_8.decode(file) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(Error::Unreadable("it is not UTF-8 text; save it as UTF-8".into())),
    }
}
