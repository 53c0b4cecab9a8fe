//! Times a policy's decisions as the proxy makes them: each in a fresh instance.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use serde::Serialize;

use super::cases::Case;
use crate::policy::{Policy, Urgency};

/// For a component that has no cases beside it.
pub const SAMPLE: &str = r#"[[cases]]
name = "text, speech and a picture"
cards = [{ name = "agent", defaultInputModes = ["text/plain", "audio/*"] }]
parts = [
  { text = "It makes this noise, and shows this" },
  { mediaType = "audio/wav", size = "200kB", transcript = "The red light is blinking" },
  { mediaType = "image/png", size = "50kB", transcript = "Error 651" },
]
expect = { agent = "agent" }
"#;

#[derive(Serialize)]
pub struct Timing {
    pub name: String,
    pub decisions: usize,
    pub median_us: f64,
    pub p99_us: f64,
    /// The instance's linear memory when it has decided.
    pub memory_bytes: u64,
}

/// None for a case with no message. Transcripts are at hand after the first decision, which is
/// not counted.
pub async fn time(policy: &Arc<Policy>, case: &Case, budget: Duration) -> Result<Option<Timing>> {
    let Some((input, _)) = &case.input else { return Ok(None) };
    let failed = || format!("{} failed on {:?}", policy.label, case.name);
    let verdict = policy.judge(&case.at).await.result.with_context(failed)?;
    verdict.map_err(|why| anyhow!("it refuses the settings: {why}")).with_context(failed)?;
    policy
        .route(input, &case.at, Urgency::Live)
        .await
        .with_crash_told()
        .result
        .with_context(failed)?;

    let (mut times, mut memory_bytes, began) = (Vec::new(), 0, Instant::now());
    while times.is_empty() || began.elapsed() < budget {
        let started = Instant::now();
        let run = policy.route(input, &case.at, Urgency::Live).await;
        times.push(started.elapsed());
        memory_bytes = run.memory.max(memory_bytes);
        run.result.with_context(failed)?;
    }
    times.sort_unstable();
    let percentile =
        |percent: usize| times[(times.len() - 1) * percent / 100].as_nanos() as f64 / 1000.0;
    Ok(Some(Timing {
        name: case.name.clone(),
        decisions: times.len(),
        median_us: percentile(50),
        p99_us: percentile(99),
        memory_bytes,
    }))
}
