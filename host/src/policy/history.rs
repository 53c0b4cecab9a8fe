//! Pushes, rollbacks and removals in order, and which version of each policy they leave active.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Push,
    Stage,
    Rollback,
    /// Ends the policy's history.
    Remove,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Event {
    pub name: String,
    pub change: Change,
    /// None for a removal, and for a rollback to a version that was not pushed.
    pub sha256: Option<String>,
    /// Milliseconds since 1970.
    pub at_ms: i64,
}

/// Oldest first. It only grows, so its length says how recent it is.
#[derive(Debug, Clone, Default)]
pub struct History(pub Vec<Event>);

impl History {
    /// The policy's events since it was last removed.
    pub fn of<'a>(&'a self, name: &str) -> impl DoubleEndedIterator<Item = &'a Event> {
        let removal = self.0.iter().rposition(|it| it.name == name && it.change == Change::Remove);
        self.0[removal.map_or(0, |at| at + 1)..].iter().filter(move |event| event.name == name)
    }

    /// The policies that have a history.
    pub fn names(&self) -> BTreeSet<&String> {
        let mut names = BTreeSet::from_iter(self.0.iter().map(|event| &event.name));
        names.retain(|name| self.of(name).next().is_some());
        names
    }

    /// The SHA-256 of each version that a rollback or a pin can still name.
    pub fn versions(&self, name: &str) -> BTreeSet<String> {
        self.of(name).filter_map(|event| event.sha256.clone()).collect()
    }

    pub fn all_versions(&self) -> BTreeSet<String> {
        self.names().into_iter().flat_map(|name| self.versions(name)).collect()
    }

    /// The versions that a rollback would pass through, with the active one last. Rolling back
    /// twice goes two back, and does not return to the version that was just left.
    pub fn stack(&self, name: &str) -> Vec<&str> {
        let mut stack = Vec::new();
        for event in self.of(name) {
            match (event.change, event.sha256.as_deref()) {
                (Change::Stage, _) => {}
                (_, None) => stack.clear(),
                (change, Some(version)) => match stack.iter().rposition(|it| *it == version) {
                    Some(index) if change == Change::Rollback || index + 1 == stack.len() => {
                        stack.truncate(index + 1)
                    }
                    _ => stack.push(version),
                },
            }
        }
        stack
    }

    /// The SHA-256 of the version that was uploaded under this name and starts with `digest`.
    pub fn find(&self, name: &str, digest: &str) -> Option<&str> {
        self.of(name).filter_map(|event| event.sha256.as_deref()).find(|it| it.starts_with(digest))
    }
}

#[cfg(test)]
mod tests {
    use super::Change::{Push, Remove, Rollback, Stage};
    use super::*;

    fn stack(events: &[(Change, &str)]) -> String {
        let event = |&(change, version): &(Change, &str)| Event {
            name: "p".into(),
            change,
            sha256: Some(version.to_owned()).filter(|it| !it.is_empty()),
            at_ms: 0,
        };
        History(events.iter().map(event).collect()).stack("p").concat()
    }

    #[test]
    fn pushes_pile_up_and_rollbacks_unwind_them() {
        assert_eq!(stack(&[(Push, "a"), (Stage, "b"), (Push, "c"), (Push, "c")]), "ac");
        assert_eq!(stack(&[(Push, "a"), (Push, "b"), (Push, "a")]), "aba");
        assert_eq!(stack(&[(Push, "a"), (Push, "b"), (Push, "c"), (Rollback, "a")]), "a");
        assert_eq!(stack(&[(Push, "a"), (Stage, "b"), (Rollback, "b")]), "ab");
        assert_eq!(stack(&[(Push, "a"), (Rollback, "")]), "");
        assert_eq!(stack(&[(Push, "a"), (Remove, ""), (Push, "b")]), "b");
    }
}
