//! Reads the pictures that stand beside a PDF's text.

use std::collections::{HashMap, HashSet};

use pdf_oxide::PdfDocument;
use pdf_oxide::extractors::images::PdfImageHandle;
use xxhash_rust::xxh3::xxh3_128;

use super::crop::{Crop, Parts, cropped};
use super::scans::Scans;
use crate::transcode::error::Error;
use crate::transcode::picture::{Picture, check_pixels};

/// In pixels. A thinner picture is a rule or a bullet.
const THINNEST_PICTURE: u32 = 10;

const CONTINUED: &str = "(Another piece of a picture that was read above is shown here.)";

pub struct Figures<'a> {
    document: &'a PdfDocument,
    /// For each page, as [`super::glyphs::Drawing`] has them.
    crops: Vec<Vec<Option<Crop>>>,
    /// By the hash of each picture that is cropped.
    parts: HashMap<u128, Parts>,
    /// The parts that have been read for a piece of them.
    joined: HashSet<(u128, Crop)>,
}

impl<'a> Figures<'a> {
    pub fn new(document: &'a PdfDocument, crops: Vec<Vec<Option<Crop>>>) -> Self {
        let mut figures = Self { document, crops, parts: HashMap::new(), joined: HashSet::new() };
        let is_cut = |crop: &Crop| *crop != Crop::default();
        for page in 0..figures.crops.len() {
            if !figures.crops[page].iter().flatten().any(is_cut) {
                continue;
            }
            for (picture, crop) in figures.shown(page).filter(|it| is_cut(&it.1)) {
                let Ok(content) = picture.raw_compressed_bytes() else { continue };
                figures.parts.entry(xxh3_128(&content)).or_default().add(crop);
            }
        }
        figures
    }

    /// What each picture on a page says.
    pub fn read(&mut self, page: usize, scans: &mut Scans<'_>) -> Result<Vec<String>, Error> {
        let (mut texts, bounds) = (Vec::new(), scans.bounds);
        let undecoded = |why| Error::Unreadable(format!("it cannot be decoded ({why})"));
        for (picture, piece) in self.shown(page) {
            let content = picture.raw_compressed_bytes().unwrap_or_default();
            let hash = xxh3_128(&content);
            let parts = self.parts.get(&hash).filter(|_| piece != Crop::default());
            let crop = parts.map_or(piece, |it| it.around(piece));
            if crop != piece && !self.joined.insert((hash, crop)) {
                texts.push(CONTINUED.into());
                continue;
            }
            let decode = || {
                check_pixels(picture.width, picture.height, &bounds)?;
                let pixels = picture.decode().and_then(|it| it.to_dynamic_image());
                cropped(Picture::new(pixels.map_err(undecoded)?, None), crop)
            };
            texts.push(scans.told(&content, crop, |scans| scans.page(decode))?);
        }
        // A page may be tiled with hundreds of pieces, of which there is the same to say.
        texts.dedup();
        Ok(texts)
    }

    fn shown(&self, page: usize) -> impl Iterator<Item = (PdfImageHandle<'a>, Crop)> + use<'a> {
        let pictures = self.document.page_image_handles(page).unwrap_or_default();
        // Both lists are in the order of drawing, but either may lack a picture that it could not follow.
        let crops = match &self.crops[page] {
            crops if crops.len() == pictures.len() => crops.clone(),
            _ => vec![Some(Crop::default()); pictures.len()],
        };
        let shown = pictures.into_iter().zip(crops).filter_map(|(it, crop)| Some((it, crop?)));
        shown.filter(|(it, _)| it.width.min(it.height) >= THINNEST_PICTURE)
    }
}
