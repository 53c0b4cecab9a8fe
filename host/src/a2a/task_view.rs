//! Gathers the notifications of 1.0 into their task.
//!
//! An agent of 1.0 posts each update by itself. A guard must see a value that spans several of them whole, and
//! older callers expect the whole task.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::json::{Json, Object, TranslateError};
use super::task_state::TaskState;

type Result<T> = std::result::Result<T, TranslateError>;

/// How many of the agent's earlier messages are kept, for a text that comes as one status after another.
const HISTORY: usize = 256;

const PROGRESS: &str = "modalgate.progress";

/// What a notification is about.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Task,
    Status,
    Artifact { index: usize, is_last: bool },
}

/// A task as far as its notifications have told of it.
#[derive(Default)]
pub struct TaskView {
    pub task: Object,
    progress: Progress,
    /// Whether the last notification was a later chunk of an artifact.
    has_appended: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// The artifacts whose last chunk has yet to come, by their indexes.
    unfinished: BTreeSet<usize>,
    /// Whether the task may have artifacts that are not here, and those of which only a later chunk is.
    is_partial: bool,
    headless: BTreeSet<usize>,
    /// The metadata of the events since the caller last heard of one.
    news: Map<String, Value>,
}

impl TaskView {
    /// A task of which nothing is known, though it may have begun long ago.
    pub fn new(has_begun: bool) -> Self {
        Self {
            progress: Progress { is_partial: has_begun, ..Progress::default() },
            ..Self::default()
        }
    }

    /// Reads what [`Self::into_json`] has written.
    pub fn parse(json: String) -> Result<Self> {
        let mut task = Object::parse(&json.into())?;
        let progress = task.take(PROGRESS).and_then(|it| it.read()).unwrap_or_default();
        Ok(Self { task, progress, has_appended: false })
    }

    /// Of a task that has ended, no content is kept.
    pub fn into_json(mut self) -> Result<String> {
        if self.state().is_some_and(TaskState::is_terminal) {
            self.task.0.retain(|(key, _)| !["artifacts", "history", "metadata"].contains(&&**key));
            self.task.edit("status", |status| Ok(status.take("message")))?;
            self.progress = Self::new(true).progress;
        }
        self.task.put(PROGRESS, json!(self.progress));
        Ok(String::from_utf8_lossy(&self.task.into_bytes()).into())
    }

    fn state(&self) -> Option<TaskState> {
        state_of(&self.task)
    }

    /// Takes in a notification, and gives what there is to tell. As in a guarded stream, an artifact waits for
    /// its last chunk, or until its task has settled.
    pub fn absorb(&mut self, notification: Object) -> Result<Vec<Change>> {
        let change = self.apply(notification)?;
        let (settled, unfinished) =
            (self.state().filter(|it| it.is_settled()), &mut self.progress.unfinished);
        let mut changes = Vec::new();
        match (change, settled) {
            (Change::Artifact { index, is_last: false }, None) => {
                unfinished.insert(index);
                return Ok(changes);
            }
            (Change::Artifact { index, .. }, _) => _ = unfinished.remove(&index),
            (Change::Task, Some(_)) => unfinished.clear(),
            (Change::Status, Some(state)) => {
                let ended = std::mem::take(unfinished).into_iter();
                changes.extend(ended.map(|index| Change::ended(index, state)));
            }
            (Change::Task | Change::Status, None) => {}
        }
        changes.push(change);
        Ok(changes)
    }

    /// Whether a post that was lost or repeated could spoil these `changes`.
    pub fn needs_check(&self, changes: &[Change]) -> bool {
        !changes.is_empty()
            && (self.has_appended || self.state().is_some_and(TaskState::is_settled))
    }

