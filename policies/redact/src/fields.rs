//! Masks what the sender wrote outside the parts' content.

use serde_json::Value as Json;

use crate::files::Masks;
use crate::mask::Masker;
use crate::modalgate::policy::host::{self, Field};
use crate::modalgate::policy::types::Action;
use crate::values::{self, Value};

/// The plan's `fields` option, where it has these `actions` and `masks`.
pub fn mask(actions: &[Action], masks: &Masks, masker: &mut Masker<'_>) -> Json {
    let (fields, mut holder) = (host::fields(), (0, ""));
    let values = fields.iter().map(|Field { path, value }| {
        let is_key = path.ends_with("#key");
        let parent = path.rsplit_once('.').map_or("", |(parent, _)| parent);
        if !is_key && parent != holder.1 {
            holder = (holder.0 + 1, parent);
        }
        // An item goes by its list's name.
        let name = path.rsplit('.').find(|step| step.parse::<usize>().is_err()).filter(|_| !is_key);
        Value { text: value, key: name.unwrap_or_default(), is_key, holder: holder.0 }
    });
    let masked = values::mask(&Vec::from_iter(values), masker);

    // From a file's digest and the rest of its text, the masked digits could be guessed.
    let is_telling = |path: &str| {
        let part = path.strip_prefix("parts.")?.strip_suffix(".metadata.modalgate.sha256")?;
        let part = part.parse::<u32>().ok()?;
        Some(masks.contains_key(&part) || !matches!(actions.get(part as usize)?, Action::Native))
    };
    let digests = fields.iter().enumerate().filter(|(_, it)| is_telling(&it.path) == Some(true));
    let edits = masked.into_iter().chain(digests.map(|(index, _)| (index, String::new())));
    edits.map(|(index, text)| (index.to_string(), text)).collect()
}
