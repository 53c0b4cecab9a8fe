//! Never sends raw audio to an agent whose card does not promise to discard it. Run it as a guard.
//!
//! The promise is an entry in the card's `capabilities.extensions` whose URI is the `extension`
//! setting. Without it, audio travels as a transcript. Video has a sound track and a file of
//! unknown type could be anything, so both count as audio, and are refused if they cannot be
//! transcoded. Other parts are routed as capability-only routes them.

mod modalgate;

use modalgate::{Agent, Decision, Modality, Part, RefusalKind, Request};
use modalgate::{as_text, forward, native, reject};

modalgate::policy!(route);

#[derive(serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    extension: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self { extension: "urn:modalgate:discards-audio".into() }
    }
}

fn route(request: &Request, settings: &Settings) -> Decision {
    let Request { parts, agents, .. } = request;
    let (agent, trusted) = agents
        .iter()
        .map(|agent| (agent, promises(agent, &settings.extension)))
        .min_by_key(|&(agent, trusted)| parts.iter().filter(|it| !fits(it, agent, trusted)).count())
        .expect("the host offers at least one agent");

    let name = &agent.name;
    if !trusted && let Some(part) = parts.iter().find(|it| may_be_audio(it) && !it.transcodable) {
        let kind = &part.media_type;
        let message =
            format!("{name} does not promise to discard audio, and {kind} cannot be transcribed");
        return reject(message, RefusalKind::Content);
    }
    let act = |part| if fits(part, agent, trusted) { native() } else { as_text(part) };
    let promise = if trusted { "promises" } else { "does not promise" };
    let reason = format!("{name} {promise} to discard audio");
    forward(parts.iter().map(act)).agent(agent).reason(reason).into()
}

/// Whether the agent may get the part as it came.
fn fits(part: &Part, agent: &Agent, trusted: bool) -> bool {
    agent.accepts(part) && (trusted || !may_be_audio(part))
}

fn may_be_audio(part: &Part) -> bool {
    matches!(part.modality, Modality::Audio | Modality::Video)
        || part.media_type == "application/octet-stream"
}

fn promises(agent: &Agent, extension: &str) -> bool {
    let card = agent.card().unwrap_or_default();
    let mut extensions = card["capabilities"]["extensions"].as_array().into_iter().flatten();
    extensions.any(|declared| declared["uri"] == extension)
}
