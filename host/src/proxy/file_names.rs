//! Keeps files' names out of a call's record, except as its guards have left them.

use std::collections::HashMap;

use crate::policy::{Decision, Failure, PolicyInput};
use crate::store::Event;

/// A reply may name any number of files. The names beyond this are not kept.
const MAX_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct FileNames {
    /// What each name that a policy has dealt with has become.
    judged: HashMap<String, String>,
    bytes: usize,
    /// Whether any plan has had the `fields` option.
    has_judge: bool,
    /// Whether the message has passed all its guards.
    pub has_passed: bool,
    has_stopped: bool,
}

impl FileNames {
    pub fn note(&mut self, input: &PolicyInput, decision: &Result<Decision, Failure>) {
        let Ok(Decision::Forward(plan)) = decision else { return self.has_stopped = true };
        let Some(edits) = plan.edits() else { return };
        self.has_judge = true;
        let fields = input.fields().into_iter().flat_map(|fields| &fields.list).enumerate();
        let is_name = |path: &str| path.ends_with(".filename") || path.ends_with(".name");
        for (index, field) in fields.filter(|(_, field)| is_name(&field.path)) {
            let new = edits.get(&index).unwrap_or(&field.value);
            self.bytes += field.value.len() + 2 * new.len() + 2 * size_of::<String>();
            if self.bytes > MAX_BYTES {
                return self.has_stopped = true;
            }
            for known in self.judged.values_mut().filter(|it| **it == field.value) {
                known.clone_from(new);
            }
            for name in [&field.value, new] {
                self.judged.entry(name.clone()).or_insert_with(|| new.clone());
            }
        }
    }

    fn kept(&self, name: &str) -> Option<String> {
        match (self.has_passed && !self.has_stopped, self.has_judge) {
            (false, _) => None,
            (true, true) => self.judged.get(name).cloned(),
            (true, false) => Some(name.into()),
        }
    }

    pub fn apply(&self, event: &mut Event) {
        for part in &mut event.decision.parts {
            part.filename = part.filename.as_deref().and_then(|name| self.kept(name));
        }
        event
            .recordings
            .iter_mut()
            .for_each(|recording| recording.rename_files(|name| self.kept(name)));
    }
}
