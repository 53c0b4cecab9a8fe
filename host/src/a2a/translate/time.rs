//! Timestamps, which 1.0 wants in UTC and ending in `Z`.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use serde_json::Value;

use super::direction::{Result, set_aside};
use crate::a2a::json::Object;

/// The year 10000, beyond which there is no way to write a time.
const END: Duration = Duration::from_secs(253_402_300_800);

/// Takes RFC 3339, or seconds since 1970. Gives none for a time with no zone.
pub fn in_utc(timestamp: &Value) -> Option<String> {
    let since_1970 = match timestamp {
        Value::Number(seconds) => Duration::from_micros(
            Duration::try_from_secs_f64(seconds.as_f64()? + 5e-7)
                .ok()?
                .as_micros()
                .try_into()
                .ok()?,
        ),
        Value::String(text) => {
            let (local, zone) =
                text.split_at(text.rfind(['Z', 'z', '+', '-']).filter(|at| *at > 10)?);
            // Python writes a space for the T, unless it is asked not to.
            let local = local.replacen(' ', "T", 1);
            let time = humantime::parse_rfc3339(&format!("{local}Z")).ok()?;
            let time = time.duration_since(SystemTime::UNIX_EPOCH).ok()?;
            match zone.split_at(1) {
                ("Z" | "z", "") | (_, "00:00") => return Some(format!("{local}Z")),
                ("+", offset) => time.checked_sub(span(offset)?)?,
                (_, offset) => time + span(offset)?,
            }
        }
        _ => return None,
    };
    (since_1970 < END)
        .then(|| humantime::format_rfc3339(SystemTime::UNIX_EPOCH + since_1970).to_string())
}

/// A reply or an event of 1.0 with only such timestamps as 1.0's clients can read.
pub fn repaired(json: &Bytes) -> Result<Bytes> {
    let mut reply = Object::parse(json)?;
    repair(&mut reply, 2)?;
    Ok(reply.into_bytes())
}

/// A task lies at most `depth` objects down.
fn repair(holder: &mut Object, depth: u8) -> Result<()> {
    if let Some(depth) = depth.checked_sub(1) {
        for key in ["result", "task", "statusUpdate"] {
            holder.edit(key, |inner| repair(inner, depth))?;
        }
        holder.edit_each("tasks", |task| repair(task, 0))?;
    }
    let unplaced = holder.edit("status", |status| {
        let timestamp = status.take("timestamp");
        let converted = timestamp.as_ref().and_then(|it| in_utc(&it.read()?));
        status.set("timestamp", converted.clone());
        Ok(timestamp.filter(|_| converted.is_none()))
    })?;
    set_aside(holder, "timestamp", unplaced.flatten())
}

fn span(offset: &str) -> Option<Duration> {
    let (hours, minutes) = offset.split_once(':')?;
    let [hours, minutes] = [hours, minutes].map(|it| it.parse::<u8>().ok().map(u64::from));
    Some(Duration::from_secs(hours? * 3600 + minutes? * 60))
}
