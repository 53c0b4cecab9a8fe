//! Sends a part natively when the agent's card accepts it, and as text otherwise.

use std::num::NonZero;

use exports::modalgate::policy::router::{Decision, Guest, Request};
use modalgate::policy::host;
use modalgate::policy::types::{Action, Agent, Modality, Plan};
use policy_heap as _;
use serde::Deserialize;

wit_bindgen::generate!({ path: "../../wit", world: "policy" });
export!(CapabilityOnly);

struct CapabilityOnly;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    convert: bool,
    max_side: Option<NonZero<u32>>,
}

impl Guest for CapabilityOnly {
    fn validate(settings: String) -> Result<(), String> {
        serde_json::from_str::<Settings>(&settings).map(drop).map_err(|error| {
            format!("the settings are `convert`, true or false, and `max_side`, in pixels: {error}")
        })
    }

    fn route(request: Request, settings: String) -> Decision {
        let Settings { convert, max_side } =
            serde_json::from_str(&settings).expect("the host validated the settings");
        let settings = policy_convert::Settings { convert, max_side };
        let formats = |agent: &Agent| {
            Vec::from_iter((0..).zip(&request.parts).zip(&agent.accepts).map(
                |((index, part), &accepted)| {
                    let is_picture = part.modality == Modality::Image;
                    settings.format(is_picture, accepted, &agent.input_modes, || {
                        host::conversions(index)
                    })
                },
            ))
        };
        let (index, agent, formats) = (0..)
            .zip(&request.agents)
            .map(|(index, agent)| (index, agent, formats(agent)))
            .min_by_key(|(_, agent, formats)| policy_convert::misfits(&agent.accepts, formats))
            .expect("the host offers at least one agent");

        // Cards often under-declare, so data parts and files that nothing can transcode go as they are.
        let actions = request.parts.iter().zip(&agent.accepts).zip(&formats).map(
            |((part, &accepted), format)| {
                if accepted
                    || format.is_some()
                    || !part.transcodable
                    || part.modality == Modality::Data
                {
                    Action::Native
                } else {
                    Action::Transcode(None)
                }
            },
        );
        Decision::Forward(Plan {
            agent: index,
            actions: actions.collect(),
            reason: "native where the card accepts the part".into(),
            options: settings.options(&formats),
        })
    }
}