    /// Takes the artifacts of the agent's `own` copy of the task where they differ, and adds them to the `changes`.
    pub fn correct(&mut self, mut own: Object, changes: &mut Vec<Change>) -> Result<()> {
        let settled = self.state().filter(|it| it.is_settled() && Some(*it) == state_of(&own));
        let (theirs, mut artifacts) =
            (list(&mut own, "artifacts")?, list(&mut self.task, "artifacts")?);
        let parts = |artifact: &Json| {
            artifact.clone().into_object().ok()?.get("parts")?.read::<Vec<Value>>()
        };
        let last = |parts: &Option<Vec<Value>>| parts.as_ref()?.last().cloned();
        for artifact in theirs {
            let index = index_of(&artifact, &artifacts);
            let (right, ours) = (parts(&artifact), artifacts.get(index).and_then(parts));
            let is_told = changes
                .iter()
                .any(|it| matches!(it, Change::Artifact { index: told, .. } if *told == index));
            // An agent may post before it saves, and then its own copy is behind.
            if settled.is_none() && !(is_told && last(&right) == last(&ours)) {
                continue;
            }
            if let Some(state) =
                settled.filter(|_| !is_told && right != ours && *changes != [Change::Task])
            {
                changes.insert(changes.len() - 1, Change::ended(index, state));
            }
            self.progress.headless.remove(&index);
            artifacts.splice(index..artifacts.len().min(index + 1), [artifact]);
        }
        self.task.put("artifacts", Json::Array(artifacts));
        Ok(())
    }

    /// As much of the task as it takes to tell of this change. Only a caller of 1.0 `takes_updates`.
    pub fn part_for(&mut self, change: Change, takes_updates: bool) -> Result<Object> {
        let (mut task, progress) = (self.task.clone(), &mut self.progress);
        let news = Some(std::mem::take(&mut progress.news)).filter(|it| !it.is_empty());
        let is_shown = |index: &usize| match change {
            Change::Artifact { index: changed, .. } if takes_updates => *index == changed,
            Change::Status if takes_updates => false,
            _ => !progress.unfinished.contains(index),
        };
        // It may start in the middle of a value, where no guard would know that.
        if progress.headless.iter().any(is_shown) {
            return Err(TranslateError::new("artifact", "began before the webhook was set"));
        }
        let artifacts = list(&mut task, "artifacts")?.into_iter().enumerate();
        let shown = Vec::from_iter(artifacts.filter(|(index, _)| is_shown(index)).map(|it| it.1));
        task.set("artifacts", (!shown.is_empty()).then_some(Json::Array(shown)));
        if takes_updates && change != Change::Task {
            task.set("metadata", news.map(Value::from));
        }
        match change {
            Change::Task => {}
            Change::Artifact { is_last, .. } if takes_updates => {
                // A guard holds back the end of a text for as long as its task is at work.
                let state = if is_last { "TASK_STATE_COMPLETED" } else { "TASK_STATE_WORKING" };
                task.put("status", Object::of([("state", state.into())]));
                task.take("history");
            }
            _ => keep_text_of_history(&mut task)?,
        }
        Ok(task)
    }

    fn apply(&mut self, mut notification: Object) -> Result<Change> {
        let (mut update, change) = if let Some(mut update) =
            notification.take_object("statusUpdate")?
        {
            let status =
                update.take("status").ok_or_else(|| TranslateError::new("status", "is missing"))?;
            set_status(&mut self.task, status)?;
            (update, Change::Status)
        } else if let Some(mut update) = notification.take_object("artifactUpdate")? {
            let change = self.add_artifact(&mut update)?;
            (update, change)
        } else if let Some(message) = notification.take_object("message")? {
            let (mut status, mut ids) = (status_of(&self.task)?, message.clone());
            ids.take("metadata");
            status.put("message", message);
            set_status(&mut self.task, status.into())?;
            (ids, Change::Status)
        } else {
            let mut task = notification.take_object("task")?.unwrap_or(notification);
            match task.get("artifacts").is_some_and(|it| !it.is_empty()) {
                true => self.progress = Progress::default(),
                false => task.set("artifacts", self.task.take("artifacts")),
            }
            self.task = task;
            return Ok(Change::Task);
        };
        let task = &mut self.task;
        task.set("id", update.take("taskId"));
        if let Some(context) = update.take("contextId") {
            task.put("contextId", context);
        }
        if let Some(Object(news)) = update.take_object("metadata")? {
            self.progress
                .news
                .extend(news.iter().filter_map(|(key, it)| Some((key.clone(), it.read()?))));
            let mut metadata = task.take_object("metadata")?.unwrap_or_default();
            let keys = HashSet::<_>::from_iter(news.iter().map(|(key, _)| key.clone()));
            metadata.0.retain(|(key, _)| !keys.contains(key));
            metadata.0.extend(news);
            task.put("metadata", metadata);
        }
        let status = status_of(task)?;
        task.put("status", status);
        Ok(change)
    }

