//! Turns every part into text, whatever the agent accepts: the baseline for experiments.

use exports::modalgate::policy::router::{Decision, Guest, Request};
use modalgate::policy::types::{Action, Modality, Plan, Refusal, RefusalKind};
use policy_heap as _;

wit_bindgen::generate!({ path: "../../wit", world: "policy" });
export!(TextBottleneck);

struct TextBottleneck;

impl Guest for TextBottleneck {
    fn validate(settings: String) -> Result<(), String> {
        if settings == "{}" { Ok(()) } else { Err("text-bottleneck takes no settings".into()) }
    }

    fn route(request: Request, _settings: String) -> Decision {
        let mut actions = Vec::new();
        for (index, part) in request.parts.iter().enumerate() {
            actions.push(match part.modality {
                Modality::Text => Action::Native,
                _ if part.transcodable => Action::Transcode(None),
                _ => {
                    let message = format!(
                        "part {index} ({}) cannot be turned into text, and only text is forwarded",
                        part.media_type
                    );
                    return Decision::Reject(Refusal { kind: RefusalKind::Content, message });
                }
            });
        }
        let (agent, _) = (0..)
            .zip(&request.agents)
            .min_by_key(|(_, agent)| agent.accepts.iter().filter(|accepted| !**accepted).count())
            .expect("the host offers at least one agent");
        let reason = "everything travels as text".into();
        Decision::Forward(Plan { agent, actions, reason, options: None })
    }
}
