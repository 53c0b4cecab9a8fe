//! The times that `since` and `until` take.

use std::time::{Duration, SystemTime};

use axum::http::StatusCode;

use super::api::Problem;

/// In milliseconds since 1970.
pub fn read(
    since: Option<&str>,
    until: Option<&str>,
) -> Result<(Option<i64>, Option<i64>), Problem> {
    let time = |name: &str, text: Option<&str>| {
        let forms =
            "a time such as 2026-03-01T09:00:00Z, milliseconds since 1970, or an age such as 15m";
        let refusal = || Problem(StatusCode::BAD_REQUEST, format!("`{name}` must be {forms}"));
        text.map(|it| milliseconds(it).ok_or_else(refusal)).transpose()
    };
    Ok((time("since", since)?, time("until", until)?))
}

/// Since 1970. A time with no zone is in UTC.
fn milliseconds(text: &str) -> Option<i64> {
    // In a query, a `+` that was not escaped arrives as a space.
    let zone =
        text.len().checked_sub(6).filter(|at| *at >= 19).and_then(|at| text.split_at_checked(at));
    let (text, ahead) = match zone.map(|(time, zone)| (time, zone, zone.as_bytes())) {
        Some((time, zone, [sign @ (b'+' | b' ' | b'-'), _, _, b':', ..])) => {
            let minutes = zone[1..3].parse::<i64>().ok()? * 60 + zone[4..].parse::<i64>().ok()?;
            (time, if *sign == b'-' { -minutes } else { minutes } * 60_000)
        }
        _ => (text, 0),
    };
    let time = humantime::parse_rfc3339_weak(text)
        .or(humantime::parse_rfc3339_weak(&format!("{text}T00:00:00")));
    let ago = || SystemTime::now().checked_sub(humantime::parse_duration(text).ok()?);
    let since_1970 =
        |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or(Duration::ZERO);
    text.parse()
        .ok()
        .or_else(|| Some(since_1970(time.ok().or_else(ago)?).as_millis() as i64 - ahead))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_time_is_read_in_each_of_its_forms() {
        let forms = [
            "86400000",
            "1970-01-02",
            "1970-01-02T00:00:00Z",
            "1970-01-02 00:00:00",
            "1970-01-02T02:30:00+02:30",
            "1970-01-01T19:00:00.000-05:00",
        ];
        assert_eq!(forms.map(super::milliseconds), [Some(86_400_000); 6]);
        assert_eq!(["yesterday", ""].map(super::milliseconds), [None; 2]);
    }
}
