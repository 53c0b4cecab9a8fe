//! Writes a picture or a clip in another format.

use super::bounds::Bounds;
use super::error::Error;
use super::file::File;
use super::work::Wanted;
use super::{audio, picture};
use crate::a2a::media::Conversion;

/// Gives a file for each page. Together they are within `limits.body`.
pub fn convert(
    file: &File,
    to: &Conversion,
    bounds: &Bounds,
    wanted: &Wanted,
) -> Result<Vec<Vec<u8>>, Error> {
    if to.media_type.starts_with("audio/") {
        return Ok(vec![audio::encode(file, &to.media_type, &[], bounds, wanted)?]);
    }
    let mut files = Vec::new();
    for page in picture::pages(&file.content, bounds, wanted)? {
        let room = bounds.body - files.iter().map(Vec::len).sum::<usize>() as u64;
        let encoded = picture::encode(page.decode(bounds, wanted)?, to, room)?;
        let size = encoded.as_ref().map_or(usize::MAX, Vec::len);
        bounds.check_size("the converted picture", size)?;
        files.extend(encoded);
    }
    Ok(files)
}
