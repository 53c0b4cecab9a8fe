//! Gathers the notifications of 1.0 into their task.
//!
//! An agent of 1.0 posts each update by itself. A guard must see a value that spans several of them whole, and
//! older callers expect the whole task.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::artifacts::{Artifact, Artifacts, list};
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

/// A notification that has been read, but for what it does to the artifacts.
pub enum Post {
    Task(Vec<Json>),
    Status,
    Chunk(Artifact),
}

/// Which artifacts it takes to deal with a post. The others stay in the store, so that a chunk costs the same
/// however many came before it.
#[derive(Clone, Default)]
pub enum Scope {
    #[default]
    None,
    Artifact(String),
    All,
}

/// A task as far as its notifications have told of it.
#[derive(Default)]
pub struct TaskView {
    pub task: Object,
    /// Those in the post's [`Scope`].
    artifacts: Artifacts,
    progress: Progress,
    /// Whether the last notification was a later chunk of an artifact.
    has_appended: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// Whether the task may have artifacts that are not here.
    is_partial: bool,
    /// The metadata of the events since the caller last heard of one.
    news: Map<String, Value>,
}

impl TaskView {
    /// A task of which nothing is known, though it may have begun long ago.
    pub fn new(has_begun: bool) -> Self {
        let progress = Progress { is_partial: has_begun, ..Progress::default() };
        Self { progress, ..Self::default() }
    }

    /// Reads the task that [`Self::into_json`] has written.
    pub fn parse(json: String) -> Result<Self> {
        let mut task = Object::parse(&json.into())?;
        let progress = task.take(PROGRESS).and_then(|it| it.read()).unwrap_or_default();
        Ok(Self { task, progress, ..Self::default() })
    }

    /// The task, and its artifacts by their ids. Of a task that has ended, no content is kept.
    pub fn into_json(mut self) -> Result<(String, Vec<(String, String)>)> {
        if self.state().is_some_and(TaskState::is_terminal) {
            self.task.0.retain(|(key, _)| !["history", "metadata"].contains(&&**key));
            self.task.edit("status", |status| Ok(status.take("message")))?;
            self = Self { task: self.task, ..Self::new(true) };
        }
        self.task.put(PROGRESS, json!(self.progress));
        let text = |json: Object| String::from_utf8_lossy(&json.into_bytes()).into_owned();
        let artifacts = self.artifacts.all.iter().map(|it| (it.id.clone(), text(it.to_update())));
        Ok((text(self.task), artifacts.collect()))
    }

    fn state(&self) -> Option<TaskState> {
        state_of(&self.task)
    }

    fn settled(&self) -> Option<TaskState> {
        self.state().filter(|it| it.is_settled())
    }

