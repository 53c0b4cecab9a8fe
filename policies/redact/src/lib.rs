//! Masks card numbers, addresses, accounts and other personal data in a message's parts and fields.

mod card;
mod email;
mod fields;
mod find;
mod iban;
mod ip;
mod json;
mod label;
mod lists;
mod mask;
mod numbers;
mod phone;
mod ssn;
mod unfinished;
mod values;
mod view;

use std::ops::Range;

use exports::modalgate::policy::router::{Decision, Guest, Request};
use find::Kind;
use mask::Masker;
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
    #[serde(default = "Kind::usual")]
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
        match actions(&request.parts, &mut masker, files) {
            Ok(actions) => {
                let options = format!(r#"{{"fields":{}}}"#, fields::mask(&actions, &mut masker));
                let reason = masker.summary();
                Decision::Forward(Plan { agent: 0, actions, reason, options: Some(options) })
            }
            Err(message) => Decision::Reject(Refusal { kind: RefusalKind::Content, message }),
        }
    }
}

fn actions(parts: &[Part], masker: &mut Masker, files: Files) -> Result<Vec<Action>, String> {
    let is_cut = host::metadata("modalgate.unfinished").is_some();
    // A text file may come in chunks, whose texts end up side by side.
    let are_chunks = |one: &Part, next: &Part| {
        one.modality == Modality::File
            && one.media_type.starts_with("text/")
            && (one.modality, &one.media_type) == (next.modality, &next.media_type)
    };
    let mut actions = Vec::new();
    for chunks in parts.chunk_by(are_chunks) {
        let (index, part) = (actions.len() as u32, &chunks[0]);
        let text = || host::text(index).expect("text and data parts have text");
        match (part.modality, files) {
            (Modality::Text, _) => {
                let masked = masker.mask_pieces(&text(), "", &seams(index), is_cut);
                actions.push(masked.map_or(Action::Native, |(text, _)| Action::Replace(text)));
            }
            // With the `fields` option, the part keeps all else.
            (Modality::Data, _) => {
                actions.push(masker.mask_json(&text()).map_or(Action::Native, |data| {
                    Action::Rewrite(format!(r#"[{{"data":{data}}}]"#))
                }))
            }
            (_, Files::Native) => actions.extend(chunks.iter().map(|_| Action::Native)),
            (_, Files::Refuse) => return Err(format!("{} files are not taken", part.media_type)),
            // Even a text with nothing to mask goes as it was read, since a second reading could differ.
            (_, Files::Text) => {
                let texts = transcripts(index..index + chunks.len() as u32)?;
                let seams = ends(texts.iter().map(String::len));
                let masked = masker.mask_pieces(&texts.concat(), "", &seams, is_cut);
                let texts = masked.map_or(texts, |(text, seams)| cut(&text, &seams));
                actions.extend(texts.into_iter().map(Action::Replace));
            }
        }
    }
    Ok(actions)
}

/// The last of the `seams` is at the text's end.
fn cut(text: &str, seams: &[usize]) -> Vec<String> {
    let starts = [0].into_iter().chain(seams.iter().copied());
    starts.zip(seams).map(|(start, end)| text[start..*end].to_owned()).collect()
}

fn transcripts(parts: Range<u32>) -> Result<Vec<String>, String> {
    let read = |index| {
        host::transcript(index, None)
            .map_err(|why| format!(r#"part {index} cannot be checked for personal data, which only `files = "native"` allows: {why}"#))
    };
    parts.map(read).collect()
}

/// Where the pieces of a joined text meet.
fn seams(part: u32) -> Vec<usize> {
    let lengths = host::part_metadata(part, "modalgate.pieces")
        .and_then(|it| serde_json::from_str::<Vec<usize>>(&it).ok());
    ends(lengths.into_iter().flatten().filter(|length| *length > 0))
}

fn ends(lengths: impl Iterator<Item = usize>) -> Vec<usize> {
    let ends = lengths.scan(0, |end, length| {
        *end += length;
        Some(*end)
    });
    ends.collect()
}
