//! Tasks, with their statuses, histories and artifacts.

use std::collections::HashMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::direction::{Direction, Result, set_all_aside, set_aside};
use super::time;
use crate::a2a::ids::Ids;
use crate::a2a::json::{Json, Object, TranslateError};
use crate::a2a::protocol::Generation;
use crate::a2a::scanner::Kind;
use crate::a2a::task_state::TaskState;

/// The way back, and what it must remember about the task.
#[derive(Debug, Clone)]
pub struct Replying {
    pub direction: Direction,
    /// The caller's names for the task and its context, as far as they are known.
    pub names: Ids,
    /// Older agents send history even when none is asked for.
    pub omits_history: bool,
    /// For a 0.1 caller: each artifact's index, by its id.
    indexes: HashMap<String, usize>,
    /// For a 0.1 agent: how many artifacts have begun at each index. Many put all at index 0.
    begun: HashMap<u64, usize>,
}

impl Replying {
    pub fn new(direction: Direction, names: Ids) -> Self {
        Self {
            direction,
            names,
            omits_history: false,
            indexes: HashMap::new(),
            begun: HashMap::new(),
        }
    }

    /// Translates a task, and gives its state.
    pub fn task(&mut self, task: &mut Object) -> Result<TaskState> {
        self.take_ids(task, "id")?;
        // Agents that read flat file parts confirm a cancellation with this in place of a task.
        if task.take_flag("cancelled")? == Some(true) && task.get("status").is_none() {
            task.put("status", json!({ "state": "canceled" }));
        }
        let state = self.status(task)?;
        if self.omits_history {
            task.take("history");
        }
        let mut repeats = HashMap::new();
        task.edit_each("history", |message| self.message(message, &mut repeats))?;
        if self.direction.from.is_01() {
            join_chunks(task)?;
        }
        self.begun.clear();
        task.edit_each("artifacts", |artifact| self.artifact(artifact, false))?;
        self.put_ids(task, "id");
        task.set("kind", (self.direction.to.generation() == Generation::V03).then_some("task"));
        self.direction
            .set_unknown_aside(task, &["id", "contextId", "status", "artifacts", "history"])?;
        Ok(state)
    }

    /// Numbers later artifacts on from those that the task already has.
    pub fn recall(&mut self, mut task: Object) -> Result<()> {
        if self.direction.from.is_01() {
            join_chunks(&mut task)?;
        }
        task.edit_each("artifacts", |artifact| {
            artifact.take("parts");
            self.artifact(artifact, false)
        })
    }

    /// Learns the ids in a task or an event. A 0.1 caller's own names for them stand.
    pub fn take_ids(&mut self, object: &mut Object, task_key: &str) -> Result<()> {
        let task = object.take_string(if self.direction.from.is_01() { "id" } else { task_key })?;
        let context = object.take_string(if self.direction.from.is_01() {
            "sessionId"
        } else {
            "contextId"
        })?;
        for (name, given) in [(&mut self.names.task, task), (&mut self.names.context, context)] {
            *name = if self.direction.to.is_01() {
                name.take().or(given)
            } else {
                given.or(name.take())
            };
        }
        Ok(())
    }

    pub fn put_ids(&self, object: &mut Object, task_key: &str) {
        let Ids { task, context } = self.names.clone();
        if self.direction.to.is_01() {
            object.set("id", task);
            object.set("sessionId", context.filter(|_| task_key == "id"));
        } else {
            object.set(task_key, task.clone());
            object.set("contextId", context.or(task));
        }
    }

    /// Translates the `status` of a task or an event, and gives its state.
    pub fn status(&self, holder: &mut Object) -> Result<TaskState> {
        let status = holder.edit("status", |status| {
            let states = self.state(status)?;
            if let Some(text) = status.get("message").filter(|it| it.kind() == Some(Kind::String)) {
                let parts = Json::Array(vec![Object::of([("text", text.clone())]).into()]);
                status.put("message", Object::of([("role", "agent".into()), ("parts", parts)]));
            }
            status.edit("message", |message| self.message(message, &mut HashMap::new()))?;
            let timestamp = self.timestamp(status);
            Ok((
                states,
                timestamp,
                self.direction.unknown(status, &["state", "message", "timestamp"]),
            ))
        })?;
        let ([own, state], timestamp, unknown) =
            status.ok_or_else(|| TranslateError::new("status", "is missing"))?;
        set_aside(holder, "state", (own != state).then(|| own.older_name().into()))?;
        set_aside(holder, "timestamp", timestamp)?;
        set_all_aside(holder, unknown)?;
        Ok(state)
    }

    /// The agent's own, and the nearest that the caller knows.
    fn state(&self, status: &mut Object) -> Result<[TaskState; 2]> {
        let own = status
            .take("state")
            .map_or(Some(TaskState::Unspecified), |it| TaskState::parse(&it.into_bytes()));
        let own = own.ok_or_else(|| TranslateError::new("state", "is not a task's state"))?;
        let state = match own {
            TaskState::Rejected if self.direction.to.is_01() => TaskState::Failed,
            TaskState::AuthRequired if self.direction.to.is_01() => TaskState::InputRequired,
            _ => own,
        };
        status.put("state", self.spell(state));
        Ok([own, state])
    }

