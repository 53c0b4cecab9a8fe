//! Masks a file, or the chunks of a text file.

use std::collections::BTreeMap;

use crate::find::{Ending, Origin, Text};
use crate::mask::{self, Edit, Masker};
use crate::modalgate::policy::host;
use crate::modalgate::policy::types::{Action, Modality, Part};

/// The plan's `mask` option.
pub type Masks = BTreeMap<u32, Vec<(usize, usize, String)>>;

/// The chunks stay files if there are `masks` to add to, and otherwise go as text.
pub fn mask(
    first: u32,
    chunks: &[Part],
    ending: Ending,
    masks: Option<&mut Masks>,
    masker: &mut Masker<'_>,
) -> Result<Vec<Action>, String> {
    let read = |index: u32| {
        let text =
            if masks.is_some() { host::file_text(index) } else { host::transcript(index, None) };
        text.map_err(|why| format!(r#"part {index} cannot be checked for personal data, which only `files = "native"` allows: {why}"#))
    };
    let texts = (first..).take(chunks.len()).map(read).collect::<Result<Vec<_>, _>>()?;
    let origin = match (chunks[0].modality, &*chunks[0].media_type) {
        (Modality::Audio | Modality::Video, _) => Origin::Heard,
        (Modality::Image, _) | (_, "application/pdf") => Origin::Seen,
        _ => Origin::Typed,
    };
    let seams = mask::ends(texts.iter().map(String::len));
    let whole = Text { text: &texts.concat(), key: "", start: 0, seams: &seams, ending };
    // A box or a tone cannot give a value back.
    let edits = masker.edits_in_file(&whole, origin, masks.is_none() || origin == Origin::Typed);
    let edits = shared_out(&edits, &seams);
    Ok(match masks {
        Some(masks) => {
            let ranges = |edits: Vec<Edit>| {
                edits.into_iter().map(|(span, text)| (span.start, span.end, text)).collect()
            };
            masks.extend((first..).zip(edits.map(ranges)));
            chunks.iter().map(|_| Action::Native).collect()
        }
        // Even a text with nothing to mask goes as it was read, since a second reading could differ.
        None => texts
            .into_iter()
            .zip(edits)
            .map(|(text, edits)| Action::Replace(mask::edited(&text, 0, &edits).unwrap_or(text)))
            .collect(),
    })
}

/// The edits within each of the pieces that end at `seams`. The new text goes to the piece in which it starts.
fn shared_out<'a>(edits: &'a [Edit], seams: &'a [usize]) -> impl Iterator<Item = Vec<Edit>> + 'a {
    [0].iter().chain(seams).zip(seams).map(|(&start, &end)| {
        let later = &edits[edits.partition_point(|(span, _)| span.end <= start)..];
        let own = later.iter().take_while(|(span, _)| span.start < end);
        let within = |(span, text): &Edit| {
            (
                span.start.max(start) - start..span.end.min(end) - start,
                if span.start < start { String::new() } else { text.clone() },
            )
        };
        own.map(within).collect()
    })
}
