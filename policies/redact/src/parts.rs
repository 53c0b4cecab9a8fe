//! Decides what becomes of each part, and how much of an unfinished text goes on.

use crate::files::{self, Masks};
use crate::find::{Ending, Text};
use crate::mask::{self, Masker};
use crate::modalgate::policy::host::{self, Stage};
use crate::modalgate::policy::types::{Action, Modality, Part, Request};
use crate::settings::Files;

#[derive(Default)]
pub struct Parts {
    pub actions: Vec<Action>,
    pub masks: Masks,
    pub release: Option<usize>,
}

pub fn mask(
    request: &Request,
    stage: Stage,
    files: Files,
    masker: &mut Masker<'_>,
) -> Result<Parts, String> {
    let is_text_file =
        |part: &Part| part.modality == Modality::File && part.media_type.starts_with("text/");
    let (parts, ending) =
        (&request.parts, if stage == Stage::Reply { ending() } else { Ending::Whole });
    // No pattern can say what it might yet match, and a file's next chunk may continue its text.
    if ending.is_open() && (masker.has_patterns() || parts.last().is_some_and(is_text_file)) {
        return Ok(Parts {
            actions: parts.iter().map(|_| Action::Native).collect(),
            ..Parts::default()
        });
    }
    let are_chunks = |one: &Part, next: &Part| {
        is_text_file(one) && is_text_file(next) && one.media_type == next.media_type
    };
    let (mut actions, mut masks, mut release) = (Vec::new(), Masks::new(), 0);
    for chunks in parts.chunk_by(are_chunks) {
        let (index, part) = (actions.len() as u32, &chunks[0]);
        let text = || host::text(index).expect("text and data parts have text");
        let is_last = actions.len() + chunks.len() == parts.len();
        let is_interrupted = ending.is_open() && !(is_last && part.modality == Modality::Text);
        let ending = if is_interrupted { Ending::Interrupted } else { ending };
        release = if part.modality == Modality::Text { 0 } else { u32::MAX as usize };
        match (part.modality, files) {
            (Modality::Text, _) => {
                let (text, start, seams) = after_released(index, text(), stage);
                let (edits, kept) =
                    masker.edits(&Text { text: &text, key: "", start, seams: &seams, ending });
                let masked = mask::edited(&text, start, &edits);
                release = masked.as_ref().map_or(text.len() - start, String::len) - kept;
                actions.push(masked.map_or(Action::Native, Action::Replace));
            }
            // With the `fields` option, the part keeps all else.
            (Modality::Data, _) => {
                let masked = masker.mask_json(&text());
                actions.push(masked.map_or(Action::Native, |data| {
                    Action::Rewrite(format!(r#"[{{"data":{data}}}]"#))
                }));
            }
            (_, Files::Native) => actions.extend(chunks.iter().map(|_| Action::Native)),
            (_, Files::Refuse) => return Err(format!("{} files are not taken", part.media_type)),
            (_, Files::Mask | Files::Text) => {
                // Before routing, a file that no agent takes may yet be converted, or go to a specialist.
                let is_taken = stage == Stage::Request
                    || request.agents.iter().any(|it| it.accepts[index as usize]);
                let stays = (files == Files::Mask && is_taken).then_some(&mut masks);
                actions.extend(files::mask(index, chunks, ending, stays, masker)?);
            }
        }
    }
    Ok(Parts { actions, masks, release: ending.is_open().then_some(release) })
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
fn after_released(part: u32, text: String, stage: Stage) -> (String, usize, Vec<usize>) {
    let released = (part == 0 && stage == Stage::Reply)
        .then(|| host::metadata("modalgate.released"))
        .flatten();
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

/// Where the pieces of a joined text meet.
fn seams(part: u32) -> Vec<usize> {
    let lengths = host::part_metadata(part, "modalgate.pieces")
        .and_then(|it| serde_json::from_str::<Vec<usize>>(&it).ok());
    mask::ends(lengths.into_iter().flatten().filter(|length| *length > 0))
}