    fn add_artifact(&mut self, update: &mut Object) -> Result<Change> {
        let artifact = update.take_object("artifact")?;
        let mut artifact = artifact.ok_or_else(|| TranslateError::new("artifact", "is missing"))?;
        let mut artifacts = list(&mut self.task, "artifacts")?;
        let index = index_of(&artifact.clone().into(), &artifacts);
        self.has_appended = update.take_flag("append")? == Some(true);
        match artifacts.get(index) {
            _ if !self.has_appended => _ = self.progress.headless.remove(&index),
            None => self.progress.headless.extend(self.progress.is_partial.then_some(index)),
            Some(earlier) => {
                let mut whole = earlier.clone().into_object()?;
                let parts = [list(&mut whole, "parts")?, list(&mut artifact, "parts")?].concat();
                whole.put("parts", Json::Array(parts));
                let others = artifact.0.into_iter().filter(|(_, it)| !it.is_empty());
                others.for_each(|(key, it)| whole.put(&key, it));
                artifact = whole;
            }
        }
        artifacts.splice(index..artifacts.len().min(index + 1), [artifact.into()]);
        self.task.put("artifacts", Json::Array(artifacts));
        Ok(Change::Artifact { index, is_last: update.take_flag("lastChunk")? == Some(true) })
    }
}

/// Where the one with its id stands, or else the end.
fn index_of(artifact: &Json, artifacts: &[Json]) -> usize {
    let id = |it: &Json| it.clone().into_object().ok()?.get("artifactId")?.read::<String>();
    let wanted = id(artifact);
    artifacts.iter().position(|it| id(it) == wanted).unwrap_or(artifacts.len())
}

/// The history is there for values that span several messages. A file in it that a guard has refused must not
/// hold back every later status.
fn keep_text_of_history(task: &mut Object) -> Result<()> {
    let mut history = Vec::new();
    for message in list(task, "history")? {
        let mut message = message.into_object()?;
        let mut parts = list(&mut message, "parts")?;
        parts.retain(|it| it.clone().into_object().is_ok_and(|it| it.get("text").is_some()));
        if !parts.is_empty() {
            message.put("parts", Json::Array(parts));
            history.push(message.into());
        }
    }
    task.put("history", Json::Array(history));
    Ok(())
}

fn state_of(task: &Object) -> Option<TaskState> {
    TaskState::parse(&status_of(task).ok()?.take("state")?.into_bytes())
}

/// A task of which only an artifact is known is at work.
fn status_of(task: &Object) -> Result<Object> {
    let working = || Ok(Object::of([("state", "TASK_STATE_WORKING".into())]));
    task.get("status").cloned().map_or_else(working, Json::into_object)
}

fn list(holder: &mut Object, key: &str) -> Result<Vec<Json>> {
    holder.take(key).map_or(Ok(Vec::new()), Json::into_array).map_err(|it| it.within(key))
}

fn set_status(task: &mut Object, status: Json) -> Result<()> {
    let mut history = list(task, "history")?;
    history.extend(status_of(task)?.take("message"));
    history.drain(..history.len().saturating_sub(HISTORY));
    task.put("history", Json::Array(history));
    task.put("status", status);
    Ok(())
}

impl Change {
    fn ended(index: usize, state: TaskState) -> Self {
        Self::Artifact { index, is_last: !state.is_failure() && state != TaskState::Canceled }
    }

    /// The notification of 1.0 that tells of this change, from [that part](TaskView::part_for) of the task. An artifact
    /// comes whole, in place of what the caller has of it.
    pub fn notification(&self, mut task: Object) -> Result<Object> {
        let mut update = Object::default();
        for (key, own) in [("taskId", "id"), ("contextId", "contextId"), ("metadata", "metadata")] {
            update.set(key, task.get(own).cloned());
        }
        Ok(match self {
            Self::Task => Object::of([("task", task.into())]),
            Self::Status => {
                update.set("status", task.take("status"));
                Object::of([("statusUpdate", update.into())])
            }
            Self::Artifact { is_last, .. } => {
                update.set("artifact", list(&mut task, "artifacts")?.pop());
                update.set("lastChunk", is_last.then_some(true));
                Object::of([("artifactUpdate", update.into())])
            }
        })
    }
}
