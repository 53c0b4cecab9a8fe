//! The names of metrics: two that the proxy measures, and any that feedback brings.

pub const LATENCY: &str = "modalgate.latency_ms";
pub const ERROR_RATE: &str = "modalgate.error_rate";

/// Lower is better for both.
pub const BUILT_IN: [&str; 2] = [LATENCY, ERROR_RATE];

pub fn check_name(name: &str) -> Result<(), String> {
    if name.trim().is_empty() || name.chars().count() > 100 || name.contains(char::is_control) {
        return Err("`metric` must be a name of 1 to 100 characters, on one line".into());
    }
    if name.starts_with("modalgate.") {
        return Err(format!(
            "`metric` may not start with `modalgate.`; the proxy measures {LATENCY} and {ERROR_RATE}"
        ));
    }
    Ok(())
}
