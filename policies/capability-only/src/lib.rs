//! Sends a part natively when the agent's card accepts it, and as text otherwise.

use exports::modalgate::policy::router::{Decision, Guest, Request};
use modalgate::policy::types::{Action, Agent, Modality, Part, Plan};
use policy_heap as _;

wit_bindgen::generate!({ path: "../wit-1.1.0", world: "policy" });
export!(CapabilityOnly);

struct CapabilityOnly;

impl Guest for CapabilityOnly {
    fn validate(settings: String) -> Result<(), String> {
        if settings == "{}" { Ok(()) } else { Err("capability-only takes no settings".into()) }
    }

    fn route(request: Request, _settings: String) -> Decision {
        let (index, agent) = (0..)
            .zip(&request.agents)
            .min_by_key(|(_, agent)| unaccepted(agent))
            .expect("the host offers at least one agent");
        Decision::Forward(Plan {
            agent: index,
            actions: request.parts.iter().zip(&agent.accepts).map(action).collect(),
            reason: "native where the card accepts the part".into(),
            options: None,
        })
    }
}

fn unaccepted(agent: &Agent) -> usize {
    agent.accepts.iter().filter(|accepted| !**accepted).count()
}

/// Cards often under-declare, so data parts and files that nothing can transcode go as they are.
fn action((part, &accepted): (&Part, &bool)) -> Action {
    if accepted || !part.transcodable || part.modality == Modality::Data {
        Action::Native
    } else {
        Action::Transcode(None)
    }
}
