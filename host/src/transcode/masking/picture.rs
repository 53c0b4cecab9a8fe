//! Reads a picture's words, and paints boxes over some of them.

use bytes::Bytes;
use image::Rgba;

use super::request::{Masked, Request};
use crate::a2a::media::{self, Conversion};
use crate::transcode::bounds::Bounds;
use crate::transcode::error::Error;
use crate::transcode::legibility;
use crate::transcode::ocr::{self, Search};
use crate::transcode::picture::{self, Page, Upright, metadata};
use crate::transcode::words::{Role, Words};
use crate::transcode::work::Wanted;
use crate::transcode::wrapping;

/// A photograph with more is read at this size, since it is read several times.
const MOST_PIXELS: u64 = 9_000_000;

const WRITABLE: [&str; 6] =
    ["image/jpeg", "image/png", "image/webp", "image/gif", "image/bmp", "image/tiff"];

/// None for an animation, since only its first frame would be read.
pub fn read(
    file: &Bytes,
    bounds: &Bounds,
    language: Option<&str>,
    wanted: &Wanted,
) -> Result<Option<Words>, Error> {
    let (pages, mut words) = (picture::pages(file, bounds, wanted)?, Words::default());
    if metadata::is_animated(file) {
        return Ok(None);
    }
    for (index, page) in pages.iter().enumerate() {
        let (page, scale) = for_reading(page, bounds, wanted)?;
        let search = Search { language, wanted, page: index, scale };
        let first = words.list.len();
        for line in search.everywhere(&page.image)? {
            ocr::add_line(&mut words, line, |_| Role::Plain);
        }
        wrapping::join_numbers(&mut words, first);
    }
    Ok(Some(words))
}

fn for_reading(page: &Page, bounds: &Bounds, wanted: &Wanted) -> Result<(Upright, f32), Error> {
    let picture = page.decode(bounds, wanted)?;
    let scale = ocr::scale_for(&picture, MOST_PIXELS);
    Ok((picture.flattened_with_contrast().scaled(scale)?, scale as f32))
}

pub fn mask(request: &Request, wanted: &Wanted) -> Result<Masked, Error> {
    let Request { file, words, masks, bounds, language, .. } = request;
    let (pages, boxes) = (picture::pages(&file.content, bounds, wanted)?, words.boxes(masks));
    if metadata::is_animated(&file.content) {
        return Err(Error::Unreadable("it is an animation".into()));
    }
    if boxes.is_empty()
        && let Some(stripped) = metadata::stripped(&file.content)
    {
        let (mut is_upright, mut has_hidden_pixels) = (true, false);
        for page in &pages {
            let picture = page.decode(bounds, wanted)?;
            is_upright &= picture.is_upright();
            has_hidden_pixels |= picture.has_hidden_pixels();
        }
        // Without its EXIF, a picture no longer says which way up it is.
        match stripped == file.content {
            true if !has_hidden_pixels => return Ok(Masked::Unchanged),
            false if !has_hidden_pixels && is_upright => {
                return Ok(Masked::File(stripped.into(), file.media_type.clone()));
            }
            _ => {}
        }
    }

    let own = media::signature(&file.content)
        .or(media::likely(&file.content))
        .unwrap_or(&file.media_type);
    let media_type = match WRITABLE.contains(&own) {
        true => own,
        false => request.other_type()?,
    };
    let too_large = || bounds.check_size("the masked picture", usize::MAX).expect_err("it is");
    let painted = |(index, page): (usize, &Page)| {
        let mut picture = page.decode(bounds, wanted)?.without_hidden_pixels().upright()?;
        for area in boxes.iter().filter(|it| it.page == index) {
            area.grown(1.0).paint(picture.pixels_mut(), Rgba([0, 0, 0, 255]));
        }
        Ok::<_, Error>(picture)
    };
    let masked = Bytes::from(match &pages[..] {
        _ if media_type == "image/tiff" => {
            picture::encode_tiff(pages.iter().enumerate().map(painted))?
        }
        [only] => {
            let to = Conversion { media_type: media_type.into(), max_side: None };
            picture::encode(painted((0, only))?, &to, bounds.body)?.ok_or_else(too_large)?
        }
        _ => return Err(Error::Unreadable("it holds several pictures".into())),
    });
    bounds.check_size("the masked picture", masked.len())?;

    for (index, page) in picture::pages(&masked, bounds, wanted)?.iter().enumerate() {
        let boxes = Vec::from_iter(boxes.iter().filter(|it| it.page == index));
        if !boxes.is_empty() {
            let (page, scale) = for_reading(page, bounds, wanted)?;
            let search = Search { language: language.as_deref(), wanted, page: index, scale };
            for again in search.texts_along(&page.image, &boxes)? {
                legibility::check(&words.text, masks, &again)?;
            }
        }
    }
    Ok(Masked::File(masked, media_type.into()))
}
