//! Finds which script a picture's text is in, and tesseract's data for it. With English data alone, tesseract writes
//! any script as the Latin letters that it resembles.

use anyhow::Result;
use image::GrayImage;

use super::tesseract;
use crate::transcode::work::Wanted;

/// By tesseract's names, each script with its commonest languages.
const SCRIPTS: [(&str, &[&str]); 16] = [
    ("Arabic", &["ara", "fas", "urd"]),
    ("Armenian", &["hye"]),
    ("Bengali", &["ben"]),
    ("Cyrillic", &["rus", "ukr", "bul", "srp", "bel", "kaz", "mkd"]),
    ("Devanagari", &["hin", "mar", "nep"]),
    ("Greek", &["ell"]),
    ("Han", &["chi_sim", "chi_tra", "jpn"]),
    ("Hangul", &["kor"]),
    ("Hebrew", &["heb"]),
    ("Japanese", &["jpn"]),
    ("Kannada", &["kan"]),
    ("Korean", &["kor"]),
    ("Malayalam", &["mal"]),
    ("Tamil", &["tam"]),
    ("Telugu", &["tel"]),
    ("Thai", &["tha"]),
];

pub struct Script {
    pub name: &'static str,
    languages: &'static [&'static str],
}

impl Script {
    /// None if it is Latin, or tesseract cannot tell.
    pub fn of(grey: &GrayImage, wanted: &Wanted) -> Result<Option<Self>> {
        let arguments = ["stdin", "stdout", "--psm", "0", "-c", "min_characters_to_try=4"];
        let report = tesseract::run(&arguments, Some(grey), wanted)?.unwrap_or_default();
        let field = |name: &str| report.lines().find_map(|it| it.strip_prefix(name));
        let is_sure =
            field("Script confidence: ").and_then(|it| it.parse::<f32>().ok()) > Some(1.0);
        let found = SCRIPTS.into_iter().find(|it| is_sure && Some(it.0) == field("Script: "));
        Ok(found.map(|(name, languages)| Self { name, languages }))
    }

    /// What tesseract takes as its language to read this script and English. None if no data for it is installed.
    pub fn data(&self, wanted: &Wanted) -> Result<Option<String>> {
        let list = tesseract::run(&["--list-langs"], None, wanted)?.unwrap_or_default();
        let is_own = |it: &&str| {
            self.languages.contains(it) || it.trim_start_matches("script/") == self.name
        };
        let own = Vec::from_iter(list.lines().filter(is_own));
        if own.is_empty() {
            let package = format!("tesseract-ocr-{}", self.languages[0].replace('_', "-"));
            tracing::warn!(
                script = self.name,
                package,
                "text in a picture is not read until this package is installed"
            );
        }
        Ok((!own.is_empty()).then(|| own.join("+") + "+eng"))
    }
}
