//! Spends native routing on messages whose priority reaches a threshold, and sends the rest as text.

use std::num::NonZero;

use exports::modalgate::policy::router::{Decision, Guest, Request};
use modalgate::policy::host;
use modalgate::policy::types::{Action, Agent, Modality, Plan};
use policy_heap as _;
use serde::Deserialize;

wit_bindgen::generate!({ path: "../../wit", world: "policy" });
export!(PriorityThreshold);

struct PriorityThreshold;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    threshold: f64,
    default_priority: f64,
    convert: bool,
    max_side: Option<NonZero<u32>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { threshold: 0.5, default_priority: 0.5, convert: false, max_side: None }
    }
}

impl Guest for PriorityThreshold {
    fn validate(settings: String) -> Result<(), String> {
        serde_json::from_str::<Settings>(&settings).map(drop).map_err(|error| {
            format!("`threshold` and `default_priority` are the settings, both numbers, with `convert` and `max_side`: {error}")
        })
    }

    fn route(request: Request, settings: String) -> Decision {
        let Settings { threshold, default_priority, convert, max_side } =
            serde_json::from_str(&settings).expect("the host validated the settings");
        let priority = request.priority.unwrap_or(default_priority);
        let important = priority >= threshold;

        let settings = policy_convert::Settings { convert, max_side };
        let formats = |agent: &Agent| {
            Vec::from_iter((0..).zip(&request.parts).zip(&agent.accepts).map(
                |((index, part), &accepted)| {
                    let (is_picture, modes) =
                        (part.modality == Modality::Image, &agent.input_modes);
                    important.then(|| {
                        settings.format(is_picture, accepted, modes, || host::conversions(index))
                    })?
                },
            ))
        };
        let (index, agent, formats) = (0..)
            .zip(&request.agents)
            .map(|(index, agent)| (index, agent, formats(agent)))
            .min_by_key(|(_, agent, formats)| policy_convert::misfits(&agent.accepts, formats))
            .expect("the host offers at least one agent");
        let actions = request.parts.iter().zip(&agent.accepts).zip(&formats).map(
            |((part, &accepted), format)| {
                let transcodable_file = part.transcodable && part.modality != Modality::Data;
                if transcodable_file && !(important && (accepted || format.is_some())) {
                    Action::Transcode(None)
                } else {
                    Action::Native
                }
            },
        );
        let relation = if important { "reaches" } else { "is below" };
        Decision::Forward(Plan {
            agent: index,
            actions: actions.collect(),
            reason: format!("priority {priority} {relation} the threshold {threshold}"),
            options: settings.options(&formats),
        })
    }
}
