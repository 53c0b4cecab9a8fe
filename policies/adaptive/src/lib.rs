//! Learns, for each kind of message, whether native routing is worth its cost, by Thompson sampling.

mod change;

use std::collections::BTreeSet;

use change::Memory;
use exports::modalgate::policy::router::{Decision, Guest, Request};
use modalgate::policy::host::{self, Tally};
use modalgate::policy::types::{Action, Modality, Part, Plan};
use policy_heap as _;
use serde::Deserialize;

wit_bindgen::generate!({ path: "../../wit", world: "policy" });
export!(Adaptive);

/// The share of messages that go the way that looks worse, so that a change can be seen.
const EXPLORATION: f64 = 0.05;

/// Until both ways have this many values, a coin decides.
const LEAST_VALUES: u32 = 10;

const WAYS: [&str; 2] = ["text", "native"];

struct Adaptive;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    metric: String,
    /// The gain in `metric` that native routing must bring.
    native_cost: f64,
    /// What a second of latency costs, in `metric`.
    latency_cost: f64,
}

impl Guest for Adaptive {
    fn validate(settings: String) -> Result<(), String> {
        let Settings { metric, latency_cost, .. } =
            serde_json::from_str(&settings).map_err(|it| it.to_string())?;
        let is_measured =
            ["modalgate.error_rate", "modalgate.latency_ms"].contains(&metric.as_str());
        match metric.trim() {
            name if name.is_empty() || name.starts_with("modalgate.") && !is_measured => {
                Err("`metric` must say what to learn from: a metric that feedback brings, modalgate.error_rate or modalgate.latency_ms".into())
            }
            _ if latency_cost < 0.0 => Err("`latency_cost` cannot be negative".into()),
            _ => Ok(()),
        }
    }

    fn route(request: Request, settings: String) -> Decision {
        let settings: Settings =
            serde_json::from_str(&settings).expect("the host validated the settings");
        let agents = (0..).zip(&request.agents);
        let best = agents.min_by_key(|(_, agent)| agent.accepts.iter().filter(|it| !**it).count());
        let (index, agent) = best.expect("the host offers an agent");
        let parts = || request.parts.iter().zip(&agent.accepts);

        // There is a choice only for the files that can go either way.
        let open = parts().filter(|(part, accepted)| is_transcodable_file(part) && **accepted);
        let modalities = BTreeSet::from_iter(open.map(|(part, _)| name(part.modality)));
        let (way, label, reason) = match Vec::from_iter(modalities).join("+") {
            none if none.is_empty() => (1, None, "no part can go either way".into()),
            modalities => choose(&format!("{modalities}/{}", urgency(request.priority)), &settings),
        };
        let actions = parts().map(|(part, accepted)| {
            match is_transcodable_file(part) && !(*accepted && way == 1) {
                true => Action::Transcode(None),
                false => Action::Native,
            }
        });
        let options = label.map(|label| serde_json::json!({ "label": label }).to_string());
        Decision::Forward(Plan { agent: index, actions: actions.collect(), reason, options })
    }
}

/// An index into [`WAYS`], its label, and the reason.
fn choose(
    kind: &str,
    Settings { metric, native_cost, latency_cost }: &Settings,
) -> (usize, Option<String>, String) {
    let memory = Memory::of(kind);
    let labels = WAYS.map(|way| memory.label(kind, way));
    let tallies = labels.each_ref().map(|label| host::outcomes(label, metric));
    let (way, how) = if tallies.iter().any(|tally| tally.count < LEAST_VALUES) {
        (usize::from(uniform() < 0.5), "too few values yet".into())
    } else {
        // For the two metrics that the proxy measures, lower is better.
        let sign = if metric.starts_with("modalgate.") { -1.0 } else { 1.0 };
        let delay = |way: usize| host::outcomes(&labels[way], "modalgate.latency_ms").mean / 1000.0;
        let delay_cost =
            if *latency_cost > 0.0 { latency_cost * (delay(1) - delay(0)) } else { 0.0 };
        let gain = sign * (tallies[1].mean - tallies[0].mean) - native_cost - delay_cost;

        // Both ways take the larger variance, since a run of equal values says too little of its own.
        let variance = tallies[0].variance.max(tallies[1].variance);
        let error = tallies
            .iter()
            .map(|Tally { count, .. }| variance / f64::from(*count))
            .sum::<f64>()
            .sqrt();
        let (best, explores) = (usize::from(gain >= 0.0), uniform() < EXPLORATION);
        let way = if explores { 1 - best } else { usize::from(gain + error * normal() >= 0.0) };
        if way != best {
            memory.watch(kind, &labels[way], tallies[way], variance);
        }
        (
            way,
            format!(
                "native gains {gain:+.3} ± {error:.3} after its costs{}",
                if explores { "; exploring" } else { "" }
            ),
        )
    };
    (way, Some(labels[way].clone()), format!("{kind} as {}: {how}", WAYS[way]))
}

fn is_transcodable_file(part: &Part) -> bool {
    part.transcodable && part.modality != Modality::Data
}

fn name(modality: Modality) -> &'static str {
    ["text", "data", "audio", "image", "video", "file"][modality as usize]
}

/// The nearest of the priorities that have names.
fn urgency(priority: Option<f64>) -> &'static str {
    let quarters = (priority.unwrap_or(0.5) * 4.0).round().clamp(1.0, 4.0);
    ["low", "normal", "high", "urgent"][quarters as usize - 1]
}

/// Above 0, and at most 1.
fn uniform() -> f64 {
    ((wasip2::random::random::get_random_u64() >> 11) + 1) as f64 / (1u64 << 53) as f64
}

/// By the Box–Muller transform.
fn normal() -> f64 {
    (-2.0 * uniform().ln()).sqrt() * (std::f64::consts::TAU * uniform()).cos()
}
