//! Describes an image with an embedded BLIP model, and adds the text in it when tesseract is there.

mod network;

use anyhow::{Context, Result};
use image::RgbImage;
use tokenizers::Tokenizer;

use super::bounds::Bounds;
use super::error::Error;
use super::file::File;
use super::program::TESSERACT;
use super::work::{self, Turns, Wanted};
use super::{ocr, picture};
use crate::config::TranscoderConfig;
use crate::inference::{Lazy, Local, ModelFiles, Precision, argmax};
use network::Network;

const DEFAULT_MODEL: &str = "Salesforce/blip-image-captioning-large";

/// How BLIP's training images were sized and normalised.
const SIDE: u32 = 384;
const MEAN: [f32; 3] = [0.481_454_66, 0.457_827_5, 0.408_210_73];
const DEVIATION: [f32; 3] = [0.268_629_54, 0.261_302_6, 0.275_777_1];

/// BLIP's `[DEC]` token, which its tokenizer does not list.
const START_TOKEN: u32 = 30_522;

/// Unprompted, the model often opens with "arafed", an artefact of its training.
const PROMPT: &str = "a picture of";
const MAX_TOKENS: usize = 48;

pub struct Caption(Lazy<Model>);

impl Caption {
    pub fn new(config: &TranscoderConfig) -> Self {
        let name = config.model.as_deref().unwrap_or(DEFAULT_MODEL);
        Self(Lazy::new(name, Precision::of(config.quantize), Model::load))
    }

    pub fn files(&self) -> &ModelFiles {
        &self.0.files
    }

    pub async fn load(&self) -> anyhow::Result<()> {
        self.0.get().await.map(drop)
    }

    pub async fn describe(
        &self,
        file: File,
        bounds: Bounds,
        language: Option<String>,
        turns: &Turns,
    ) -> Result<String, Error> {
        // Decoded once to refuse a bad picture at once, and again on its turn.
        let check = move |wanted: &Wanted| {
            let pages = picture::pages(&file.content, &bounds, wanted)?;
            pages.iter().try_for_each(|page| page.decode(&bounds, wanted).map(drop))?;
            Ok(pages)
        };
        let (pages, model) = (work::decode(check).await?, self.0.get().await?);
        let describe = move |wanted: &Wanted| {
            ocr::by_page(&pages, |page| {
                let picture = page.decode(&bounds, wanted)?.flattened();
                let small = picture.square(SIDE)?;
                // Tesseract keeps to one core, so the model runs beside it.
                let (caption, text) = std::thread::scope(|scope| {
                    let caption = scope.spawn(|| model.run(|it| it.caption(&small, wanted)));
                    let read = || ocr::read(picture, language.as_deref(), wanted);
                    let text = TESSERACT.is_installed().then(read);
                    (caption.join().unwrap_or_else(|it| std::panic::resume_unwind(it)), text)
                });
                Ok(match text.transpose()?.flatten() {
                    Some(text) => format!("Image: {}\nText in the image:\n{text}", caption?),
                    None => format!("Image: {}", caption?),
                })
            })
        };
        turns.run(describe).await
    }
}

struct Model {
    network: Network,
    tokenizer: Tokenizer,
}

impl Model {
    fn load(files: &Local, precision: Precision) -> Result<Self> {
        let config = files.config()?;
        let network = Network::load(&files.weights(precision)?, &config)?;
        Ok(Self { network, tokenizer: files.tokenizer()? })
    }

    fn caption(&self, image: &RgbImage, wanted: &Wanted) -> Result<String> {
        let mut decoding = self.network.see(SIDE as usize, |x, y, channel| {
            let value = f32::from(image.get_pixel(x as u32, y as u32)[channel]) / 255.0;
            (value - MEAN[channel]) / DEVIATION[channel]
        })?;

        let end = self.tokenizer.token_to_id("[SEP]").context("it has no token [SEP]")?;
        let prompt = self.tokenizer.encode(PROMPT, false).map_err(anyhow::Error::from_boxed)?;
        let mut tokens = [&[START_TOKEN], prompt.get_ids()].concat();

        while tokens.len() < MAX_TOKENS && tokens.last() != Some(&end) {
            wanted.check()?;
            tokens.push(argmax(&self.network.next(&mut decoding, &tokens)?) as u32);
        }
        self.tokenizer.decode(&tokens[1..], true).map_err(anyhow::Error::from_boxed)
    }
}
