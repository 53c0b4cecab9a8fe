//! A card as the agent gave it, and the modes that it accepts.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::a2a::media::{self, Modality};

pub const MAX_BYTES: u64 = 1 << 20;

/// The store keeps cards in this shape, for replay.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Card {
    /// An object, or null for an agent that has no card.
    pub(super) json: Value,
    /// The default modes and those of every skill, canonical.
    pub input_modes: Vec<String>,
    pub output_modes: Vec<String>,
    /// In lower case, the headers and query parameters in which the agent expects an API key.
    pub key_headers: Vec<String>,
    /// Whether it was given to one caller.
    #[serde(skip)]
    pub is_private: bool,
    #[serde(skip)]
    digest: OnceLock<String>,
}

impl Card {
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        Self::from_value(
            serde_json::from_slice(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json))
                .map_err(|error| format!("it is not JSON: {error}"))?,
        )
    }

    pub fn from_value(card: Value) -> Result<Self, String> {
        let modes = |default: &str, of_skill: &str| {
            let skills = items(field(&card, "skills")).map(|skill| field(skill, of_skill));
            let lists = [field(&card, default)].into_iter().chain(skills);
            distinct_modes(lists.flat_map(items).filter_map(Value::as_str))
        };
        let input_modes = modes("defaultInputModes", "inputModes");
        let output_modes = modes("defaultOutputModes", "outputModes");
        let schemes = field(&card, "securitySchemes").as_object().into_iter().flat_map(Map::values);
        let key_headers = schemes
            .flat_map(|scheme| [&field(scheme, "apiKeySecurityScheme")["name"], &scheme["name"]])
            .filter_map(|name| Some(name.as_str()?.to_ascii_lowercase()))
            .collect();
        if !card["name"].is_string() {
            return Err("it is not an agent card: it has no `name`".into());
        }
        Ok(Self { json: card, input_modes, output_modes, key_headers, ..Self::default() })
    }

    /// Takes the operator's word over the card's.
    pub fn with_input_modes(mut self, modes: &[String]) -> Self {
        self.input_modes = distinct_modes(modes.iter().map(String::as_str));
        self.digest.take();
        self
    }

    /// As records keep it: of a private card, only the modes.
    pub fn recorded(self: &Arc<Self>) -> Arc<Self> {
        if !self.is_private {
            return self.clone();
        }
        let (input_modes, output_modes) = (self.input_modes.clone(), self.output_modes.clone());
        Arc::new(Self { input_modes, output_modes, ..Self::default() })
    }

    /// Changes whenever the card, or the operator's word on it, does.
    pub fn digest(&self) -> &str {
        self.digest.get_or_init(|| hex::encode(&Sha256::digest(json!(self).to_string())[..12]))
    }

    /// The card as the agent gave it, unless it gave none.
    pub fn original(&self) -> Option<&Value> {
        Some(&self.json).filter(|json| json.is_object())
    }

    /// Changes only when the agent's own card does.
    pub fn original_digest(&self) -> String {
        let mut json = self.json.clone();
        json.sort_all_objects();
        hex::encode(&Sha256::digest(json.to_string())[..6])
    }

    pub fn claims(&self, capability: &str) -> bool {
        *field(&self.json["capabilities"], capability) == true
    }

    pub fn has_extensions(&self) -> bool {
        items(&self.json["capabilities"]["extensions"]).next().is_some()
    }

    pub fn takes_only_text(&self) -> bool {
        let is_text =
            |it: &String| it.starts_with("text") || ["application/json", "data"].contains(&&**it);
        self.input_modes.iter().all(is_text)
    }

    pub fn accepts(&self, modality: Modality, media_type: &str) -> bool {
        modality == Modality::Text
            || self.input_modes.iter().any(|mode| media::mode_accepts(mode, modality, media_type))
    }
}

/// A field by its camel-case name or, as ProtoJSON allows, its snake-case one.
pub(super) fn field<'a>(object: &'a Value, camel: &str) -> &'a Value {
    object.get(camel).unwrap_or_else(|| &object[crate::a2a::fields::snake_case(camel)])
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn distinct_modes<'a>(modes: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut distinct = Vec::new();
    for mode in modes.map(media::canonical) {
        if !distinct.contains(&mode) {
            distinct.push(mode);
        }
    }
    distinct
}
