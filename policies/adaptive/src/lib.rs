//! Learns, for each kind of message and of question, whether native routing is worth its cost.

mod belief;
mod change;
mod summary;
mod topics;

use std::collections::BTreeSet;

use belief::Belief;
use exports::modalgate::policy::router::{Decision, Guest, Request};
use modalgate::policy::host;
use modalgate::policy::types::{Action, Modality, Part, Plan};
use policy_heap as _;
use serde::Deserialize;
use topics::Topic;

wit_bindgen::generate!({ path: "../../wit", world: "policy" });
export!(Adaptive);

/// What trying the worse way may cost a message, in standard deviations of the metric. The share of
/// messages that try it stays within these bounds, unless its outcomes suggest a change.
const REGRET: f64 = 0.012;
const EXPLORATION: (f64, f64) = (0.01, 0.05);

/// With no `worth`, the dearer way must gain this many standard deviations.
const USUAL_MARGIN: f64 = 0.1;

/// In standard errors: how far the dearer way must be ahead for an even chance, and how fast its chance then grows.
const CAUTION: f64 = 0.6;
const SHARPNESS: f64 = 2.6;

/// In bytes, how much of a message's text counts as its question.
const QUESTION: usize = 1024;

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
    /// What one unit of `metric` is worth, in the currency of the prices.
    worth: Option<f64>,
    /// Whether it tells questions apart. By default it does.
    questions: Option<bool>,
}

struct Choice {
    is_native: bool,
    options: Option<String>,
    reason: String,
}

