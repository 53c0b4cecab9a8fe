//! The one card that callers of every generation get.

use serde_json::{Map, Value, json};
use url::Url;

use super::model::{Card, items};
use super::security;
use crate::a2a::media::{self, Modality};
use crate::a2a::protocol::Protocol;

/// Fields that would lead callers round the proxy, and the signatures that rewriting voids.
const WITHHELD: [&str; 6] = [
    "url",
    "supportedInterfaces",
    "preferredTransport",
    "additionalInterfaces",
    "protocolVersion",
    "signatures",
];

/// How the proxy stands in front of an agent or a group.
pub struct Front<'a> {
    pub name: &'a str,
    pub url: &'a str,
    /// Those that callers may use.
    pub protocols: &'a [Protocol],
    /// The media types that the proxy can turn into text.
    pub transcodable: &'a [&'a str],
    /// Set when the proxy checks bearer tokens itself: whether they are all JWTs.
    pub bearer: Option<bool>,
    /// Whether callers may have the agent send push notifications.
    pub allows_push: bool,
}

impl Card {
    /// The card with what any generation requires, and without the way to the agent at `configured`.
    pub fn presentable(&self, configured: &Url, proxy: &str) -> Value {
        let mut card = without_nulls(self.json.clone());
        let declared = self.interfaces().into_iter().filter_map(|it| Url::parse(&it.url).ok());
        let origins: Vec<_> = declared.chain([configured.clone()]).map(|it| it.origin()).collect();
        let is_agents =
            |text: &str| Url::parse(text).is_ok_and(|url| origins.contains(&url.origin()));
        complete(
            &mut card,
            &[
                ("description", json!("")),
                ("version", json!("")),
                ("capabilities", json!({})),
                ("skills", json!([])),
            ],
        );
        if let Some(fields) = card.as_object_mut() {
            let is_link =
                |key: &str, it: &Value| key.ends_with("Url") && it.as_str().is_some_and(is_agents);
            fields.retain(|key, value| !WITHHELD.contains(&key.as_str()) && !is_link(key, value));
        }
        for key in ["defaultInputModes", "defaultOutputModes"] {
            if items(&card[key]).next().is_none() {
                card[key] = json!(["text/plain"]);
            }
        }
        if card["provider"].is_object() {
            complete(&mut card["provider"], &[("organization", json!("")), ("url", json!(proxy))]);
        }
        complete(&mut card["capabilities"], &[]);
        if card["supportsAuthenticatedExtendedCard"] == true || self.claims("extendedAgentCard") {
            card["supportsAuthenticatedExtendedCard"] = true.into();
            card["capabilities"]["extendedAgentCard"] = true.into();
        }
        for skill in skills(&mut card) {
            complete(
                skill,
                &[
                    ("id", json!("")),
                    ("name", json!("")),
                    ("description", json!("")),
                    ("tags", json!([])),
                ],
            );
            security::restate_requirements(skill);
        }
        security::restate(&mut card);
        redirect(&mut card, &is_agents, proxy);
        card
    }
}

impl Front<'_> {
    /// Completes a [presentable](Card::presentable) card.
    pub fn serve(&self, mut card: Value) -> Value {
        let interface = |protocol: &Protocol| {
            let version = protocol.generation().json_rpc().name();
            let (url, binding) = match protocol {
                Protocol::Grpc => (self.grpc_address()?, "GRPC"),
                Protocol::Rest => (self.url.into(), "HTTP+JSON"),
                _ => (self.url.into(), "JSONRPC"),
            };
            let mut interface =
                json!({ "url": url, "protocolBinding": binding, "protocolVersion": version });
            if *protocol == Protocol::Grpc {
                interface["tenant"] = self.name.into();
            }
            Some(interface)
        };
        // 0.1 clients read `url` alone, and later ones know nothing of 0.1.
        let offered = Protocol::SERVED.iter().filter(|it| self.protocols.contains(it));
        card["supportedInterfaces"] =
            offered.clone().filter(|it| !it.is_01()).filter_map(interface).collect();
        if let Some(older) = offered.into_iter().find(|it| !it.is_current()) {
            card["url"] = self.url.into();
            card["preferredTransport"] = "JSONRPC".into();
            card["protocolVersion"] = format!("{}.0", older.name()).into();
        }

        card["defaultInputModes"] = self.widened(&card["defaultInputModes"]);
        // A skill's modes override the defaults, so those that read text gain the same types.
        for skill in skills(&mut card) {
            if lists(&skill["inputModes"], Modality::Text, "text/plain") {
                skill["inputModes"] = self.widened(&skill["inputModes"]);
            }
        }
        if !self.allows_push {
            card["capabilities"]["pushNotifications"] = false.into();
        }
        if let Some(is_jwt) = self.bearer {
            skills(&mut card).for_each(forget_security);
            forget_security(&mut card);
            security::declare_bearer(&mut card, is_jwt);
            security::restate(&mut card);
        }
        card
    }

    /// None where the proxy is served under a path, for which gRPC has no place. It has a scheme, since
    /// Google's ADK refuses the whole card over one URL without it.
    fn grpc_address(&self) -> Option<String> {
        let url = Url::parse(self.url).ok().filter(|it| it.path().starts_with("/agents/"))?;
        Some(format!("{}://{}:{}", url.scheme(), url.host_str()?, url.port_or_known_default()?))
    }

    fn widened(&self, modes: &Value) -> Value {
        let added = self.transcodable.iter().filter(|it| !lists(modes, Modality::of_file(it), it));
        items(modes).cloned().chain(added.map(|&media_type| json!(media_type))).collect()
    }
}

