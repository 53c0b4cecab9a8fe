//! What a `ListTasks` call asks for.

use std::time::SystemTime;

use bytes::Bytes;
use serde_json::Value;

use super::error::Invalid;
use super::json::{Json, Object, TranslateError};
use super::task_state::TaskState;
use super::translate::time;

const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 100;

pub struct Wanted {
    pub page_size: usize,
    pub page_token: Option<String>,
    pub history_length: Option<u32>,
    state: Option<TaskState>,
    since: Option<SystemTime>,
    includes_artifacts: bool,
}

impl Wanted {
    pub fn read(params: &Bytes) -> Result<Self, Invalid> {
        Object::parse(params).and_then(Self::of).map_err(|error| Invalid::Params(error.to_string()))
    }

    fn of(mut params: Object) -> Result<Self, TranslateError> {
        let sizes = 1..=MAX_PAGE_SIZE;
        let page_size = take(&mut params, "pageSize", "from 1 to 100", |it| {
            it.unquoted().read().filter(|it| sizes.contains(it))
        })?;
        let state =
            take(&mut params, "status", "a task's state", |it| TaskState::parse(&it.into_bytes()))?;
        Ok(Self {
            page_size: page_size.unwrap_or(DEFAULT_PAGE_SIZE),
            page_token: params.take_string("pageToken")?,
            history_length: take(&mut params, "historyLength", "a whole number", |it| {
                it.unquoted().read()
            })?,
            state: state.filter(|state| *state != TaskState::Unspecified),
            since: take(&mut params, "statusTimestampAfter", "a time with its zone", |it| {
                instant(&it)
            })?,
            includes_artifacts: params.take_flag("includeArtifacts")? == Some(true),
        })
    }

    /// A task of 1.0 as the list shows it, with the time of its status, if it passes the filters.
    pub fn shown(&self, mut task: Object) -> Option<(Option<SystemTime>, Object)> {
        let mut status = task.get("status")?.clone().into_object().ok()?;
        let state = status.take("state").and_then(|it| TaskState::parse(&it.into_bytes()));
        let changed = status.get("timestamp").and_then(instant);
        if !self.includes_artifacts {
            task.take("artifacts");
        }
        ((self.state.is_none() || state == self.state) && changed >= self.since)
            .then_some((changed, task))
    }
}

fn take<T>(
    params: &mut Object,
    key: &str,
    expected: &str,
    read: impl FnOnce(Json) -> Option<T>,
) -> Result<Option<T>, TranslateError> {
    params
        .take(key)
        .map(|it| read(it).ok_or_else(|| TranslateError::new(key, format!("must be {expected}"))))
        .transpose()
}

fn instant(timestamp: &Json) -> Option<SystemTime> {
    humantime::parse_rfc3339(&time::in_utc(&timestamp.read::<Value>()?)?).ok()
}
