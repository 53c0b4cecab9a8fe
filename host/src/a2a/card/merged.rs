//! A group's card, made from those of its members.

use serde_json::{Map, Value, json};

use super::{Card, items, security, served};

impl Card {
    /// `members` are names with [presentable](Card::presentable) cards. The group takes and gives
    /// what any member does, and has a capability only if all have it.
    pub fn merged(name: &str, description: Option<&str>, mut members: Vec<(&str, Value)>) -> Value {
        let mut skills: Vec<Value> = Vec::new();
        for (member, card) in &mut members {
            let defaults = [
                ("inputModes", card["defaultInputModes"].clone()),
                ("outputModes", card["defaultOutputModes"].clone()),
            ];
            for skill in served::skills(card) {
                for (key, modes) in &defaults {
                    if items(&skill[key]).next().is_none() {
                        skill[key] = modes.clone();
                    }
                }
                if skills.iter().any(|other| other["id"] == skill["id"]) {
                    skill["id"] =
                        format!("{member}.{}", skill["id"].as_str().unwrap_or_default()).into();
                }
                skills.push(skill.clone());
            }
        }

        let cards = || members.iter().map(|(_, card)| card);
        let union = |pointer: &str, key: fn(&Value) -> &Value| {
            let mut union: Vec<&Value> = Vec::new();
            for item in cards().filter_map(|card| card.pointer(pointer)).flat_map(items) {
                if union.iter().all(|known| key(known) != key(item)) {
                    union.push(item);
                }
            }
            json!(union)
        };
        let all = |capability: &str| cards().all(|card| card["capabilities"][capability] == true);
        let names: Vec<&str> = members.iter().map(|(name, _)| *name).collect();
        let listing = format!("A group of agents: {}", names.join(", "));
        let mut card = json!({
            "name": name,
            "description": description.unwrap_or(&listing),
            "version": cards().filter_map(|card| card["version"].as_str()).collect::<Vec<_>>().join("+"),
            "capabilities": {
                "streaming": all("streaming"),
                "pushNotifications": all("pushNotifications"),
                "extensions": union("/capabilities/extensions", |it| &it["uri"]),
            },
            "defaultInputModes": union("/defaultInputModes", |it| it),
            "defaultOutputModes": union("/defaultOutputModes", |it| it),
            "skills": skills,
        });
        let schemes =
            cards().rev().filter_map(|card| card["securitySchemes"].as_object()).flatten();
        let schemes: Map<_, _> =
            schemes.map(|(name, scheme)| (name.clone(), scheme.clone())).collect();
        if !schemes.is_empty() {
            card["securitySchemes"] = schemes.into();
            card["security"] = union("/security", |it| it);
            security::restate(&mut card);
        }
        card
    }
}
