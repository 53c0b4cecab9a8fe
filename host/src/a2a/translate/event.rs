//! What a message is answered with: a task, a message, or a stream of updates.

use std::collections::HashMap;

use serde_json::json;

use super::direction::Result;
use super::task::Replying;
use crate::a2a::json::{Json, Object, TranslateError};
use crate::a2a::protocol::Generation;
use crate::a2a::task_state::TaskState;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Event {
    Task,
    Message,
    Status,
    Artifact,
}

/// Each one's key in 1.0, and its `kind` in 0.3.
const EVENTS: [(Event, &str, &str); 4] = [
    (Event::Task, "task", "task"),
    (Event::Message, "message", "message"),
    (Event::Status, "statusUpdate", "status-update"),
    (Event::Artifact, "artifactUpdate", "artifact-update"),
];

/// How far a stream has come.
#[derive(Debug, Clone, Default)]
pub struct Progress {
    has_opened: bool,
    pub is_over: bool,
    /// The final status to send if the stream ends here.
    pub owed: Option<Object>,
}

impl Progress {
    pub fn failed() -> Self {
        Self { has_opened: true, is_over: true, owed: None }
    }
}

impl Replying {
    /// The result of a call that is not streamed.
    pub fn answer(&mut self, result: Object) -> Result<Object> {
        match self.unwrap(result, true)? {
            (Event::Task, mut task) => self.task(&mut task).map(|_| self.wrap(Event::Task, task)),
            (Event::Message, message) => {
                let (event, object) = self.lone_message(message)?;
                Ok(self.wrap(event, object))
            }
            _ => Err(TranslateError::new("", "is neither a task nor a message")),
        }
    }

    pub fn events(
        &mut self,
        result: Object,
        is_task: bool,
        progress: &mut Progress,
    ) -> Result<Vec<Object>> {
        let (mut event, mut object) = self.unwrap(result, is_task)?;
        let mut events = Vec::new();
        let mut state = TaskState::Working;
        match event {
            Event::Message => {
                (event, object) = self.lone_message(object)?;
                state = TaskState::Completed;
            }
            Event::Task => {
                // No event of 0.1 carries history; `tasks/get` gives it.
                self.omits_history |= self.direction.to.is_01();
                state = self.task(&mut object)?;
            }
            Event::Status => state = self.status_update(&mut object, progress)?,
            Event::Artifact => self.artifact_update(&mut object)?,
        }
        let is_update = matches!(event, Event::Status | Event::Artifact);
        let needs_task = self.direction.to.is_current()
            || (self.direction.from.is_01() && !self.direction.to.is_01());
        if !std::mem::replace(&mut progress.has_opened, true) && is_update && needs_task {
            let state = self.spell(if state.is_active() { state } else { TaskState::Working });
            let mut task = Object::of([("status", json!({ "state": state }).into())]);
            self.put_ids(&mut task, "id");
            events.push(self.wrap(Event::Task, task));
        }
        match event {
            Event::Task => events.extend(self.task_events(object, state, progress)?),
            _ => events.push(self.wrap(event, object)),
        }
        Ok(events)
    }

    /// 0.1 can answer only with a task, so there the message is that of a completed one.
    fn lone_message(&mut self, mut message: Object) -> Result<(Event, Object)> {
        let mut ids = message.clone();
        self.message(&mut message, &mut HashMap::new())?;
        if !self.direction.to.is_01() {
            return Ok((Event::Message, message));
        }
        let status = Object::of([("state", "completed".into()), ("message", message.into())]);
        let mut task = Object::of([("status", status.into())]);
        self.take_ids(&mut ids, "taskId")?;
        self.put_ids(&mut task, "id");
        Ok((Event::Task, task))
    }

