//! `price`: what an agent charges, in any one currency.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::a2a::media::Modality;

const MAX_PRICE: f64 = 1e9;
const MAX_REPORTED: usize = 16;

/// What the agent charges. A message's cost is the sum of all that apply.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Price {
    /// For each message.
    pub message: f64,
    /// For each audio part that it gets.
    audio: f64,
    /// For each image part that it gets.
    image: f64,
    /// For each video part that it gets.
    video: f64,
    /// For each other file that it gets.
    file: f64,
    /// For each data part that it gets.
    data: f64,
    /// For each unit of a number in its reply's metadata, by the number's path, such as "usage.input_tokens".
    pub reported: BTreeMap<String, f64>,
}

impl Price {
    pub fn of_part(&self, modality: Modality) -> f64 {
        match modality {
            Modality::Text => 0.0,
            Modality::Data => self.data,
            Modality::Audio => self.audio,
            Modality::Image => self.image,
            Modality::Video => self.video,
            Modality::File => self.file,
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let most = MAX_REPORTED;
        ensure!(self.reported.len() <= most, "`price.reported` has more than {most} paths");
        let parts = Modality::TRANSCODABLE.map(|it| self.of_part(it));
        parts.iter().chain([&self.message]).chain(self.reported.values()).try_for_each(check)
    }
}

pub(super) fn check(price: &f64) -> Result<()> {
    ensure!((0.0..=MAX_PRICE).contains(price), "a `price` must be from 0 to 1e9, and not {price}");
    Ok(())
}
