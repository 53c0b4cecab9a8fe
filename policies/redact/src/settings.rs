//! The operator's settings.

use regex_lite::Regex;
use serde::{Deserialize, Deserializer};

use crate::find::Kind;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub kinds: Vec<Kind>,
    #[serde(deserialize_with = "compiled")]
    pub patterns: Vec<Regex>,
    pub files: Files,
    pub restore: bool,
    remember_days: u16,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Files {
    Mask,
    Native,
    Text,
    Refuse,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            kinds: Kind::usual(),
            patterns: Vec::new(),
            files: Files::Mask,
            restore: false,
            remember_days: 7,
        }
    }
}

impl Settings {
    pub fn read(json: &str) -> Result<Self, String> {
        let settings: Self = serde_json::from_str(json).map_err(|error| error.to_string())?;
        let is_fit = (1..=3650).contains(&settings.remember_days);
        is_fit.then_some(settings).ok_or_else(|| "`remember_days` must be from 1 to 3650".into())
    }

    pub fn needs_names(&self) -> bool {
        self.kinds.iter().any(|kind| matches!(kind, Kind::Person | Kind::Address))
    }

    pub fn remember_seconds(&self) -> u32 {
        u32::from(self.remember_days) * 86_400
    }
}

fn compiled<'a, D: Deserializer<'a>>(patterns: D) -> Result<Vec<Regex>, D::Error> {
    let compile = |it: &String| {
        Regex::new(it).map_err(|error| serde::de::Error::custom(format!("pattern {it:?}: {error}")))
    };
    Vec::<String>::deserialize(patterns)?.iter().map(compile).collect()
}