    pub fn spell(&self, state: TaskState) -> String {
        match self.direction.to.is_current() {
            true => format!("TASK_STATE_{}", state.name().to_ascii_uppercase()),
            false => state.older_name(),
        }
    }

    /// Gives back a timestamp that the caller would refuse. Its zone is not guessed.
    fn timestamp(&self, status: &mut Object) -> Option<Json> {
        let timestamp = status.take("timestamp")?;
        let converted = match timestamp.read::<Value>().unwrap_or_default() {
            Value::String(text) if !self.direction.to.is_current() => Some(text),
            other => time::in_utc(&other),
        };
        status.set("timestamp", converted.clone());
        converted.is_none().then_some(timestamp)
    }

    /// An id that is made up is the same at every reading. `repeats` keeps equal messages apart.
    pub fn message(
        &self,
        message: &mut Object,
        repeats: &mut HashMap<String, usize>,
    ) -> Result<()> {
        let original = message.clone();
        self.set_aside_for_01(message, &["referenceTaskIds", "extensions"])?;
        self.direction.message(message, || {
            let task = self.names.task.as_deref().unwrap_or_default();
            let digest =
                Sha256::new().chain_update(task).chain_update(original.into_bytes()).finalize();
            let digest = hex::encode(&digest[..12]);
            let repeat = *repeats.entry(digest.clone()).and_modify(|it| *it += 1).or_default();
            format!("{digest}-{repeat}")
        })?;
        self.parts(message)
    }

    pub fn artifact(&mut self, artifact: &mut Object, appends: bool) -> Result<()> {
        if self.direction.from.is_01() {
            let index = index(artifact)?;
            let begun = self.begun.entry(index).or_default();
            *begun = (*begun + usize::from(!appends)).max(1);
            let suffix = if *begun > 1 { format!("-{begun}") } else { String::new() };
            artifact.take("index");
            artifact.put("artifactId", format!("artifact-{index}{suffix}"));
        }
        if self.direction.to.is_01() {
            let (id, next) = (artifact.take_string("artifactId")?, self.indexes.len());
            artifact
                .put("index", json!(*self.indexes.entry(id.unwrap_or_default()).or_insert(next)));
        }
        self.set_aside_for_01(artifact, &["extensions"])?;
        self.direction.set_unknown_aside(
            artifact,
            &["artifactId", "name", "description", "parts", "extensions"],
        )?;
        self.parts(artifact)
    }

    /// In a reply these fields only describe, where in a request they instruct.
    fn set_aside_for_01(&self, holder: &mut Object, keys: &[&str]) -> Result<()> {
        keys.iter().filter(|_| self.direction.to.is_01()).try_for_each(|key| {
            let value = holder.take(key);
            set_aside(holder, key, value)
        })
    }

    /// 1.0 leaves an empty list out, and older callers require it.
    fn parts(&self, holder: &mut Object) -> Result<()> {
        if !self.direction.to.is_current() && holder.get("parts").is_none() {
            holder.put("parts", Json::Array(Vec::new()));
        }
        holder.edit_each("parts", |part| self.direction.part(part))
    }
}

fn index(artifact: &Object) -> Result<u64> {
    let index = artifact.get("index").map_or(Some(0), Json::read);
    index.ok_or_else(|| TranslateError::new("index", "is not a whole number"))
}

/// A 0.1 task may list the chunks of an artifact one by one, where later ones list it whole.
fn join_chunks(task: &mut Object) -> Result<()> {
    let (mut joined, mut latest) = (Vec::<Object>::new(), HashMap::<u64, usize>::new());
    task.edit_each("artifacts", |chunk| {
        let appends = chunk.take_flag("append")? == Some(true);
        chunk.take("lastChunk");
        let index = index(chunk)?;
        let Some(&position) = latest.get(&index).filter(|_| appends) else {
            latest.insert(index, joined.len());
            joined.push(std::mem::take(chunk));
            return Ok(());
        };
        let whole = &mut joined[position];
        let mut parts = whole.take("parts").map_or(Ok(Vec::new()), Json::into_array)?;
        parts.extend(chunk.take("parts").map_or(Ok(Vec::new()), Json::into_array)?);
        whole.put("parts", Json::Array(parts));
        for (key, value) in std::mem::take(chunk).0.into_iter().filter(|(_, it)| !it.is_empty()) {
            match whole.get(&key).map(Json::read::<Value>) {
                Some(earlier) if earlier != value.read() => {
                    return Err(TranslateError::new(
                        &key,
                        "differs from that of the artifact it appends to",
                    ));
                }
                _ => whole.put(&key, value),
            }
        }
        Ok(())
    })?;
    if !joined.is_empty() {
        task.put("artifacts", Json::Array(joined.into_iter().map(Json::from).collect()));
    }
    Ok(())
}
