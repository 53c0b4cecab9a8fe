//! The window in which a message is counted.

use std::time::{Duration, UNIX_EPOCH};

const DAY: u64 = 86_400;

/// The most that `count` takes.
const LONGEST: u64 = u32::MAX as u64;

pub struct Window {
    /// Sets a calendar month's counter apart. Empty for any other window.
    pub name: String,
    /// For `count`.
    pub seconds: u32,
    /// Until it ends.
    pub left: u64,
}

impl Window {
    /// The one that `setting` describes, at `now` seconds since 1970.
    pub fn at(setting: &str, now: u64) -> Result<Self, String> {
        if matches!(&*setting.replace(' ', ""), "month" | "1month" | "1months" | "1M") {
            return Ok(Self::month(now));
        }
        let length = humantime::parse_duration(setting).ok().filter(|it| it.subsec_nanos() == 0);
        match length.map(|it| it.as_secs()) {
            // The parser takes a month for 30.44 days, and a year for 365.25.
            Some(seconds @ 1..=LONGEST) if !setting.replace("day", "").contains(['M', 'y']) && !setting.contains("month") => {
                Ok(Self { name: String::new(), seconds: seconds as u32, left: seconds - now % seconds })
            }
            _ => Err(r#"`window` must be "month", or up to 49710 days in whole seconds, such as "1m" or "1d""#.into()),
        }
    }

    fn month(now: u64) -> Self {
        let name = |day: u64| {
            humantime::format_rfc3339(UNIX_EPOCH + Duration::from_secs(day * DAY)).to_string()[..7]
                .to_owned()
        };
        let (today, month) = (now / DAY, name(now / DAY));
        let first = (0..=today).rev().take_while(|day| name(*day) == month).last().unwrap_or(today);
        let next = (today..today + 32).find(|day| name(*day) != month).unwrap_or(today + 1);
        // The shortest of the host's windows that holds the whole month, so that the counter expires soon after.
        let days =
            (next - first..next).find(|days| first / days == (next - 1) / days).unwrap_or(next);
        Self { name: month + " ", seconds: (days * DAY) as u32, left: next * DAY - now }
    }
}
