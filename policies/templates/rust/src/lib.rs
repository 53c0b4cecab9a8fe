//! Spends native routing on messages whose priority reaches a threshold, and sends the rest as text.

mod modalgate;

use modalgate::{Decision, Request, as_text, forward, native};

modalgate::policy!(route);

#[derive(serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    threshold: f64,
    default_priority: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { threshold: 0.5, default_priority: 0.5 }
    }
}

fn route(request: &Request, settings: &Settings) -> Decision {
    let priority = request.priority.unwrap_or(settings.default_priority);
    let important = priority >= settings.threshold;
    let agent = request.best_agent();
    let act = |part| if important && agent.accepts(part) { native() } else { as_text(part) };
    let relation = if important { "reaches" } else { "is below" };
    let reason = format!("priority {priority} {relation} the threshold {}", settings.threshold);
    forward(request.parts.iter().map(act)).agent(agent).reason(reason).into()
}
