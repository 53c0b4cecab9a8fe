//! Agent cards: what one accepts, where its endpoint is, and how the proxy presents it.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::media::{self, Modality};

/// The well-known paths of a card, the current one first.
pub const PATHS: [&str; 2] = [".well-known/agent-card.json", ".well-known/agent.json"];

/// Fields that would lead callers round the proxy, and the signatures that rewriting voids.
const WITHHELD: [&str; 7] = [
    "url",
    "preferredTransport",
    "additionalInterfaces",
    "protocolVersion",
    "signatures",
    "supported_interfaces",
    "default_input_modes",
];

/// The store keeps cards in this shape, for replay.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Card {
    json: Map<String, Value>,
    /// The default modes and those of every skill, canonical.
    pub input_modes: Vec<String>,
    pub output_modes: Vec<String>,
    /// In lower case, the headers in which the agent expects an API key.
    pub key_headers: Vec<String>,
    #[serde(skip)]
    digest: OnceLock<String>,
}

impl Card {
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        Self::from_value(
            serde_json::from_slice(json).map_err(|error| format!("it is not JSON: {error}"))?,
        )
    }

    pub fn from_value(card: Value) -> Result<Self, String> {
        let modes = |default: &str, of_skill: &str| {
            let skills = items(field(&card, "skills")).map(|skill| field(skill, of_skill));
            let lists = [field(&card, default)].into_iter().chain(skills);
            distinct_modes(lists.flat_map(items).filter_map(Value::as_str))
        };
        let input_modes = modes("defaultInputModes", "inputModes");
        let output_modes = modes("defaultOutputModes", "outputModes");
        let schemes = field(&card, "securitySchemes").as_object().into_iter().flat_map(Map::values);
        let key_headers = schemes
            .flat_map(|scheme| [&field(scheme, "apiKeySecurityScheme")["name"], &scheme["name"]])
            .filter_map(|name| Some(name.as_str()?.to_ascii_lowercase()))
            .collect();
        match card {
            Value::Object(json) if json.get("name").is_some_and(Value::is_string) => {
                Ok(Self { json, input_modes, output_modes, key_headers, digest: OnceLock::new() })
            }
            _ => Err("it is not an agent card: it has no `name`".into()),
        }
    }

    /// Takes the operator's word over the card's.
    pub fn with_input_modes(mut self, modes: &[String]) -> Self {
        self.input_modes = distinct_modes(modes.iter().map(String::as_str));
        self.digest.take();
        self
    }

    /// Changes whenever the card, or the operator's word on it, does.
    pub fn digest(&self) -> &str {
        self.digest.get_or_init(|| hex::encode(&Sha256::digest(json!(self).to_string())[..12]))
    }

    /// The card as the agent gave it, unless it gave none.
    pub fn original(&self) -> Option<&Map<String, Value>> {
        Some(&self.json).filter(|json| !json.is_empty())
    }

    pub fn accepts(&self, modality: Modality, media_type: &str) -> bool {
        modality == Modality::Text
            || self.input_modes.iter().any(|mode| media::mode_accepts(mode, modality, media_type))
    }

    /// Where requests go. The configured origin always wins, since cards often name an address
    /// that only their own host can reach. The card's path counts unless it plainly describes the
    /// far side of a gateway: another origin, and a path outside the configured one.
    pub fn endpoint(&self, configured: &Url) -> Url {
        let mut endpoint = configured.clone();
        if let Some(declared) = self.declared_endpoint(configured)
            && (declared.origin() == configured.origin()
                || declared.path().starts_with(configured.path().trim_end_matches('/')))
        {
            endpoint.set_path(declared.path());
        }
        endpoint
    }

    /// Whether the card gives the path of `url` as its endpoint's.
    pub fn is_at(&self, url: &Url) -> bool {
        let path = |url: &Url| url.path().trim_end_matches('/').to_owned();
        self.declared_endpoint(url).is_some_and(|declared| path(&declared) == path(url))
    }

    fn declared_endpoint(&self, base: &Url) -> Option<Url> {
        base.join(self.interface()?["url"].as_str()?).ok()
    }

    fn interface(&self) -> Option<&Value> {
        let interfaces =
            ["supportedInterfaces", "supported_interfaces"].map(|key| self.json.get(key));
        interfaces.into_iter().flatten().flat_map(items).find(|interface| {
            field(interface, "protocolBinding") == "JSONRPC"
                && field(interface, "protocolVersion").as_str().is_some_and(|v| v.starts_with('1'))
        })
    }

    /// The card that callers get: it leads to `url`, and also takes the `transcodable` types.
    pub fn served(&self, url: &str, transcodable: &[&str]) -> Value {
        let mut interface =
            json!({ "url": url, "protocolBinding": "JSONRPC", "protocolVersion": super::VERSION });
        if let Some(tenant) = self.interface().map(|it| &it["tenant"]).filter(|it| it.is_string()) {
            interface["tenant"] = tenant.clone();
        }
        let mut card = Value::Object(self.json.clone());
        let defaults = widened(field(&card, "defaultInputModes"), transcodable);
        if let Some(fields) = card.as_object_mut() {
            fields.retain(|key, _| !WITHHELD.contains(&key.as_str()));
        }
        card["supportedInterfaces"] = json!([interface]);
        card["defaultInputModes"] = defaults;
        // A skill's modes override the defaults, so those that read text gain the same types.
        for skill in card.get_mut("skills").and_then(Value::as_array_mut).into_iter().flatten() {
            if lists(&skill["inputModes"], Modality::Text, "text/plain") {
                skill["inputModes"] = widened(&skill["inputModes"], transcodable);
            }
        }
        card
    }
}

/// A field by its camel-case name or, as ProtoJSON allows, its snake-case one.
fn field<'a>(object: &'a Value, camel: &str) -> &'a Value {
    object.get(camel).unwrap_or_else(|| &object[super::fields::snake_case(camel)])
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn distinct_modes<'a>(modes: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut distinct = Vec::new();
    for mode in modes.map(media::canonical) {
        if !distinct.contains(&mode) {
            distinct.push(mode);
        }
    }
    distinct
}

fn lists(modes: &Value, modality: Modality, media_type: &str) -> bool {
    let mut modes = items(modes).filter_map(Value::as_str).map(media::canonical);
    modes.any(|mode| media::mode_accepts(&mode, modality, media_type))
}

fn widened(modes: &Value, transcodable: &[&str]) -> Value {
    let added = transcodable.iter().filter(|it| !lists(modes, Modality::of_file(it), it));
    items(modes).cloned().chain(added.map(|&media_type| json!(media_type))).collect()
}
