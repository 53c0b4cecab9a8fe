//! Masks card numbers, e-mail addresses, IBANs and phone numbers in a message's parts and fields.

mod card;
mod email;
mod fields;
mod iban;
mod json;
mod label;
mod mask;
mod numbers;
mod phone;
mod unfinished;
mod values;

use exports::modalgate::policy::router::{Decision, Guest, Request};
use mask::{Kind, Masker};
use modalgate::policy::host;
use modalgate::policy::types::{Action, Modality, Part, Plan, Refusal, RefusalKind};
use policy_heap as _;
use regex_lite::Regex;
use serde::Deserialize;

wit_bindgen::generate!({ path: "../../wit", world: "policy" });
export!(Redact);

struct Redact;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    #[serde(default = "Kind::all")]
    kinds: Vec<Kind>,
    #[serde(default)]
    patterns: Vec<String>,
    #[serde(default)]
    files: Files,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Files {
    Native,
    #[default]
    Text,
    Refuse,
}

fn read(settings: &str) -> Result<(Masker, Files), String> {
    let Settings { kinds, patterns, files } =
        serde_json::from_str(settings).map_err(|error| error.to_string())?;
    let compile = |it: &String| Regex::new(it).map_err(|error| format!("pattern {it:?}: {error}"));
    Ok((Masker::new(kinds, patterns.iter().map(compile).collect::<Result<_, _>>()?), files))
}

impl Guest for Redact {
    fn validate(settings: String) -> Result<(), String> {
        read(&settings).map(drop)
    }

    fn route(request: Request, settings: String) -> Decision {
        let (mut masker, files) = read(&settings).expect("the host validated the settings");
        let is_unfinished = host::metadata("modalgate.unfinished").is_some();
        let actions = (0..).zip(&request.parts).map(|(index, part)| {
            let is_cut = is_unfinished && index as usize + 1 == request.parts.len();
            action(index, part, &mut masker, files, is_cut)
        });
        match actions.collect::<Result<Vec<_>, _>>() {
            Ok(actions) => {
                let options = format!(r#"{{"fields":{}}}"#, fields::mask(&actions, &mut masker));
                let reason = masker.summary();
                Decision::Forward(Plan { agent: 0, actions, reason, options: Some(options) })
            }
            Err(message) => Decision::Reject(Refusal { kind: RefusalKind::Content, message }),
        }
    }
}

/// The part `is_cut` if its text may end in the middle of a value.
fn action(
    index: u32,
    part: &Part,
    masker: &mut Masker,
    files: Files,
    is_cut: bool,
) -> Result<Action, String> {
    let text = || host::text(index).expect("text and data parts have text");
    Ok(match (part.modality, files) {
        (Modality::Text, _) => {
            let text = text();
            let masked = masker.mask(&text, "", &seams(index));
            let cut = is_cut.then(|| masker.mask_end(masked.as_ref().unwrap_or(&text))).flatten();
            cut.or(masked).map_or(Action::Native, Action::Replace)
        }
        // With the `fields` option, the part keeps all else.
        (Modality::Data, _) => json::mask(&text(), masker)
            .map_or(Action::Native, |data| Action::Rewrite(format!(r#"[{{"data":{data}}}]"#))),
        (_, Files::Native) => Action::Native,
        (_, Files::Refuse) => return Err(format!("{} files are not taken", part.media_type)),
        // Even a text with nothing to mask goes as it was read, since a second reading could differ.
        (_, Files::Text) => {
            let text = host::transcript(index, None).map_err(|why| {
                format!("part {index} cannot be checked for personal data: {why}")
            })?;
            Action::Replace(masker.mask(&text, "", &[]).unwrap_or(text))
        }
    })
}

/// Where the pieces of a joined text meet.
fn seams(part: u32) -> Vec<usize> {
    let lengths = host::part_metadata(part, "modalgate.pieces")
        .and_then(|it| serde_json::from_str::<Vec<usize>>(&it).ok());
    let ends = lengths.into_iter().flatten().filter(|length| *length > 0).scan(0, |end, length| {
        *end += length;
        Some(*end)
    });
    ends.collect()
}
