//! Picks the member whose skills are closest in meaning to the message. Parts go as in capability-only.

use exports::modalgate::policy::router::{Decision, Guest, Request};
use modalgate::policy::host::{self, Level};
use modalgate::policy::types::{Action, Modality, Plan};
use policy_heap as _;
use serde::Deserialize;
use serde_json::Value;

wit_bindgen::generate!({ path: "../../wit", world: "policy" });
export!(Semantic);

struct Semantic;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    min_score: Option<f32>,
    /// The member for a message that is like no skill.
    default: Option<String>,
}

impl Guest for Semantic {
    fn validate(settings: String) -> Result<(), String> {
        let Settings { min_score, .. } =
            serde_json::from_str(&settings).map_err(|it| it.to_string())?;
        let is_cosine = min_score.is_none_or(|score| (-1.0..=1.0).contains(&score));
        is_cosine.then_some(()).ok_or("`min_score` must be from -1 to 1".into())
    }

    fn route(request: Request, settings: String) -> Decision {
        let Settings { min_score, default } =
            serde_json::from_str(&settings).expect("the host validated the settings");
        let (agent, reason) = match closest(&request) {
            Ok((agent, score, skill)) if Some(score) >= min_score => {
                (agent, format!("{score:.2} to {skill:?}"))
            }
            found => {
                let why = found.map_or_else(
                    |why| why,
                    |(_, score, _)| format!("the best score is {score:.2}"),
                );
                match request.agents.iter().position(|agent| Some(&agent.name) == default.as_ref())
                {
                    Some(agent) => (agent, format!("the default, since {why}")),
                    None => (0, format!("the first on offer, since {why}")),
                }
            }
        };
        let actions =
            request.parts.iter().zip(&request.agents[agent].accepts).map(|(part, accepted)| {
                let stays = *accepted || !part.transcodable || part.modality == Modality::Data;
                if stays { Action::Native } else { Action::Transcode(None) }
            });
        Decision::Forward(Plan {
            agent: agent as u32,
            actions: actions.collect(),
            reason,
            options: None,
        })
    }
}

/// The agent, its score, and the words of its card that earned it.
fn closest(request: &Request) -> Result<(usize, f32, String), String> {
    if request.agents.len() == 1 {
        return Err("there is no other".into());
    }
    let text = words(request).ok_or("the message has no words")?;
    let phrases = (0..request.agents.len())
        .flat_map(|agent| phrases(agent).into_iter().map(move |it| (agent, it)));
    let (agents, phrases): (Vec<_>, Vec<_>) = phrases.unzip();
    let scores =
        host::similarity(&text, &phrases).inspect_err(|why| host::log(Level::Warn, why))?;
    // In reverse, so that the first of equals wins.
    let best = scores.into_iter().enumerate().rev().max_by(|one, other| one.1.total_cmp(&other.1));
    let (index, score) = best.ok_or("no card describes a skill")?;
    Ok((agents[index], score, phrases[index].clone()))
}

/// The message's text or, if it has none, what is said in it.
fn words(request: &Request) -> Option<String> {
    let of = |modality: Modality, read: fn(u32) -> Option<String>| {
        let parts = (0..).zip(&request.parts).filter(|(_, part)| part.modality == modality);
        Some(Vec::from_iter(parts.filter_map(|(index, _)| read(index))).join("\n"))
            .filter(|it| !it.trim().is_empty())
    };
    of(Modality::Text, host::text)
        .or_else(|| of(Modality::Audio, |part| host::transcript(part, None).ok()))
}

/// Each skill's name, description and examples or, with no skills, the card's description.
fn phrases(agent: usize) -> Vec<String> {
    let card: Value = host::card(agent as u32).and_then(|it| it.parse().ok()).unwrap_or_default();
    let skills = card["skills"].as_array().map_or(&[][..], Vec::as_slice);
    let phrases = skills.iter().flat_map(|skill| {
        [&skill["name"], &skill["description"]]
            .into_iter()
            .chain(skill["examples"].as_array().into_iter().flatten())
    });
    let phrases =
        phrases.chain(skills.is_empty().then_some(&card["description"])).filter_map(Value::as_str);
    phrases.filter(|it| !it.trim().is_empty()).map(String::from).collect()
}