impl Guest for Adaptive {
    fn validate(settings: String) -> Result<(), String> {
        let Settings { metric, latency_cost, worth, .. } =
            serde_json::from_str(&settings).map_err(|it| it.to_string())?;
        let is_measured =
            ["modalgate.cost", "modalgate.error_rate", "modalgate.latency_ms"].contains(&&*metric);
        match metric.trim() {
            name if name.is_empty() || name.starts_with("modalgate.") && !is_measured => {
                Err("`metric` must say what to learn from: a metric that feedback brings, modalgate.cost, modalgate.error_rate or modalgate.latency_ms".into())
            }
            _ if latency_cost < 0.0 => Err("`latency_cost` cannot be negative".into()),
            _ if worth.is_some_and(|it| it <= 0.0) => Err("`worth` must be more than zero".into()),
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
        let open = (0..)
            .zip(parts())
            .filter(|(_, (part, accepted))| is_transcodable_file(part) && **accepted);
        let modalities =
            BTreeSet::from_iter(open.clone().map(|(_, (part, _))| name(part.modality)));
        let Choice { is_native, options, reason } = match Vec::from_iter(modalities).join("+") {
            none if none.is_empty() => Choice {
                is_native: true,
                options: None,
                reason: "no part can go either way".into(),
            },
            modalities => {
                let prices = open.map(|(part, _)| host::price(part, index));
                let extra_price = prices.map(|it| it.native - it.as_text.unwrap_or(0.0)).sum();
                let kind = format!("{modalities}/{}", urgency(request.priority));
                let question =
                    (settings.questions != Some(false)).then(|| question(&request)).flatten();
                let topics = question.and_then(|it| topics::near(&kind, &it));
                choose(&topics.unwrap_or(vec![Topic::of_kind(&kind)]), extra_price, &settings)
            }
        };
        let actions = parts().map(|(part, accepted)| {
            match is_transcodable_file(part) && !(*accepted && is_native) {
                true => Action::Transcode(None),
                false => Action::Native,
            }
        });
        Decision::Forward(Plan { agent: index, actions: actions.collect(), reason, options })
    }
}

/// Draws a way for the first of the `topics`. `extra_price` is what native routing costs beyond text.
fn choose(topics: &[Topic], extra_price: f64, settings: &Settings) -> Choice {
    let watches = Vec::from_iter(topics.iter().map(|it| change::read(&it.name)));
    let label = |at: usize, way: usize| {
        format!("{}/{}/{}", topics[at].name, WAYS[way], watches[at][way].round)
    };
    let tallies = |metric: &str| {
        Vec::from_iter(
            (0..topics.len()).map(|at| [0, 1].map(|way| host::outcomes(&label(at, way), metric))),
        )
    };
    let values = tallies(&settings.metric);
    let count = |way: usize| values.iter().map(|it| it[way].count).sum::<u32>();

    let metric = &settings.metric;
    let (chance, how, summary) = if count(0).min(count(1)) < LEAST_VALUES {
        let summary = format!(
            "It tries both ways equally, until each has {LEAST_VALUES} values of {metric}."
        );
        (0.5, "too few values yet".into(), summary)
    } else {
        let Belief { gain, error, variance } = Belief::of(topics, &values);
        let (deviation, mut cost) = (variance.sqrt(), settings.native_cost);
        // An agent may charge only for the usage that it reports, which no price of a part shows.
        let is_metered = extra_price == 0.0 && host::metadata("modalgate.message_prices").is_some();
        let extra_price =
            if is_metered { difference(&tallies("modalgate.cost")) } else { extra_price };
        cost += match settings.worth {
            Some(worth) => extra_price / worth,
            None => USUAL_MARGIN * deviation * sign(extra_price),
        };
        if settings.latency_cost > 0.0 {
            let delay = Belief::of(topics, &tallies("modalgate.latency_ms")).gain;
            cost += settings.latency_cost * delay / 1000.0;
        }
        // For the metrics that the proxy measures, lower is better.
        let better = if settings.metric.starts_with("modalgate.") { -1.0 } else { 1.0 };
        let gain = better * gain - cost;

        let (worse, shift) = (usize::from(gain < 0.0), better * gain.abs().max(deviation / 2.0));
        let watched = [0, 1].map(|way| {
            let shift = if way == worse { shift } else { -shift };
            watches[0][way].after(values[0][way], shift, variance, way == worse)
        });
        if watched != watches[0] {
            change::write(&topics[0].name, watched);
        }
        let least = (REGRET * deviation / gain.abs()).clamp(EXPLORATION.0, EXPLORATION.1);
        let least = (least * watched[worse].suspicion.exp()).min(0.5);
        let chance = 1.0 / (1.0 + (SHARPNESS * (CAUTION * sign(cost) - gain / error)).exp());
        (
            chance.clamp(least, 1.0 - least),
            format!("native gains {gain:+.3} ± {error:.3} after its costs"),
            summary::of(chance >= 0.5, gain + cost, error, cost, metric),
        )
    };
    summary::keep(&topics[0].name, &summary);
    let is_native = uniform() < chance;
    let (way, probability) =
        (usize::from(is_native), if is_native { chance } else { 1.0 - chance });
    let options = serde_json::json!({ "label": label(0, way), "probability": probability });
    let exploring = if probability < 0.5 { "; exploring" } else { "" };
    let reason = format!("{} as {}: {how}{exploring}", topics[0].name, WAYS[way]);
    Choice { is_native, options: Some(options.to_string()), reason }
}

/// The start of the message's text. None if it has none.
fn question(request: &Request) -> Option<String> {
    let texts = (0..).zip(&request.parts).filter(|(_, part)| part.modality == Modality::Text);
    let mut text =
        Vec::from_iter(texts.take(4).filter_map(|(index, _)| host::text(index))).join("\n");
    text.truncate(text.floor_char_boundary(QUESTION));
    (!text.trim().is_empty()).then_some(text)
}

/// The mean natively minus that as text, over all these topics and to a billionth.
fn difference(tallies: &[[host::Tally; 2]]) -> f64 {
    let [text, native] = [0, 1].map(|way| {
        let own = || tallies.iter().map(|it| (f64::from(it[way].count), it[way].mean));
        own().map(|it| it.0 * it.1).sum::<f64>() / own().map(|it| it.0).sum::<f64>().max(1.0)
    });
    ((native - text) * 1e9).round() / 1e9
}

fn sign(number: f64) -> f64 {
    if number == 0.0 { 0.0 } else { number.signum() }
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

/// From 0, and below 1.
fn uniform() -> f64 {
    (wasip2::random::random::get_random_u64() >> 11) as f64 / (1u64 << 53) as f64
}
