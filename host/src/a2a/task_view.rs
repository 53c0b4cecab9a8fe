//! Gathers the notifications of 1.0 into their task.
//!
//! An agent of 1.0 posts each update by itself. A guard must see a value that spans several of them whole, and
//! older callers expect the whole task.

use std::collections::{BTreeSet, HashSet};

use super::json::{Json, Object, TranslateError};
use super::task_state::TaskState;

type Result<T> = std::result::Result<T, TranslateError>;

/// How many of the agent's earlier messages are kept, for a text that comes as one status after another.
const HISTORY: usize = 256;

const UNFINISHED: &str = "modalgate.unfinished";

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
    /// The artifacts whose last chunk has yet to come, by their indexes.
    unfinished: BTreeSet<usize>,
}

impl TaskView {
    /// Reads a task, or what [`Self::to_json`] has written. An empty text is a task of which nothing is known.
    pub fn parse(json: &str) -> Result<Self> {
        let mut task =
            Object::parse(&String::from(if json.is_empty() { "{}" } else { json }).into())?;
        let unfinished = task.take(UNFINISHED).and_then(|it| it.read()).unwrap_or_default();
        Ok(Self { task, unfinished })
    }

    pub fn to_json(&self) -> String {
        let mut task = self.task.clone();
        task.put(UNFINISHED, serde_json::json!(self.unfinished));
        String::from_utf8_lossy(&task.into_bytes()).into()
    }

    /// Takes in a notification, and gives what there is to tell. As in a guarded stream, an artifact waits for
    /// its last chunk, or until its task has settled.
    pub fn absorb(&mut self, notification: Object) -> Result<Vec<Change>> {
        let change = absorb(&mut self.task, notification)?;
        let state =
            status_of(&self.task)?.take("state").and_then(|it| TaskState::parse(&it.into_bytes()));
        let mut changes = Vec::new();
        match (change, state.filter(|it| it.is_settled())) {
            (Change::Artifact { index, is_last: false }, None) => {
                self.unfinished.insert(index);
                return Ok(changes);
            }
            (Change::Artifact { index, .. }, _) => _ = self.unfinished.remove(&index),
            (Change::Task, _) => self.unfinished.clear(),
            (Change::Status, Some(state)) => {
                let is_last = !state.is_failure() && state != TaskState::Canceled;
                let ended = std::mem::take(&mut self.unfinished).into_iter();
                changes.extend(ended.map(|index| Change::Artifact { index, is_last }));
            }
            (Change::Status, None) => {}
        }
        changes.push(change);
        Ok(changes)
    }
}

fn absorb(task: &mut Object, mut notification: Object) -> Result<Change> {
    let (mut update, change) = if let Some(mut update) = notification.take_object("statusUpdate")? {
        let status =
            update.take("status").ok_or_else(|| TranslateError::new("status", "is missing"))?;
        set_status(task, status)?;
        (update, Change::Status)
    } else if let Some(mut update) = notification.take_object("artifactUpdate")? {
        let change = add_artifact(task, &mut update)?;
        (update, change)
    } else if let Some(message) = notification.take_object("message")? {
        let (mut status, mut ids) = (status_of(task)?, message.clone());
        ids.take("metadata");
        status.put("message", message);
        set_status(task, status.into())?;
        (ids, Change::Status)
    } else {
        *task = notification.take_object("task")?.unwrap_or(notification);
        return Ok(Change::Task);
    };
    task.set("id", update.take("taskId"));
    if let Some(context) = update.take("contextId") {
        task.put("contextId", context);
    }
    if let Some(Object(news)) = update.take_object("metadata")? {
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

fn add_artifact(task: &mut Object, update: &mut Object) -> Result<Change> {
    let artifact = update.take_object("artifact")?;
    let mut artifact = artifact.ok_or_else(|| TranslateError::new("artifact", "is missing"))?;
    let (id, mut artifacts) =
        (|it: &Object| it.get("artifactId")?.read::<String>(), list(task, "artifacts")?);
    let is_same = |it: &Json| it.clone().into_object().is_ok_and(|it| id(&it) == id(&artifact));
    let index = artifacts.iter().position(is_same).unwrap_or(artifacts.len());
    if let (Some(earlier), Some(true)) = (artifacts.get(index), update.take_flag("append")?) {
        let mut whole = earlier.clone().into_object()?;
        let parts = [list(&mut whole, "parts")?, list(&mut artifact, "parts")?].concat();
        whole.put("parts", Json::Array(parts));
        artifact
            .0
            .into_iter()
            .filter(|(_, it)| !it.is_empty())
            .for_each(|(key, it)| whole.put(&key, it));
        artifact = whole;
    }
    artifacts.splice(index..artifacts.len().min(index + 1), [artifact.into()]);
    task.put("artifacts", Json::Array(artifacts));
    Ok(Change::Artifact { index, is_last: update.take_flag("lastChunk")? == Some(true) })
}

impl Change {
    /// As much of the task as it takes to judge this change, for a caller of 1.0.
    pub fn part_of(&self, mut task: Object) -> Result<Object> {
        if *self == Self::Task {
            return Ok(task);
        }
        let artifacts = list(&mut task, "artifacts")?;
        if let Self::Artifact { index, is_last } = *self {
            // A guard holds back the end of a text for as long as its task is at work.
            let state = if is_last { "TASK_STATE_COMPLETED" } else { "TASK_STATE_WORKING" };
            task.put("artifacts", Json::Array(artifacts.into_iter().skip(index).take(1).collect()));
            task.put("status", Object::of([("state", state.into())]));
            task.take("history");
        }
        Ok(task)
    }

    /// The notification of 1.0 that tells of this change, from [that part](Self::part_of) of the task. An artifact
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
