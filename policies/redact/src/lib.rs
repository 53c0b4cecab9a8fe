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
mod tail;
mod unfinished;
mod values;
mod view;

use std::ops::Range;

use exports::modalgate::policy::router::{Decision, Guest, Request};
use find::{Ending, Kind, Text};
use mask::Masker;
use modalgate::policy::host;
use modalgate::policy::types::{Action, Modality, Part, Plan, Refusal, RefusalKind};
use policy_heap as _;
use regex_lite::Regex;
use serde::Deserialize;
use serde_json::Value as Json;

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
            Ok((actions, release)) => {
                let (fields, release) = (fields::mask(&actions, &mut masker), Json::from(release));
                let options = format!(r#"{{"fields":{fields},"release":{release}}}"#);
                let reason = masker.summary();
                Decision::Forward(Plan { agent: 0, actions, reason, options: Some(options) })
            }
            Err(message) => Decision::Reject(Refusal { kind: RefusalKind::Content, message }),
        }
    }
}

/// Also gives how much of an unfinished text may go on.
fn actions(
    parts: &[Part],
    masker: &mut Masker,
    files: Files,
) -> Result<(Vec<Action>, Option<usize>), String> {
    let is_text_file =
        |part: &Part| part.modality == Modality::File && part.media_type.starts_with("text/");
    let ending = ending();
    // No pattern can say what it might yet match, and a file's next chunk may continue its text.
    if ending.is_open() && (masker.has_patterns() || parts.last().is_some_and(is_text_file)) {
        return Ok((parts.iter().map(|_| Action::Native).collect(), None));
    }
    let are_chunks = |one: &Part, next: &Part| {
        is_text_file(one) && is_text_file(next) && one.media_type == next.media_type
    };
    let mut release = 0;
    let mut actions = Vec::new();
    for chunks in parts.chunk_by(are_chunks) {
        let (index, part) = (actions.len() as u32, &chunks[0]);
        let text = || host::text(index).expect("text and data parts have text");
        let is_last = actions.len() + chunks.len() == parts.len();
        let ending = if ending.is_open() && !(is_last && part.modality == Modality::Text) {
            Ending::Interrupted
        } else {
            ending
        };
        release = if part.modality == Modality::Text { 0 } else { u32::MAX as usize };
        match (part.modality, files) {
            (Modality::Text, _) => {
                let (text, start, seams) = after_released(index, text());
                let masked =
                    masker.mask_text(&Text { text: &text, key: "", start, seams: &seams, ending });
                release =
                    masked.text.as_ref().map_or(text.len() - start, String::len) - masked.kept;
                actions.push(masked.text.map_or(Action::Native, Action::Replace));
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
                let masked = masker.mask_text(&Text {
                    text: &texts.concat(),
                    key: "",
                    start: 0,
                    seams: &seams,
                    ending,
                });
                let texts = masked.text.map_or(texts, |text| cut(&text, &masked.seams));
                actions.extend(texts.into_iter().map(Action::Replace));
            }
        }
    }
    Ok((actions, ending.is_open().then_some(release)))
}

fn ending() -> Ending {
    let holds = |key: &str| host::metadata(key).is_some();
    match host::is_unfinished() {
        true if holds("modalgate.paused") => Ending::Paused,
        true => Ending::Open,
        false if holds("modalgate.unfinished") => Ending::Cut,
        false => Ending::Whole,
    }
}

/// A part's text after the end of what has been released before it, with its start and its seams there.
fn after_released(part: u32, text: String) -> (String, usize, Vec<usize>) {
    let released = (part == 0).then(|| host::metadata("modalgate.released")).flatten();
    let Some(released) = released.and_then(|it| serde_json::from_str::<String>(&it).ok()) else {
        return (text, 0, seams(part));
    };
    let start = released.len();
    // A word is released whole, unless a message has ended there.
    let joint = released.ends_with(char::is_alphanumeric).then_some(start);
    let mut own =
        Vec::from_iter(joint.into_iter().chain(seams(part).into_iter().map(|at| start + at)));
    own.extend((own.last() == Some(&start)).then_some(start + text.len()));
    (released + &text, start, own)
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
