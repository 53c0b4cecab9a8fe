//! Timestamps, which 1.0 wants in UTC and ending in `Z`.

use std::time::{Duration, SystemTime};

use serde_json::Value;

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

fn span(offset: &str) -> Option<Duration> {
    let (hours, minutes) = offset.split_once(':')?;
    let [hours, minutes] = [hours, minutes].map(|it| it.parse::<u8>().ok().map(u64::from));
    Some(Duration::from_secs(hours? * 3600 + minutes? * 60))
}
