//! What a card demands of callers, written so that every generation reads it.

use serde_json::{Map, Value, json};

use super::model::{Card, field, items};

/// Each kind of scheme's `type` before 1.0, and its key in 1.0.
const KINDS: [(&str, &str); 5] = [
    ("http", "httpAuthSecurityScheme"),
    ("apiKey", "apiKeySecurityScheme"),
    ("oauth2", "oauth2SecurityScheme"),
    ("openIdConnect", "openIdConnectSecurityScheme"),
    ("mutualTLS", "mtlsSecurityScheme"),
];

/// 1.0 has room for one flow in a scheme, and gets the first of these.
const FLOWS: [&str; 5] =
    ["authorizationCode", "clientCredentials", "deviceCode", "implicit", "password"];

pub const FIELDS: [&str; 4] =
    ["securitySchemes", "security", "securityRequirements", "authentication"];

impl Card {
    /// Whether every way of calling needs credentials.
    pub fn demands_credentials(&self) -> bool {
        let mut card = self.json.clone();
        restate(&mut card);
        let mut ways = items(&card["security"]).peekable();
        let is_listed =
            items(&card["authentication"]["schemes"]).any(|it| it != "public" && it != "none");
        match ways.peek() {
            Some(_) => ways.all(|way| *way != json!({})),
            None => is_listed,
        }
    }
}

/// The card of a proxy that checks bearer tokens itself.
pub fn declare_bearer(card: &mut Value, is_jwt: bool) {
    let mut scheme = json!({ "type": "http", "scheme": "Bearer" });
    if is_jwt {
        scheme["bearerFormat"] = "JWT".into();
    }
    card["securitySchemes"] = json!({ "bearer": scheme });
    card["security"] = json!([{ "bearer": [] }]);
}

/// Gives a card's schemes and requirements in every generation's shape at once.
pub fn restate(card: &mut Value) {
    if card["securitySchemes"].as_object().is_none_or(Map::is_empty) {
        let listed = items(&card["authentication"]["schemes"]).filter_map(Value::as_str);
        let http = listed.map(str::to_ascii_lowercase).filter(|it| it == "bearer" || it == "basic");
        let schemes: Map<_, _> =
            http.map(|it| (it.clone(), json!({ "type": "http", "scheme": it }))).collect();
        if schemes.is_empty() {
            return;
        }
        card["security"] = schemes.keys().map(|name| json!({ name: [] })).collect();
        card["securitySchemes"] = schemes.into();
    }
    let mut listed = Vec::new();
    for scheme in card["securitySchemes"].as_object_mut().into_iter().flat_map(Map::values_mut) {
        restate_scheme(scheme);
        listed.extend(scheme.get("scheme").or(scheme.get("type")).cloned());
    }
    restate_requirements(card);
    if card["authentication"].is_null() && !card["security"].is_null() {
        card["authentication"] = json!({ "schemes": listed });
    }
}

fn restate_scheme(scheme: &mut Value) {
    let found =
        KINDS.iter().find(|(kind, key)| scheme["type"] == *kind || field(scheme, key).is_object());
    let Some((kind, key)) = found else { return };
    let inner = Some(field(scheme, key)).filter(|it| it.is_object()).unwrap_or(scheme);
    let mut current = inner.as_object().cloned().unwrap_or_default();
    current.shift_remove("type");
    let location = current.shift_remove("in").or(current.shift_remove("location"));
    let mut older = current.clone();
    older.extend(location.clone().map(|it| ("in".into(), it)));
    current.extend(location.map(|it| ("location".into(), it)));
    if let Some(Value::Object(flows)) = older.get_mut("flows") {
        for flow in flows.values_mut().filter_map(Value::as_object_mut) {
            flow.entry("scopes").or_insert(json!({}));
        }
        let first = FLOWS.iter().find_map(|name| Some(json!({ *name: flows.get(*name)? })));
        current.extend(first.map(|it| ("flows".into(), it)));
    }
    older.extend([("type".into(), json!(kind)), ((*key).into(), current.into())]);
    *scheme = older.into();
}

/// Leaves a [restated](restate) scheme only its shape of 1.0.
pub fn keep_current_shape(scheme: &mut Value) {
    if let Some((_, key)) = KINDS.iter().find(|(_, key)| scheme[key].is_object()) {
        *scheme = json!({ *key: scheme[key] });
    }
}

/// The scopes in a requirement of 1.0, which the Go SDK writes without their `list`.
pub fn scopes(required: &Value) -> Value {
    items(required.get("list").unwrap_or(required)).cloned().collect()
}

/// Calls a scheme by another name in the [restated](restate) requirements of a card or a skill.
pub fn rename(holder: &mut Value, name: &str, to: &str) {
    let Some(fields) = holder.as_object_mut() else { return };
    fields.shift_remove("securityRequirements");
    let ways = fields.get_mut("security").and_then(Value::as_array_mut).into_iter().flatten();
    for way in ways.filter_map(Value::as_object_mut) {
        if let Some(scopes) = way.shift_remove(name) {
            way.insert(to.into(), scopes);
        }
    }
    restate_requirements(holder);
}

/// For a card, or one of its skills.
pub fn restate_requirements(holder: &mut Value) {
    let each_scheme = |schemes: &Value, scopes: fn(&Value) -> Value| -> Value {
        schemes.as_object().into_iter().flatten().map(|(name, it)| (name, scopes(it))).collect()
    };
    let current = items(field(holder, "securityRequirements"))
        .map(|way| each_scheme(&way["schemes"], scopes));
    let mut older: Vec<Value> = current.collect();
    if older.is_empty() {
        older.extend(items(&holder["security"]).cloned());
    }
    if !older.is_empty() {
        let current = older
            .iter()
            .map(|way| json!({ "schemes": each_scheme(way, |it| json!({ "list": it })) }));
        holder["securityRequirements"] = current.collect();
        holder["security"] = older.into();
    }
}
