//! Lists of parts whose texts continue one another, on their way through a reply's guards.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::held_event::{Events, Held};
use super::media::Modality;
use super::part::Part;
use super::protocol::Protocol;
use super::reply_index::Holder;
use super::reply_run::{Backlog, Ending, Position, Run};
use super::sender_fields::SenderField;

/// After this much silence, an agent is no longer taken to be in the middle of writing.
const PAUSE: Duration = Duration::from_millis(300);

/// In bytes. A shorter text may start the next one by chance, as tokens do.
const SHORTEST_DRAFT: usize = 8;

#[derive(Default)]
pub struct Sequence {
    /// The lists that have yet to pass every guard, and how many of them the first guard has been given.
    waiting: VecDeque<Position>,
    shown: usize,
    /// For each guard.
    pub backlogs: Vec<Backlog>,
    /// What has passed of the waiting lists.
    parts: VecDeque<(Position, Part)>,
    fields: VecDeque<(Position, SenderField)>,
    has_changed: bool,
    /// When its last list came, until its pause after that has been noticed.
    grown_at: Option<Instant>,
}

impl Sequence {
    pub(super) fn of(list: Position) -> Self {
        Self { waiting: [list].into(), ..Self::default() }
    }

    pub(super) fn push(&mut self, list: Position, now: Instant) {
        self.waiting.push_back(list);
        self.grown_at = Some(now);
    }

    /// Whether more of it may be released before it grows or ends.
    pub fn is_active(&self) -> bool {
        !self.waiting.is_empty() && self.grown_at.is_some()
    }

    pub(super) fn has_paused(&self) -> bool {
        self.grown_at.is_none()
    }

    /// True once for each pause.
    pub fn notice_pause(&mut self) -> bool {
        self.grown_at.take_if(|at| at.elapsed() >= PAUSE).is_some()
    }

    /// The lists that no guard has seen. [`Self::settle`] must follow.
    pub fn show(&mut self, events: &Events, ending: Ending) -> Run {
        let mut run = Run { ending, is_from_agent: true, ..Run::default() };
        for &at in self.waiting.range(self.shown..) {
            let (list, _) = &events.0[&at.event].lists[at.list];
            run.parts.extend(list.parts.iter().map(|part| (at, part.clone())));
            run.fields.extend(list.fields.iter().map(|field| (at, field.clone())));
            run.ids = run.ids.or(&list.ids);
            run.is_from_agent = list.holder != Holder::UserMessage;
        }
        self.shown = self.waiting.len();
        run
    }

    /// Takes in what has `passed` the last guard, and marks the lists as judged of which no guard keeps anything.
    pub fn settle(&mut self, events: &mut Events, passed: Run, is_changed: bool) {
        self.has_changed |= is_changed;
        self.parts.extend(passed.parts);
        self.fields.extend(passed.fields);
        let is_kept = |list: &Position| self.backlogs.iter().any(|it| it.run.starts_in(*list));
        let mut judged = self.waiting.iter().position(is_kept).unwrap_or(self.waiting.len());
        // An earlier draft of the same text may end in the first digits of what is masked in a later one.
        while judged > 0 && self.is_draft(events, judged - 1) {
            judged -= 1;
        }
        for _ in 0..judged {
            let is_dropped = self.has_changed && self.is_draft(events, 0);
            let list = self.waiting.pop_front().expect("it has been counted");
            let (parts, fields) = (take(&mut self.parts, list), take(&mut self.fields, list));
            let held = events.0.get_mut(&list.event).expect("it waits for this list");
            held.unjudged -= 1;
            if self.has_changed || held.is_continued {
                let parts = if is_dropped { Vec::new() } else { rejoined(parts) };
                held.replace(list.list, parts, fields.into_iter().map(|it| it.1).collect());
            }
        }
        self.shown -= judged;
    }

    /// A copy of its first event with the parts that have passed, if that is a chunk numbered below `before`.
    pub(super) fn split_first(
        &mut self,
        events: &mut Events,
        before: u64,
        protocol: Protocol,
    ) -> Option<Held> {
        let list = *self.waiting.front().filter(|it| it.event < before)?;
        if !self.parts.front()?.0.is_in(list) || self.is_draft(events, 0) {
            return None;
        }
        let held = events.0.get_mut(&list.event).filter(|it| it.is_chunk(protocol))?;
        let fields = self.fields.iter().take_while(|(at, _)| at.is_in(list));
        let (mut start, fields) = (held.clone(), fields.map(|it| it.1.clone()).collect());
        start.replace(list.list, rejoined(take(&mut self.parts, list)), fields);
        held.is_continued = true;
        Some(start)
    }

    /// Whether the next waiting list says all that this one does, and more.
    fn is_draft(&self, events: &Events, index: usize) -> bool {
        let text = |at: &Position| match &events.0[&at.event].lists[at.list].0.parts[..] {
            [only] if only.modality == Modality::Text => only.text(),
            _ => None,
        };
        let appends = |at: &Position| {
            matches!(
                events.0[&at.event].lists[at.list].0.holder,
                Holder::Artifact { appends: true, .. }
            )
        };
        let Some(next) = self.waiting.get(index + 1).filter(|it| !appends(it)) else {
            return false;
        };
        let earlier = text(&self.waiting[index]).filter(|it| it.len() >= SHORTEST_DRAFT);
        earlier.is_some_and(|it| {
            text(next).is_some_and(|next| next.len() > it.len() && next.starts_with(&it))
        })
    }
}

/// The first of `items`, as far as they are in that list.
fn take<T>(items: &mut VecDeque<(Position, T)>, list: Position) -> Vec<(Position, T)> {
    std::iter::from_fn(|| items.pop_front_if(|(at, _)| at.is_in(list))).collect()
}

/// With each text whole again that a guard has released in pieces.
fn rejoined(parts: Vec<(Position, Part)>) -> Vec<Part> {
    let is_text = |part: &Part| part.modality == Modality::Text;
    let pieces = parts.chunk_by(|(_, one), (at, next)| at.is_rest && is_text(one) && is_text(next));
    let join = |pieces: &[(Position, Part)]| match pieces {
        [(_, only)] => only.clone(),
        _ => pieces[0].1.with_text(&String::from_iter(pieces.iter().filter_map(|it| it.1.text()))),
    };
    pieces.map(join).collect()
}