    /// Takes in a notification's status and metadata.
    pub fn read(&mut self, mut notification: Object) -> Result<Post> {
        let (mut update, post) = if let Some(mut update) =
            notification.take_object("statusUpdate")?
        {
            let status =
                update.take("status").ok_or_else(|| TranslateError::new("status", "is missing"))?;
            set_status(&mut self.task, status)?;
            (update, Post::Status)
        } else if let Some(mut update) = notification.take_object("artifactUpdate")? {
            let chunk = Artifact::chunk(&mut update)?;
            (update, Post::Chunk(chunk))
        } else if let Some(message) = notification.take_object("message")? {
            let (mut status, mut ids) = (status_of(&self.task)?, message.clone());
            ids.take("metadata");
            status.put("message", message);
            set_status(&mut self.task, status.into())?;
            (ids, Post::Status)
        } else {
            self.task = notification.take_object("task")?.unwrap_or(notification);
            return Ok(Post::Task(list(&mut self.task, "artifacts")?));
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
        Ok(post)
    }

    /// Only a caller of 1.0 `takes_updates`. Others get the whole task whenever there is something to tell.
    pub fn scope(&self, post: &Post, takes_updates: bool) -> Scope {
        match post {
            _ if self.settled().is_some() => Scope::All,
            Post::Chunk(chunk) if chunk.is_headless && !chunk.is_finished => Scope::None,
            Post::Chunk(chunk) if takes_updates || !chunk.is_finished => {
                Scope::Artifact(chunk.id.clone())
            }
            Post::Status if takes_updates => Scope::None,
            _ => Scope::All,
        }
    }

    /// Adds a post to the `earlier` chunks in its scope, and gives what there is to tell. As in a guarded stream,
    /// an artifact waits for its last chunk, or until its task has settled.
    pub fn absorb(&mut self, post: Post, earlier: Vec<String>) -> Result<Vec<Change>> {
        for update in earlier {
            self.artifacts.add(Artifact::chunk(&mut Object::parse(&update.into())?)?);
        }
        let settled = self.settled();
        let change = match post {
            Post::Chunk(mut chunk) => {
                let is_last = chunk.is_finished;
                self.has_appended = chunk.is_headless;
                chunk.is_finished |= settled.is_some();
                let (is_told, index) = (chunk.is_finished, self.artifacts.add(chunk));
                return Ok(Vec::from_iter(is_told.then_some(Change::Artifact { index, is_last })));
            }
            Post::Task(artifacts) => {
                if !artifacts.is_empty() {
                    (self.artifacts, self.progress) = Default::default();
                }
                for artifact in artifacts {
                    self.artifacts.add(Artifact::whole(artifact)?);
                }
                Change::Task
            }
            Post::Status => Change::Status,
        };
        let mut changes = Vec::new();
        let Some(state) = settled else { return Ok(vec![change]) };
        for (index, artifact) in self.artifacts.all.iter_mut().enumerate() {
            if !std::mem::replace(&mut artifact.is_finished, true) && change == Change::Status {
                changes.push(Change::ended(index, state));
            }
        }
        changes.push(change);
        Ok(changes)
    }

    /// Whether a post that was lost or repeated could spoil these `changes`.
    pub fn needs_check(&self, changes: &[Change]) -> bool {
        !changes.is_empty() && (self.has_appended || self.settled().is_some())
    }

    /// Takes the artifacts of the agent's `own` copy of the task where they differ, and adds them to the `changes`.
    pub fn correct(&mut self, mut own: Object, changes: &mut Vec<Change>) -> Result<()> {
        let settled = self.settled().filter(|it| Some(*it) == state_of(&own));
        let told = HashSet::<_>::from_iter(changes.iter().filter_map(|it| match it {
            Change::Artifact { index, .. } => Some(*index),
            _ => None,
        }));
        for artifact in list(&mut own, "artifacts")? {
            let artifact = Artifact::whole(artifact)?;
            let index = self.artifacts.index_of(&artifact.id);
            let is_told = index.is_some_and(|it| told.contains(&it));
            let ours = index.map(|it| self.artifacts.all[it].content()).unwrap_or_default();
            let right = artifact.content();
            // An agent may post before it saves, and then its own copy is behind.
            if settled.is_none() && !(is_told && right.last() == ours.last()) {
                continue;
            }
            let index = self.artifacts.add(artifact);
            if let Some(state) =
                settled.filter(|_| !is_told && right != ours && *changes != [Change::Task])
            {
                changes.insert(changes.len() - 1, Change::ended(index, state));
            }
        }
        Ok(())
    }

    /// As much of the task as it takes to tell of this change.
    pub fn part_for(&mut self, change: Change, takes_updates: bool) -> Result<Object> {
        let mut task = self.task.clone();
        let news = Some(std::mem::take(&mut self.progress.news)).filter(|it| !it.is_empty());
        let shown = match change {
            Change::Artifact { index, .. } if takes_updates => &self.artifacts.all[index..=index],
            Change::Status if takes_updates => &[],
            _ => &self.artifacts.all[..],
        };
        let shown = Vec::from_iter(shown.iter().filter(|it| it.is_finished));
        // It may start in the middle of a value, where no guard would know that.
        if self.progress.is_partial && shown.iter().any(|it| it.is_headless) {
            return Err(TranslateError::new("artifact", "began before the webhook was set"));
        }
        if !shown.is_empty() {
            task.put("artifacts", Json::Array(shown.iter().map(|it| it.to_json()).collect()));
        }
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

pub fn state_of(task: &Object) -> Option<TaskState> {
    TaskState::parse(&status_of(task).ok()?.take("state")?.into_bytes())
}

pub fn message_id_of(task: &Object) -> Option<String> {
    status_of(task).ok()?.take_object("message").ok()??.get("messageId")?.read()
}

/// A task of which only an artifact is known is at work.
fn status_of(task: &Object) -> Result<Object> {
    let working = || Ok(Object::of([("state", "TASK_STATE_WORKING".into())]));
    task.get("status").cloned().map_or_else(working, Json::into_object)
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
