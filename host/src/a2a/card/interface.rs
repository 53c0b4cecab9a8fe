//! Where a card says that the agent can be called, and where the proxy does call it.

use serde_json::Value;
use url::Url;

use super::model::{Card, field, items};
use crate::a2a::protocol::{Generation, Protocol};

/// Fields that came with 0.2, whose first cards stated no version.
const SINCE_02: [&str; 5] = [
    "securitySchemes",
    "security",
    "supportsAuthenticatedExtendedCard",
    "preferredTransport",
    "iconUrl",
];

/// An interface as the card declares it.
#[derive(Debug, Clone, PartialEq)]
pub struct Interface {
    /// Its binding and version, such as `GRPC 1.0`.
    pub label: String,
    /// None for one that modalgate does not speak.
    pub protocol: Option<Protocol>,
    pub url: String,
    pub tenant: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Endpoint {
    pub protocol: Protocol,
    pub url: Url,
    pub tenant: Option<String>,
}

impl Card {
    pub fn interfaces(&self) -> Vec<Interface> {
        let card = &self.json;
        let is_02 = SINCE_02.iter().any(|key| !field(card, key).is_null());
        let version = text(card, "protocolVersion");
        let current = items(field(card, "supportedInterfaces")).map(|it| {
            let version = text(it, "protocolVersion").or(version).unwrap_or("1.0");
            (it, text(it, "protocolBinding"), version)
        });
        let has_current = items(field(card, "supportedInterfaces")).next().is_some();
        let version = version.unwrap_or(if is_02 || has_current { "0.2" } else { "0.1" });
        let main = [(card, text(card, "preferredTransport"), version)];
        let others = items(field(card, "additionalInterfaces"))
            .map(|it| (it, text(it, "transport"), version));
        // Beside a 1.0 list, the older fields count only if they state their version.
        let counts = !has_current || text(card, "protocolVersion").is_some();
        let older = main.into_iter().chain(others).filter(|_| counts);

        let mut interfaces: Vec<Interface> = Vec::new();
        for (declared, binding, version) in current.chain(older) {
            let binding = binding.unwrap_or("JSONRPC").to_ascii_uppercase();
            // A later 1.x only adds to 1.0.
            let generation =
                Generation::of_version(if version.starts_with("1.") { "1" } else { version });
            let protocol = match (binding.as_str(), generation) {
                ("JSONRPC", generation) => generation.map(Generation::json_rpc),
                ("HTTP+JSON", Some(Generation::V1)) => Some(Protocol::Rest),
                ("HTTP+JSON", Some(Generation::V03)) => Some(Protocol::Rest03),
                ("GRPC", Some(Generation::V1)) => Some(Protocol::Grpc),
                _ => None,
            };
            let Some(url) = text(declared, "url") else { continue };
            if !interfaces.iter().any(|it| it.url == url && it.protocol == protocol) {
                let (label, tenant) = (format!("{binding} {version}"), text(declared, "tenant"));
                interfaces.push(Interface {
                    label,
                    protocol,
                    url: url.into(),
                    tenant: tenant.map(String::from),
                });
            }
        }
        interfaces
    }