pub(super) fn skills(card: &mut Value) -> impl Iterator<Item = &mut Value> {
    card["skills"].as_array_mut().into_iter().flatten()
}

fn forget_security(holder: &mut Value) {
    if let Some(fields) = holder.as_object_mut() {
        fields.retain(|key, _| !security::FIELDS.contains(&key.as_str()));
    }
}

/// Makes it an object with camel-case keys, and with these defaults for what it lacks.
fn complete(object: &mut Value, defaults: &[(&str, Value)]) {
    let fields = object.as_object_mut().map(std::mem::take).unwrap_or_default();
    let mut fields: Map<_, _> =
        fields.into_iter().map(|(key, it)| (camel_case(&key), it)).collect();
    for (key, default) in defaults {
        fields.entry(*key).or_insert_with(|| default.clone());
    }
    *object = fields.into();
}

/// Only for the protocol's own keys: the agent's stay as they are.
fn camel_case(key: &str) -> String {
    const KNOWN: [&str; 15] = [
        "supportedInterfaces",
        "preferredTransport",
        "additionalInterfaces",
        "protocolVersion",
        "defaultInputModes",
        "defaultOutputModes",
        "inputModes",
        "outputModes",
        "documentationUrl",
        "iconUrl",
        "securitySchemes",
        "securityRequirements",
        "pushNotifications",
        "extendedAgentCard",
        "supportsAuthenticatedExtendedCard",
    ];
    KNOWN
        .into_iter()
        .find(|known| crate::a2a::fields::snake_case(known) == key)
        .unwrap_or(key)
        .to_owned()
}

fn without_nulls(json: Value) -> Value {
    match json {
        Value::Object(fields) => {
            let set = fields.into_iter().filter(|(_, value)| !value.is_null());
            set.map(|(key, value)| (key, without_nulls(value))).collect()
        }
        Value::Array(items) => {
            items.into_iter().filter(|it| !it.is_null()).map(without_nulls).collect()
        }
        other => other,
    }
}

/// An extension's `uri` is only its name, and a caller must get its credentials where it is told to.
fn redirect(json: &mut Value, is_agents: &impl Fn(&str) -> bool, proxy: &str) {
    match json {
        Value::String(text) if is_agents(text) => *text = proxy.to_owned(),
        Value::Array(items) => items.iter_mut().for_each(|item| redirect(item, is_agents, proxy)),
        Value::Object(fields) => {
            for (key, value) in fields.iter_mut().filter(|(key, _)| *key != "securitySchemes") {
                if key != "extensions" {
                    redirect(value, is_agents, proxy);
                    continue;
                }
                let extensions = value.as_array_mut().into_iter().flatten();
                let params = extensions.filter_map(|extension| extension.get_mut("params"));
                params.for_each(|params| redirect(params, is_agents, proxy));
            }
        }
        _ => {}
    }
}

fn lists(modes: &Value, modality: Modality, media_type: &str) -> bool {
    let mut modes = items(modes).filter_map(Value::as_str).map(media::canonical);
    modes.any(|mode| media::mode_accepts(&mode, modality, media_type))
}
