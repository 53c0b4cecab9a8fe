//! Describes an image with an embedded BLIP model, and adds the text in it when tesseract is there.

mod network;

use anyhow::{Context, Result};
use bytes::Bytes;
use candle_core::{DType, Device, Tensor};
use image::imageops::FilterType;
use image::{DynamicImage, RgbImage};
use tokenizers::Tokenizer;

use super::error::Error;
use super::hub::{Lazy, Local, ModelFiles};
use super::work::{self, Turns, Wanted};
use super::{ocr, picture};
use crate::config::TranscoderConfig;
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
        Self(Lazy::new(config.model.as_deref().unwrap_or(DEFAULT_MODEL), Model::load))
    }

    pub fn files(&self) -> &ModelFiles {
        &self.0.files
    }

    pub async fn load(&self) -> anyhow::Result<()> {
        self.0.get().await.map(drop)
    }

    pub async fn describe(
        &self,
        file: Bytes,
        most_pixels: u64,
        language: Option<&str>,
        turns: &Turns,
    ) -> Result<String, Error> {
        let original = file.clone();
        let small = work::decode(move |_| {
            let image = DynamicImage::from(picture::decode(&original, most_pixels)?);
            Ok(image.resize_exact(SIDE, SIDE, FilterType::CatmullRom).into_rgb8())
        })
        .await?;
        let model = self.0.get().await?;
        let text = match ocr::is_installed() {
            true => ocr::read(file, most_pixels, language, turns).await?,
            false => None,
        };
        let caption = turns.run(move |wanted| Ok(model.caption(small, wanted)?)).await?;
        Ok(match text {
            Some(text) => format!("Image: {caption}\nText in the image:\n{text}"),
            None => format!("Image: {caption}"),
        })
    }
}

struct Model {
    network: Network,
    tokenizer: Tokenizer,
}

impl Model {
    fn load(files: &Local) -> Result<Self> {
        let config = files.config()?;
        let network = Network::load(&files.weights()?, &config)?;
        Ok(Self { network, tokenizer: files.tokenizer()? })
    }

    fn caption(&self, image: RgbImage, wanted: &Wanted) -> Result<String> {
        let by_channel = |values: [f32; 3]| Tensor::from_slice(&values, 3, &Device::Cpu);
        let pixels =
            Tensor::from_vec(image.into_raw(), (SIDE as usize, SIDE as usize, 3), &Device::Cpu)?;
        let pixels = (pixels.to_dtype(DType::F32)? / 255.0)?;
        let pixels =
            pixels.broadcast_sub(&by_channel(MEAN)?)?.broadcast_div(&by_channel(DEVIATION)?)?;
        let mut decoding = self.network.see(&pixels)?;

        let end = self.tokenizer.token_to_id("[SEP]").context("it has no token [SEP]")?;
        let prompt = self.tokenizer.encode(PROMPT, false).map_err(anyhow::Error::from_boxed)?;
        let mut tokens = [&[START_TOKEN], prompt.get_ids()].concat();

        while tokens.len() < MAX_TOKENS && tokens.last() != Some(&end) {
            wanted.check()?;
            let read = decoding.position;
            let next = self.network.next(&mut decoding, tokens[read])?;
            tokens.extend((read + 1 == tokens.len()).then_some(next));
        }
        self.tokenizer.decode(&tokens[1..], true).map_err(anyhow::Error::from_boxed)
    }
}
