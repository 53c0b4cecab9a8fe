//! A results file that is being written. Each line is added whole, so that a run can resume.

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
    /// Locked against a second run.
    file: File,
    /// The digest of all that the results depend on, but for their tasks.
    pub(super) setup: String,
    done: HashSet<String>,
}

impl Ledger {
    pub fn open(path: PathBuf, setup: String, tasks: &[Task], resume: Resume) -> Result<Self> {
        let mut file = locked(&path)?;
        let mut kept = Vec::new();
        if resume != Resume::Restart {
            let text = lines::read_text(&path)?;
            let outcomes = Outcome::parse_all(&path, without_torn_line(&text))?;
            check_same_run(&outcomes, &setup, tasks).with_context(|| {
                format!(
                    "cannot resume {}; give another --out, or --restart to discard it",
                    path.display()
                )
            })?;
            kept.extend(
                outcomes.into_iter().filter(|it| resume == Resume::Keep || !it.has_failed()),
            );
        }
        // Replaced in one step, so that no interruption loses what was there.
        let mut rewrite = || {
            let mut fresh =
                tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new("")))?;
            fresh.as_file().set_permissions(file.metadata()?.permissions())?;
            fresh.as_file().lock()?;
            fresh.write_all(kept.iter().map(line).collect::<String>().as_bytes())?;
            file = fresh.persist(&path)?;
            anyhow::Ok(())
        };
        rewrite().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path, file, setup, done: kept.into_iter().map(|it| it.id).collect() })
    }

    /// Whether an earlier run has done the task.
    pub(super) fn has(&self, task: &Task) -> bool {
        self.done.contains(&task.id)
    }

    pub(super) fn add(&self, outcome: &Outcome) -> Result<()> {
        let written = (&self.file).write_all(line(outcome).as_bytes());
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }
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
        "it was made with another agent, policy version, settings, transcoders or grading"
    );
    let digests = HashMap::<_, _>::from_iter(tasks.iter().map(|task| (&task.id, &*task.digest)));
    let changed =
        outcomes.iter().filter(|it| digests.get(&it.id).copied() != it.details.task.as_str());
    let changed = some_of(changed.map(|it| quoted(&it.id)), ", ");
    ensure!(changed.is_empty(), "these tasks have changed or gone: {changed}");
    Ok(())
}
