//! Moves a call's limit on history from the agent to the proxy.
//!
//! An agent would cut its history in the middle of a value that it streamed token by token, and a
//! guard would not know the rest for what it is.

use bytes::Bytes;
use serde_json::Value;

use super::call::Call;
use super::json::{Json, Object, TranslateError};

const KEY: &str = "historyLength";

/// The call that asks for all of the history, and its own limit; none unless it asks for some.
pub fn lift_limit(call: &Call) -> Option<(Call, usize)> {
    memchr::memmem::find(&call.params, b"history")?;
    let mut params = Object::parse(&call.params).ok()?;
    // Some agents give no history unless they are asked for some.
    let lift = |object: &mut Object| {
        let limit = object.take(KEY);
        object.put(KEY, Value::from(i32::MAX));
        limit
    };
    let limit = match call.method.sends() && !call.protocol.is_01() {
        true => params.edit("configuration", |it| Ok(lift(it))).ok()??,
        false => lift(&mut params),
    };
    let limit = limit?.unquoted().read().filter(|it| *it > 0)?;
    Some((call.with_params(params.into_bytes()).ok()?, limit))
}

/// A reply or an event, with only the last `most` messages of each history in it.
pub fn trimmed(json: &Bytes, most: usize) -> Result<Bytes, TranslateError> {
    if memchr::memmem::find(json, b"\"history\"").is_none() {
        return Ok(json.clone());
    }
    let mut reply = Object::parse(json)?;
    trim(&mut reply, most)?;
    Ok(reply.into_bytes())
}

fn trim(object: &mut Object, most: usize) -> Result<(), TranslateError> {
    if let Some(history) = object.take("history") {
        let mut history = history.into_array()?;
        object.put("history", Json::Array(history.split_off(history.len().saturating_sub(most))));
    }
    object.edit("result", |result| trim(result, most))?;
    object.edit("task", |task| trim(task, most))?;
    object.edit_each("tasks", |task| trim(task, most))
}