    /// A task that is waiting for input may be about to go on, so only the stream's end makes it final.
    fn task_events(
        &self,
        mut task: Object,
        state: TaskState,
        progress: &mut Progress,
    ) -> Result<Vec<Object>> {
        let mut update = Object::default();
        self.put_ids(&mut update, "taskId");
        let about = update.clone();
        update.set("status", task.get("status").cloned());
        if !self.direction.to.is_01() {
            self.mark(&mut update, state, false, progress);
            return Ok(vec![self.wrap(Event::Task, task)]);
        }
        let artifacts = task.take("artifacts").map_or(Ok(Vec::new()), Json::into_array)?;
        let artifacts = artifacts.into_iter().map(|artifact| {
            let mut event = about.clone();
            event.put("artifact", artifact);
            event
        });
        update.set("metadata", task.take("metadata"));
        self.mark(&mut update, state, state.is_terminal(), progress);
        Ok(artifacts.chain([update]).collect())
    }

    fn status_update(&mut self, update: &mut Object, progress: &mut Progress) -> Result<TaskState> {
        self.take_ids(update, "taskId")?;
        let state = self.status(update)?;
        let stated = update.take_flag("final")?;
        progress.is_over |= stated == Some(true);
        // After `auth_required` an agent may get its credentials elsewhere, and go on.
        let is_final = stated.unwrap_or(state == TaskState::InputRequired) || state.is_terminal();
        self.put_ids(update, "taskId");
        self.direction.set_unknown_aside(update, &["taskId", "contextId", "status"])?;
        self.mark(update, state, is_final, progress);
        Ok(state)
    }

    /// Older callers go by `final`, where 1.0 just closes the stream.
    fn mark(&self, update: &mut Object, state: TaskState, is_final: bool, progress: &mut Progress) {
        if !self.direction.to.is_current() {
            let mut last = update.clone();
            last.put("final", true);
            progress.owed =
                (state.is_settled() && !is_final).then(|| self.wrap(Event::Status, last));
            progress.is_over |= is_final;
            update.put("final", is_final);
        }
    }

    /// 0.1 has `append` and `lastChunk` in the artifact, and the others beside it.
    fn artifact_update(&mut self, update: &mut Object) -> Result<()> {
        self.take_ids(update, "taskId")?;
        let mut artifact = update
            .take_object("artifact")?
            .ok_or_else(|| TranslateError::new("artifact", "is missing"))?;
        let source = if self.direction.from.is_01() { &mut artifact } else { &mut *update };
        let (append, last) = (source.take_flag("append")?, source.take_flag("lastChunk")?);
        self.artifact(&mut artifact, append == Some(true))
            .map_err(|error| error.within("artifact"))?;
        let target = if self.direction.to.is_01() { &mut artifact } else { &mut *update };
        target.set("append", append);
        target.set("lastChunk", last);
        update.put("artifact", artifact);
        self.put_ids(update, "taskId");
        self.direction
            .set_unknown_aside(update, &["taskId", "contextId", "artifact", "append", "lastChunk"])
    }

    /// In 0.1 a task looks like a status update, so `is_task` says which is due.
    fn unwrap(&self, mut result: Object, is_task: bool) -> Result<(Event, Object)> {
        if self.direction.from.is_current() {
            for (event, key, _) in EVENTS {
                if let Some(inner) = result.take_object(key)? {
                    return Ok((event, inner));
                }
            }
            return Err(TranslateError::new("", "holds no task, message or update"));
        }
        result.take("type");
        let kind = result.take_string("kind")?;
        let has = |key: &str| result.get(key).is_some();
        let event = match EVENTS.iter().find(|it| Some(it.2) == kind.as_deref()) {
            Some((event, ..)) => *event,
            None if has("artifact") => Event::Artifact,
            None if has("parts") && !self.direction.from.is_01() => Event::Message,
            None if is_task || has("artifacts") || has("history") => Event::Task,
            None if has("taskId") || self.direction.from.is_01() => Event::Status,
            None => Event::Task,
        };
        Ok((event, result))
    }

    fn wrap(&self, event: Event, mut object: Object) -> Object {
        let (_, key, kind) = EVENTS[event as usize];
        match self.direction.to.generation() {
            Generation::V1 => return Object::of([(key, object.into())]),
            Generation::V03 => object.put("kind", kind),
            Generation::V01 => {}
        }
        object
    }
}
