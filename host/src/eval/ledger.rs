//! A results file that is being written. Each line is added whole, so that a run can resume.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::lines::{self, quoted, some_of};
use super::outcome::Outcome;
use super::task::Task;

/// What to do about the results that a file already holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Resume {
    Keep,
    RetryErrors,
    Restart,
}

pub struct Ledger {
    pub path: PathBuf,
    /// The digest of all that the results depend on, but for their tasks.
    pub(super) setup: String,
    done: HashSet<String>,
    /// The file, locked against a second run, and what it holds.
    written: RefCell<(File, Vec<Outcome>)>,
}

impl Ledger {
    pub fn open(path: PathBuf, setup: String, tasks: &[Task], resume: Resume) -> Result<Self> {
        let file = locked(&path)?;
        let mut kept = Vec::new();
        if resume != Resume::Restart {
            kept = Outcome::parse_all(&path, without_torn_line(&lines::read_text(&path)?))?;
            check_same_run(&kept, &setup, tasks).with_context(|| {
                format!(
                    "cannot resume {}; give another --out, or --restart to discard it",
                    path.display()
                )
            })?;
        }
        let done = kept.iter().filter(|it| resume == Resume::Keep || !it.has_failed());
        let done = done.map(|it| it.id.clone()).collect();
        let file = rewritten(&path, &file, &kept)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path, setup, done, written: (file, kept).into() })
    }

    /// Whether an earlier run has done the task.
    pub(super) fn has(&self, task: &Task) -> bool {
        self.done.contains(&task.id)
    }

    /// An error's line stays until it is replaced here. Without it, the accuracy would rise.
    pub(super) fn add(&self, outcome: Outcome) -> Result<()> {
        let (file, outcomes) = &mut *self.written.borrow_mut();
        let written = match outcomes.iter().position(|it| it.id == outcome.id) {
            Some(index) => {
                outcomes[index] = outcome;
                rewritten(&self.path, file, outcomes).map(|fresh| *file = fresh)
            }
            None => file.write_all(line(outcomes.push_mut(outcome)).as_bytes()),
        };
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// Replaces the file in one step, so that no interruption loses what was there.
fn rewritten(path: &Path, old: &File, outcomes: &[Outcome]) -> std::io::Result<File> {
    let mut fresh = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new("")))?;
    fresh.as_file().set_permissions(old.metadata()?.permissions())?;
    fresh.as_file().lock()?;
    fresh.write_all(outcomes.iter().map(line).collect::<String>().as_bytes())?;
    Ok(fresh.persist(path)?)
}

fn locked(path: &Path) -> Result<File> {
    let file = File::options().create(true).append(true).open(path);
    let file = file.with_context(|| format!("cannot write {}", path.display()))?;
    file.try_lock().with_context(|| format!("another run is writing {}", path.display()))?;
    Ok(file)
}

fn line(outcome: &Outcome) -> String {
    serde_json::json!(outcome).to_string() + "\n"
}

/// A run that was killed, or that filled the disk, may have left half a line.
fn without_torn_line(text: &str) -> &str {
    let (whole, last) = text.split_at(text.rfind('\n').map_or(0, |at| at + 1));
    let is_torn = serde_json::from_str::<serde_json::Value>(last).is_err_and(|it| it.is_eof());
    if is_torn { whole } else { text }
}

fn check_same_run(outcomes: &[Outcome], setup: &str, tasks: &[Task]) -> Result<()> {
    ensure!(
        outcomes.iter().all(|it| it.details.setup == setup),
        "it was made with another agent, URL, card, guard, policy version, settings, transcoders or grading"
    );
    let digests = HashMap::<_, _>::from_iter(tasks.iter().map(|task| (&task.id, &*task.digest)));
    let changed =
        outcomes.iter().filter(|it| digests.get(&it.id).copied() != it.details.task.as_str());
    let changed = some_of(changed.map(|it| quoted(&it.id)), ", ");
    ensure!(changed.is_empty(), "these tasks have changed or gone: {changed}");
    Ok(())
}
