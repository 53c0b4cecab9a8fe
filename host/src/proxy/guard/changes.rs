//! What one guard's plan makes of a message.

use std::ops::Range;

use crate::a2a::join;
use crate::a2a::media::Modality;
use crate::a2a::message::Message;
use crate::a2a::part::Part;
use crate::a2a::splice::Written;
use crate::net::offload;
use crate::policy::{Action, Plan};
use crate::proxy::decide::PolicyRun;
use crate::proxy::error::ProxyError;
use crate::proxy::session::Session;

/// A longer text takes too long to share out among its parts for a thread that serves sockets.
const MAX_SPLIT_IN_PLACE: usize = 4096;

/// A message as one guard has left it.
pub struct Changed {
    /// With its new fields, and its parts before the guard's actions.
    pub message: Message,
    /// For each part in order, its index and the parts that go in its place, if they do.
    pub parts: Vec<(usize, Vec<Part>)>,
}

/// How many bytes of the text that it leaves in the last part lie beyond its `release`.
pub fn kept_by(plan: &Plan, message: &Message) -> Option<usize> {
    let (release, last) = (plan.release()?, message.parts.last()?);
    let length = match plan.actions.last()? {
        Action::Native if last.modality == Modality::Text => last.text()?.len(),
        Action::Replace(text) => text.len(),
        Action::Rewrite(parts) => {
            let texts = parts.iter().rev().take_while(|it| it.modality == Modality::Text);
            texts.filter_map(Part::text).map(|it| it.len()).sum()
        }
        _ => 0,
    };
    Some(length.saturating_sub(release))
}

/// `ranges` are those of the parts of `message` for which each of the guard's parts stands.
pub async fn apply(
    run: &PolicyRun,
    plan: &Plan,
    message: &Message,
    ranges: Vec<Range<usize>>,
    session: &mut Session,
) -> Result<Changed, ProxyError> {
    let mut message = run.input.edited(plan.edits())?.unwrap_or_else(|| message.clone());
    if ranges.is_empty() {
        message.parts.clear();
        return Ok(Changed { message, parts: Vec::new() });
    }
    let (parts, mut changes) = (&message.parts, Vec::new());
    let firsts = Vec::from_iter(ranges.iter().map(|range| parts[range.start].clone()));
    let replacements = run.replacements(plan, &firsts, session).await?;
    for ((range, action), written) in ranges.into_iter().zip(&plan.actions).zip(replacements) {
        match action {
            Action::Native => {}
            Action::Replace(text) if parts[range.start].modality == Modality::Text => {
                if range.len() > 1 && text.len() > MAX_SPLIT_IN_PLACE {
                    offload::leave_worker().await;
                }
                let shares = join::split(&parts[range.clone()], text);
                changes.extend(range.zip(shares.into_iter().map(Vec::from_iter)));
            }
            _ => {
                changes.extend((range.start..range.end - 1).map(|index| (index, Vec::new())));
                changes.push((range.end - 1, read_parts(written)?));
            }
        }
    }
    Ok(Changed { message, parts: changes })
}

/// Each new part gets the tag of the one whose place it takes. `changes` are in the order of their parts.
pub fn replaced<T: Copy>(
    parts: impl Iterator<Item = (T, Part)>,
    changes: Vec<(usize, Vec<Part>)>,
) -> impl Iterator<Item = (T, Part)> {
    let mut changes = changes.into_iter().peekable();
    parts.enumerate().flat_map(move |(index, (tag, part))| {
        let new = changes.next_if(|(at, _)| *at == index).map_or_else(|| vec![part], |it| it.1);
        new.into_iter().map(move |part| (tag, part))
    })
}

/// Indexes parts that a plan has written, so that the next guard can judge them.
pub fn read_parts(parts: Vec<Written>) -> Result<Vec<Part>, ProxyError> {
    parts.iter().map(|Written(protocol, json)| Ok(Part::parse(json, *protocol)?)).collect()
}
