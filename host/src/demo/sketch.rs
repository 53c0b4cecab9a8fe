//! Shows a picture in a terminal.

use anyhow::Result;

const COLUMNS: u32 = 60;

/// From dark to light.
const SHADES: [char; 5] = ['█', '▒', '░', '·', ' '];

/// Its lines. A character is about twice as high as it is wide.
pub fn sketch(picture: &[u8]) -> Result<Vec<String>> {
    let grey = image::load_from_memory(picture)?.into_luma8();
    let small = image::imageops::thumbnail(
        &grey,
        COLUMNS,
        (COLUMNS * grey.height() / grey.width() / 2).max(1),
    );
    let shade = |pixel: &image::Luma<u8>| SHADES[usize::from(pixel[0]) * SHADES.len() / 256];
    Ok(small.rows().map(|row| row.map(shade).collect()).collect())
}
