//! The names of metrics: those that the proxy measures, and any that feedback brings.

pub const LATENCY: &str = "modalgate.latency_ms";
pub const ERROR_RATE: &str = "modalgate.error_rate";
pub const COST: &str = "modalgate.cost";

/// Lower is better for each.
pub const BUILT_IN: [&str; 3] = [LATENCY, ERROR_RATE, COST];

/// Those that need no prices.
pub const ALWAYS_MEASURED: [&str; 2] = [LATENCY, ERROR_RATE];

const OWN: &str = "modalgate.";

/// Squares of larger values would drown every other unit's, and in the end overflow.
const MAX_VALUE: f64 = 1e15;

/// The metric that is 1 where a judge was to give a message a value of `metric` and has not, and 0 where it has.
pub fn unjudged(metric: &str) -> String {
    format!("{OWN}unjudged.{metric}")
}

/// Whether only the proxy gives it values.
pub fn is_own(name: &str) -> bool {
    name.starts_with(OWN)
}

pub fn check_name(name: &str) -> Result<(), String> {
    if name.trim().is_empty() || name.chars().count() > 100 || name.contains(char::is_control) {
        return Err("`metric` must be a name of 1 to 100 characters, on one line".into());
    }
    if is_own(name) {
        return Err(format!(
            "`metric` may not start with `{OWN}`; the proxy measures {LATENCY}, {ERROR_RATE} and {COST}"
        ));
    }
    Ok(())
}

pub fn is_value(value: f64) -> bool {
    value.abs() <= MAX_VALUE
}
