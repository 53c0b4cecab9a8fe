//! Spends native routing on messages whose priority reaches a threshold, and sends the rest as text.

use exports::modalgate::policy::router::{Decision, Guest, Request};
use modalgate::policy::types::{Action, Modality, Plan};
use policy_heap as _;
use serde::Deserialize;

wit_bindgen::generate!({ path: "../wit-1.1.0", world: "policy" });
export!(PriorityThreshold);

struct PriorityThreshold;

#[derive(Deserialize)]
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

impl Guest for PriorityThreshold {
    fn validate(settings: String) -> Result<(), String> {
        serde_json::from_str::<Settings>(&settings).map(drop).map_err(|error| {
            format!("`threshold` and `default_priority` are the settings, both numbers: {error}")
        })
    }

    fn route(request: Request, settings: String) -> Decision {
        let Settings { threshold, default_priority } =
            serde_json::from_str(&settings).expect("the host validated the settings");
        let priority = request.priority.unwrap_or(default_priority);
        let important = priority >= threshold;

        let (index, agent) = (0..)
            .zip(&request.agents)
            .min_by_key(|(_, agent)| agent.accepts.iter().filter(|accepted| !**accepted).count())
            .expect("the host offers at least one agent");
        let actions = request.parts.iter().zip(&agent.accepts).map(|(part, &accepted)| {
            let transcodable_file = part.transcodable && part.modality != Modality::Data;
            if transcodable_file && !(important && accepted) {
                Action::Transcode(None)
            } else {
                Action::Native
            }
        });
        let relation = if important { "reaches" } else { "is below" };
        Decision::Forward(Plan {
            agent: index,
            actions: actions.collect(),
            reason: format!("priority {priority} {relation} the threshold {threshold}"),
            options: None,
        })
    }
}
