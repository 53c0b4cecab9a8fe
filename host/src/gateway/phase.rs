//! Names an experiment's phase after everything that decides what its units experience.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::route::PolicyConfig;
use crate::config::ExperimentConfig;
use crate::experiment::{Arm, Design, fingerprint};
use crate::transcode::Choice;

/// `routings` holds each agent's name, in order, with its routing in each arm.
///
/// Replicas must agree on the hash, and a release that changed it would split running experiments.
pub fn design(
    name: &str,
    config: &ExperimentConfig,
    routings: &[(&String, Vec<Arc<PolicyConfig>>)],
) -> Design {
    let in_arm = |index: usize| routings.iter().map(move |(agent, arms)| (*agent, &arms[index]));
    let numbered = || config.arms.iter().enumerate();
    let served: Vec<Value> = numbered()
        .map(|(index, _)| in_arm(index).map(|(agent, it)| (agent, facts(it))).collect())
        .collect();
    let arms = numbered().map(|(index, arm)| {
        let labels: BTreeSet<&str> =
            in_arm(index).map(|(_, it)| it.policy.version.label.as_str()).collect();
        Arm {
            name: arm.name.clone(),
            weight: arm.weight,
            policy: Vec::from_iter(labels).join(", "),
            members: arm.members.clone(),
        }
    });
    Design {
        name: name.to_owned(),
        phase: fingerprint(
            numbered().map(|(index, arm)| json!([arm.name, arm.weight, served[index]])).collect(),
        ),
        versions: numbered()
            .map(|(index, arm)| {
                (arm.name.clone(), fingerprint(json!([arm.name, index == 0, served[index]])))
            })
            .collect(),
        agents: config.agents.clone(),
        arms: arms.collect(),
        metric: config.metric.clone(),
        lower_is_better: config.lower_is_better(),
        alpha: config.alpha,
        planned_units: config.planned_units,
        guardrail: config.guardrail,
        segments: config.segments.clone(),
        hold: config.hold(),
        rollout: config.rollout(),
    }
}

pub fn facts(PolicyConfig { policy, fallback, transcoders, members }: &PolicyConfig) -> Value {
    let fallback = fallback.as_ref().map(|fallback| fallback.version.id_in_phases());
    let facts = [
        json!(policy.version.id_in_phases()),
        json!(policy.at.settings),
        json!(fallback),
        transcoders_facts(transcoders),
    ];
    facts.into_iter().chain(members.iter().map(|members| json!(members))).collect()
}

fn transcoders_facts(choice: &Choice) -> Value {
    let facts = choice.settings().map(|(modality, it)| {
        // A model's folder may lie elsewhere on each replica, so only its last name counts.
        let model = it.model.as_ref().and_then(|model| model.rsplit('/').next());
        let mut facts = match &it.agent {
            Some(agent) => json!([it.kind(), agent, transcoders_facts(&choice.within(agent))]),
            None => json!([it.kind(), model, it.language, it.prompt, it.short_windows]),
        };
        if let Some((facts, quantize)) = facts.as_array_mut().zip(it.quantize) {
            facts.push(quantize.into());
        }
        (modality.name(), facts)
    });
    facts.collect()
}
