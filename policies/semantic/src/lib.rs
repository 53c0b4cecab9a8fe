//! Picks the member whose skills are closest in meaning to the message. Parts go as in capability-only.

mod passages;

use exports::modalgate::policy::router::{Decision, Guest, Request};
use modalgate::policy::host::{self, Level};
use modalgate::policy::types::{Action, Modality, Plan, Refusal, RefusalKind};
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
        let Settings { min_score, default } =
            serde_json::from_str(&settings).map_err(|it| it.to_string())?;
        let members: Option<Vec<String>> =
            host::metadata("modalgate.agents").and_then(|it| serde_json::from_str(&it).ok());
        if let Some((default, members)) = default.zip(members).filter(|(it, all)| !all.contains(it))
        {
            return Err(format!(
                "`default` is {default:?}, which is none of {}",
                members.join(", ")
            ));
        }
        let is_cosine = min_score.is_none_or(|score| (-1.0..=1.0).contains(&score));
        is_cosine.then_some(()).ok_or("`min_score` must be from -1 to 1".into())
    }

    fn route(request: Request, settings: String) -> Decision {
        let Settings { min_score, default } =
            serde_json::from_str(&settings).expect("the host validated the settings");
        let offered = request.agents.iter().position(|agent| Some(&agent.name) == default.as_ref());
        let (agent, reason) = match (closest(&request), offered) {
            // Where the default cannot take the message, a poor match is still the best guess.
            (Ok((agent, score, skill)), _)
                if Some(score) >= min_score || (default.is_some() && offered.is_none()) =>
            {
                (agent, format!("{score:.2} to {skill:?}"))
            }
            (Err(Miss::Failed(why)), None) => {
                let message = format!("no agent can be picked, since {why}");
                return Decision::Reject(Refusal { kind: RefusalKind::Overloaded, message });
            }
            (found, offered) => {
                let why = match found {
                    Ok((_, score, _)) => format!("the best score is {score:.2}"),
                    Err(Miss::Failed(why)) => why,
                    Err(Miss::Nothing(why)) => why.into(),
                };
                let whom = if offered.is_some() { "the default" } else { "the first on offer" };
                (offered.unwrap_or(0), format!("{whom}, since {why}"))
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

/// Why no skill is closest.
enum Miss {
    /// There is nothing to compare.
    Nothing(&'static str),
    /// The embedder has failed, so the answer is unknown.
    Failed(String),
}

/// The agent, its score, and the words of its card that earned it.
fn closest(request: &Request) -> Result<(usize, f32, String), Miss> {
    if request.agents.len() == 1 {
        return Err(Miss::Nothing("there is no other"));
    }
    let text = words(request)?;
    let phrases = (0..request.agents.len())
        .flat_map(|agent| phrases(agent).into_iter().map(move |it| (agent, it)));
    let (agents, phrases): (Vec<_>, Vec<_>) = phrases.unzip();
    let mut scores = Vec::new();
    for passage in passages::of(&text) {
        let found =
            host::similarity(&passage, &phrases).inspect_err(|why| host::log(Level::Warn, why));
        scores.extend(found.map_err(Miss::Failed)?.into_iter().enumerate());
    }
    // In reverse, so that the first of equals wins.
    let best = scores.into_iter().rev().max_by(|one, other| one.1.total_cmp(&other.1));
    let (index, score) = best.ok_or(Miss::Nothing("no card describes a skill"))?;
    Ok((agents[index], score, phrases[index].clone()))
}

/// The message's text or, if it has none, what is said in it.
fn words(request: &Request) -> Result<String, Miss> {
    let parts = |modality| (0..).zip(&request.parts).filter(move |(_, it)| it.modality == modality);
    let mut text =
        Vec::from_iter(parts(Modality::Text).filter_map(|it| host::text(it.0))).join("\n");
    if text.trim().is_empty() {
        let heard = parts(Modality::Audio).filter_map(|(at, _)| host::transcript(at, None).ok());
        text = Vec::from_iter(heard).join("\n");
    }
    Some(text).filter(|it| !it.trim().is_empty()).ok_or(Miss::Nothing("the message has no words"))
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
