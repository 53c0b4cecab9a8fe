//! Never sends raw audio to an agent whose card does not promise to discard it. Run it as a guard.
//!
//! The promise is an entry in the card's `capabilities.extensions` whose URI is the `extension`
//! setting. Without it, audio travels as a transcript. Video has a sound track and a file of
//! unknown type could be anything, so both count as audio, and are refused if they cannot be
//! transcoded. Other parts are routed as capability-only routes them.

use exports::modalgate::policy::router::{Decision, Guest, Request};
use modalgate::policy::host;
use modalgate::policy::types::{Action, Modality, Part, Plan, Refusal, RefusalKind};
use serde::Deserialize;
use serde_json::Value;

wit_bindgen::generate!({ path: "wit", world: "policy" });
export!(Router);

struct Router;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    extension: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self { extension: "urn:modalgate:discards-audio".into() }
    }
}

impl Guest for Router {
    fn validate(settings: String) -> Result<(), String> {
        serde_json::from_str::<Settings>(&settings).map(drop).map_err(|error| error.to_string())
    }

    fn route(request: Request, settings: String) -> Decision {
        let Settings { extension } =
            serde_json::from_str(&settings).expect("the host validated the settings");
        let (index, agent, trusted) = (0..)
            .zip(&request.agents)
            .map(|(index, agent)| (index, agent, promises(index, &extension)))
            .min_by_key(|(_, agent, trusted)| {
                let parts = request.parts.iter().zip(&agent.accepts);
                parts
                    .filter(|(part, accepted)| !**accepted || (may_be_audio(part) && !trusted))
                    .count()
            })
            .expect("the host offers at least one agent");

        let mut actions = Vec::new();
        for (part, &accepted) in request.parts.iter().zip(&agent.accepts) {
            let withhold = may_be_audio(part) && !trusted;
            if withhold && !part.transcodable {
                let message = format!(
                    "{} does not promise to discard audio, and {} cannot be transcribed",
                    agent.name, part.media_type
                );
                return Decision::Reject(Refusal { kind: RefusalKind::Content, message });
            }
            let unreadable = !accepted && part.transcodable && part.modality != Modality::Data;
            actions.push(if withhold || unreadable {
                Action::Transcode(None)
            } else {
                Action::Native
            });
        }
        let reason = format!(
            "{} {} to discard audio",
            agent.name,
            if trusted { "promises" } else { "does not promise" }
        );
        Decision::Forward(Plan { agent: index, actions, reason, options: None })
    }
}

fn may_be_audio(part: &Part) -> bool {
    matches!(part.modality, Modality::Audio | Modality::Video)
        || part.media_type == "application/octet-stream"
}

fn promises(agent: u32, extension: &str) -> bool {
    let card: Value = host::card(agent).and_then(|json| json.parse().ok()).unwrap_or_default();
    let mut extensions = card["capabilities"]["extensions"].as_array().into_iter().flatten();
    extensions.any(|declared| declared["uri"] == extension)
}
