//! Fits the served card to clients that cannot read one which is written for every generation at once.

use serde_json::Value;

use super::model::{Card, field, items};
use super::{security, served};

/// What 1.0 has dropped or moved.
const OLDER: [&str; 6] = [
    "url",
    "preferredTransport",
    "protocolVersion",
    "supportsAuthenticatedExtendedCard",
    "security",
    "authentication",
];

/// What is known of the client that asks for a card.
#[derive(Clone, Copy)]
pub struct Reader {
    /// Whether it has asked for 1.0.
    pub is_current: bool,
    /// Whether it reads a requirement's scopes as a bare list, as the Go SDK does.
    pub has_bare_scopes: bool,
}

impl Reader {
    pub fn fit(self, card: &mut Value) {
        self.fit_fields(card);
        served::skills(card).for_each(|skill| self.fit_fields(skill));
        if !self.is_current {
            return;
        }
        if let Some(capabilities) = card["capabilities"].as_object_mut() {
            capabilities.shift_remove("stateTransitionHistory");
        }
        let schemes = card.get_mut("securitySchemes").and_then(Value::as_object_mut);
        schemes.into_iter().flat_map(|it| it.values_mut()).for_each(security::keep_current_shape);
    }

    /// Those that a card and a skill share.
    fn fit_fields(self, holder: &mut Value) {
        let Some(fields) = holder.as_object_mut() else { return };
        fields.retain(|key, _| !(self.is_current && OLDER.contains(&key.as_str())));
        let ways = fields.get_mut("securityRequirements").filter(|_| self.has_bare_scopes);
        let ways = ways.and_then(Value::as_array_mut).into_iter().flatten();
        for scopes in ways
            .filter_map(|way| way.get_mut("schemes")?.as_object_mut())
            .flat_map(|it| it.values_mut())
        {
            *scopes = security::scopes(scopes);
        }
    }
}

impl Card {
    /// Whether the agent writes scopes as the Go SDK does, so that its clients read them so.
    pub fn has_bare_scopes(&self) -> bool {
        let holders = items(&self.json["skills"]).chain([&self.json]);
        let ways = holders.flat_map(|it| items(field(it, "securityRequirements")));
        ways.filter_map(|way| way["schemes"].as_object()).flatten().any(|(_, it)| it.is_array())
    }
}
