//! Never sends raw audio to an agent whose card does not promise to discard it. Run it as a guard.
//!
//! The promise is an entry in the card's `capabilities.extensions` whose URI is the `extension`
//! setting. Without it, audio travels as a transcript. Whatever may hold sound counts as audio, and
//! is refused if it cannot be transcoded: video, a file given by URL, whose type is only the
//! sender's word, and any other file but a picture, a text or a PDF. A `data:` URL of audio or video
//! in a data part or in metadata is refused too. Links and bare base64 in those places, or in text,
//! are not recognised. Other parts are routed as capability-only routes them.

mod modalgate;

use modalgate::{Agent, Decision, Modality, Part, RefusalKind, Request, Stage};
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
    let promised = |agent: &Agent| promises(agent, &settings.extension);
    // A `request` guard does not pick the agent, so any of the candidates may get the message.
    let doubted = agents.iter().find(|it| request.stage() == Stage::Request && !promised(it));
    let (agent, trusted) = agents
        .iter()
        .map(|agent| (agent, doubted.is_none() && promised(agent)))
        .min_by_key(|&(agent, trusted)| parts.iter().filter(|it| !fits(it, agent, trusted)).count())
        .expect("the host offers at least one agent");

    let name = &doubted.unwrap_or(agent).name;
    if !trusted && let Some(part) = parts.iter().find(|it| may_be_audio(it) && !it.transcodable) {
        let kind = &part.media_type;
        let message =
            format!("{name} does not promise to discard audio, and {kind} cannot be transcribed");
        return reject(message, RefusalKind::Content);
    }
    if !trusted && embeds_audio(request) {
        let message = format!("{name} does not promise to discard audio; send it as a file part");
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
    match part.modality {
        Modality::Audio | Modality::Video => true,
        _ if part.url.is_some() => true,
        Modality::File => {
            !part.media_type.starts_with("text/") && part.media_type != "application/pdf"
        }
        Modality::Text | Modality::Data | Modality::Image => false,
    }
}

/// Whether a `data:` URL holds sound where no transcoder would find it.
fn embeds_audio(request: &Request) -> bool {
    let data = request.parts.iter().filter_map(Part::data).map(|it| it.to_string());
    let is_file_url =
        |path: &str| path.starts_with("parts.") && path.split('.').nth(2) == Some("url");
    let fields = request.fields().into_iter().filter(|it| !is_file_url(&it.path));
    let mut texts = data.chain(fields.map(|it| it.value)).map(|it| it.to_ascii_lowercase());
    texts.any(|text| text.contains("data:audio/") || text.contains("data:video/"))
}

fn promises(agent: &Agent, extension: &str) -> bool {
    let card = agent.card().unwrap_or_default();
    let mut extensions = card["capabilities"]["extensions"].as_array().into_iter().flatten();
    extensions.any(|declared| declared["uri"] == extension)
}
