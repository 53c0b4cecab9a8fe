//! A group's card, made from those of its members.

use serde_json::{Map, Value, json};

use super::model::{Card, items};
use super::{security, served};

impl Card {
    /// `members` are names with [presentable](Card::presentable) cards. The group takes and gives
    /// what any member does, and has a capability only if all have it.
    pub fn merged(name: &str, description: Option<&str>, mut members: Vec<(&str, Value)>) -> Value {
        let (mut skills, mut schemes) = (Vec::<Value>::new(), Map::new());
        for (member, card) in &mut members {
            for (name, scheme) in card["securitySchemes"].as_object().cloned().unwrap_or_default() {
                if *schemes.entry(&name).or_insert(scheme.clone()) != scheme {
                    let own = format!("{member}.{name}");
                    security::rename(card, &name, &own);
                    served::skills(card).for_each(|skill| security::rename(skill, &name, &own));
                    schemes.insert(own, scheme);
                }
            }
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
                match union.iter_mut().find(|known| key(known) == key(item)) {
                    // An extension is required if any member requires it.
                    Some(known) if item["required"] == true => *known = item,
                    Some(_) => {}
                    None => union.push(item),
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

        if !schemes.is_empty() {
            card["securitySchemes"] = schemes.into();
            card["security"] = union("/security", |it| it);
            security::restate(&mut card);
        }
        card
    }
}
