//! Masks the strings and numbers in JSON. All else stays byte for byte, a repeated key too.

use crate::mask::Masker;

/// `json` is well formed. None if there is nothing to mask.
pub fn mask(json: &str, masker: &mut Masker) -> Option<String> {
    let (mut masked, mut copied, mut end, mut key) = (String::new(), 0, 0, String::new());
    while let Some(skipped) = json[end..].find(|it: char| matches!(it, '"' | '-' | '0'..='9')) {
        let start = end + skipped;
        end = start + token_length(&json[start..]);
        let text = match &json[start..end] {
            string if string.starts_with('"') => {
                serde_json::from_str(string).expect("the host has checked the JSON")
            }
            number => number.to_owned(),
        };
        let is_key = json[end..].trim_start().starts_with(':');
        if let Some(text) = masker.mask(&text, if is_key { "" } else { &key }, &[]) {
            masked.extend([&json[copied..start], &serde_json::Value::from(text).to_string()]);
            copied = end;
        }
        if is_key {
            key = text;
        }
    }
    (copied > 0).then(|| masked + &json[copied..])
}

/// Of the string or the number that `json` starts with.
fn token_length(json: &str) -> usize {
    let Some(string) = json.strip_prefix('"') else {
        return json
            .find(|it| !matches!(it, '0'..='9' | '+' | '-' | '.' | 'e' | 'E'))
            .unwrap_or(json.len());
    };
    let mut is_escaped = false;
    let length = string.bytes().position(|byte| {
        let is_end = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_end
    });
    length.map_or(json.len(), |length| length + 2)
}