    /// Where requests can go, best first. Empty when the card offers nothing that modalgate speaks.
    ///
    /// The configured origin always wins, since cards often name an address that only their own
    /// host can reach. The card's path counts unless it plainly describes the far side of a
    /// gateway: another origin, and a path outside the configured one. Then only one interface is
    /// known to be at the configured URL.
    pub fn endpoints(&self, configured: &Url, pinned: Option<Protocol>) -> Vec<Endpoint> {
        let mut interfaces = self.interfaces();
        let declares_none = interfaces.is_empty();
        interfaces.retain(|it| it.protocol.is_some());
        interfaces.sort_by_key(|it| (it.protocol != pinned, it.protocol));
        if let Some(pinned) = pinned {
            let binding = |it: Protocol| (it.is_rest(), it == Protocol::Grpc);
            interfaces.retain(|it| it.protocol.map(binding) == Some(binding(pinned)));
            interfaces.truncate(1);
        }
        // The last resorts: one may be at a port that cannot be reached, and one lacks some fields and methods.
        for last in [Protocol::Grpc, Protocol::Rest03] {
            if interfaces.iter().any(|it| it.protocol != Some(last)) {
                interfaces.retain(|it| it.protocol != Some(last));
            }
        }
        let mut endpoints = Vec::new();
        for Interface { protocol, url, tenant, .. } in interfaces {
            if let Some(protocol @ Protocol::Grpc) = protocol {
                return vec![Endpoint { protocol, url: grpc_url(configured, &url), tenant }];
            }
            let declared = configured.join(&url).ok().filter(|declared| {
                let under = declared.path().strip_prefix(configured.path().trim_end_matches('/'));
                declared.origin() == configured.origin()
                    || under.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            });
            let mut url = configured.clone();
            match declared {
                Some(declared) => {
                    url.set_path(declared.path());
                    url.set_query(configured.query().or(declared.query()));
                }
                None if endpoints.is_empty() => {}
                None => continue,
            }
            let protocol = pinned.or(protocol).unwrap_or_default();
            endpoints.push(Endpoint {
                protocol,
                url,
                tenant: tenant.filter(|_| protocol.is_current()),
            });
        }
        if endpoints.is_empty() && (declares_none || pinned.is_some()) {
            let protocol = pinned.unwrap_or_default();
            endpoints.push(Endpoint { protocol, url: configured.clone(), tenant: None });
        }
        endpoints
    }

    pub(super) fn states_version(&self) -> bool {
        text(&self.json, "protocolVersion").is_some()
            || items(field(&self.json, "supportedInterfaces")).next().is_some()
    }

    /// Whether the card gives the path of `url` as an endpoint's.
    pub fn is_at(&self, url: &Url) -> bool {
        let path = |url: &Url| url.path().trim_end_matches('/').to_owned();
        let mut declared = self.interfaces().into_iter().filter_map(|it| url.join(&it.url).ok());
        declared.any(|declared| path(&declared) == path(url))
    }
}

impl Interface {
    /// Where a client would call it. A gRPC address may have no scheme, and then has that of the `agent`.
    pub fn address(&self, agent: &Url) -> Result<Url, url::ParseError> {
        match self.protocol {
            Some(Protocol::Grpc) => grpc_address(agent, &self.url),
            _ => self.url.parse(),
        }
    }
}

fn grpc_address(agent: &Url, declared: &str) -> Result<Url, url::ParseError> {
    let (scheme, address) = declared.split_once("://").unwrap_or(("", declared));
    let scheme = if matches!(scheme, "https" | "grpcs") { "https" } else { agent.scheme() };
    format!("{scheme}://{}", address.trim_start_matches('/')).parse()
}

/// gRPC usually has a port of its own. That counts where the card names the configured host, or only itself.
fn grpc_url(configured: &Url, declared: &str) -> Url {
    let is_here = |it: &Url| {
        let own = ["localhost", "127.0.0.1", "0.0.0.0", "[::1]", "[::]"];
        it.host() == configured.host() || it.host_str().is_some_and(|host| own.contains(&host))
    };
    let mut url =
        grpc_address(configured, declared).ok().filter(is_here).unwrap_or(configured.clone());
    url.set_host(configured.host_str()).map_or(configured.clone(), |()| url)
}

impl Endpoint {
    /// The one that needs the least translation for this caller.
    pub fn nearest(endpoints: &[Self], caller: Protocol) -> Option<&Self> {
        endpoints.iter().find(|it| it.protocol.is_like(caller)).or(endpoints.first())
    }
}

fn text<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    field(object, key).as_str().filter(|text| !text.is_empty())
}
