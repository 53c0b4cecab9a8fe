//! The part of a picture that its document shows.

use std::io::Cursor;

use image::ImageReader;

use crate::transcode::error::Error;
use crate::transcode::picture::Picture;

const WHOLE: u32 = 100_000;
const ROUNDING: u32 = WHOLE / 200;

/// The resolution that LibreOffice takes a picture to have if it states none, in dots per inch.
const USUAL_DENSITY: f32 = 96.0;

/// A picture with more separate parts is a sheet of icons, and is read once.
const MOST_PARTS: usize = 8;

/// How much of a picture is cut off at its left, top, right and bottom, in hundred-thousandths.
pub type Crop = [u32; 4];

/// From the same four shares, each from 0 to 1.
pub fn of_shares(shares: [f32; 4]) -> Crop {
    shares.map(|it| (it.clamp(0.0, 1.0) * WHOLE as f32) as u32)
}

/// The parts that a document shows of one picture. Those that make up a rectangle, as across a page break, are one.
#[derive(Default)]
pub struct Parts(pub Vec<Crop>);

impl Parts {
    pub fn add(&mut self, mut crop: Crop) {
        let is_sheet = self.0.len() >= MOST_PARTS;
        while let Some(at) = self.0.iter().position(|it| is_sheet || fit_together(it, &crop)) {
            let other = self.0.remove(at);
            crop = std::array::from_fn(|edge| crop[edge].min(other[edge]));
        }
        self.0.push(crop);
    }

    /// The part that holds this `crop`.
    pub fn around(&self, crop: Crop) -> Crop {
        self.0.iter().copied().find(|it| holds(it, &crop)).unwrap_or(crop)
    }
}

fn holds(outer: &Crop, inner: &Crop) -> bool {
    outer.iter().zip(inner).all(|(outer, inner)| *outer <= inner.saturating_add(ROUNDING))
}

fn fit_together(one: &Crop, other: &Crop) -> bool {
    let cut = |edge: usize| one[edge].max(other[edge]).min(WHOLE);
    let touch = |axis: usize| cut(axis) + cut(axis + 2) <= WHOLE + ROUNDING;
    let align =
        |axis: usize| [axis, axis + 2].iter().all(|at| one[*at].abs_diff(other[*at]) <= ROUNDING);
    holds(one, other) || holds(other, one) || (0..2).any(|axis| touch(axis) && align(1 - axis))
}

pub fn cropped(picture: Picture, crop: Crop) -> Result<Picture, Error> {
    if crop == Crop::default() {
        return Ok(picture);
    }
    let mut picture = picture.upright()?;
    let pixels = picture.pixels_mut();
    let kept = |length: u32, before: u32, after: u32| {
        let share =
            |part: u32| (u64::from(length) * u64::from(part.min(WHOLE)) / u64::from(WHOLE)) as u32;
        let start = share(before).min(length - 1);
        (start, (length - start).saturating_sub(share(after)).max(1))
    };
    let ((left, width), (top, height)) =
        (kept(pixels.width(), crop[0], crop[2]), kept(pixels.height(), crop[1], crop[3]));
    *pixels = pixels.crop_imm(left, top, width, height);
    Ok(picture)
}

/// A crop as a document states it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Edges {
    Shares(Crop),
    /// OpenDocument measures them on the picture's printed size. These and the width and height of the
    /// `frame` that the rest fills are in thousandths of an inch.
    Lengths {
        edges: [u32; 4],
        frame: [u32; 2],
    },
}

impl Edges {
    /// The `clip` is written like `rect(0cm, 2cm, 1cm, 0cm)`, from the top and clockwise.
    pub fn of_clip(clip: &str, width: &str, height: &str) -> Option<Self> {
        let lengths =
            clip.strip_prefix("rect(")?.split([',', ' ', ')']).filter(|it| !it.is_empty());
        let [top, right, bottom, left] = lengths.map(length).collect::<Option<Vec<_>>>()?[..]
        else {
            return None;
        };
        let (edges, frame) = ([left, top, right, bottom], [length(width)?, length(height)?]);
        (edges != [0; 4]).then_some(Self::Lengths { edges, frame })
    }

    /// Programs differ on a picture's printed size. If what is left does not have the frame's shape, the
    /// size is in doubt, and nothing is cut off.
    pub fn of(self, file: &[u8]) -> Crop {
        let (edges, frame) = match self {
            Self::Shares(crop) => return crop,
            Self::Lengths { edges, frame } => {
                (edges.map(|it| it as f32), frame.map(|it| it as f32))
            }
        };
        let fits = |size: &[f32; 2]| {
            let [across, down] =
                [0, 1].map(|at| (size[at] - edges[at] - edges[at + 2]) / frame[at]);
            across > 0.0 && (down / across - 1.0).abs() < 0.02
        };
        let shares = |size: [f32; 2]| std::array::from_fn(|at| edges[at] / size[at % 2]);
        printed_size(file).filter(fits).map(shares).map(of_shares).unwrap_or_default()
    }
}

/// In thousandths of an inch.
fn length(text: &str) -> Option<u32> {
    let units = [("in", 1.0), ("cm", 2.54), ("mm", 25.4), ("pt", 72.0), ("pc", 6.0), ("px", 96.0)];
    let (unit, per_inch) = units.into_iter().find(|it| text.ends_with(it.0))?;
    Some((text.strip_suffix(unit)?.parse::<f32>().ok()? * 1000.0 / per_inch) as u32)
}

/// The width and height of a PNG, JPEG or GIF, in thousandths of an inch.
fn printed_size(file: &[u8]) -> Option<[f32; 2]> {
    let stated = match *file {
        [0x89, b'P', b'N', b'G', ..] => {
            let dots = png::Decoder::new(Cursor::new(file)).read_info().ok()?.info().pixel_dims;
            let dots = dots.filter(|it| it.unit == png::Unit::Meter);
            dots.map(|it| [it.xppu, it.yppu].map(|it| it as f32 * 0.0254))
        }
        [0xFF, 0xD8, _, _, _, _, b'J', b'F', b'I', b'F', 0, _, _, unit @ 1..=2, a, b, c, d, ..] => {
            let per_inch = if unit == 1 { 1.0 } else { 2.54 };
            Some([[a, b], [c, d]].map(|it| f32::from(u16::from_be_bytes(it)) * per_inch))
        }
        [0xFF, 0xD8, ..] | [b'G', b'I', b'F', ..] => None,
        _ => return None,
    };
    let reader = ImageReader::new(Cursor::new(file)).with_guessed_format().ok()?;
    let (pixels, density) = (reader.into_dimensions().ok()?, stated.unwrap_or([USUAL_DENSITY; 2]));
    Some([pixels.0 as f32 / density[0], pixels.1 as f32 / density[1]].map(|it| it * 1000.0))
}
