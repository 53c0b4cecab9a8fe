//! The headers and query parameters by which one server may tell its agents apart. No caller may send them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::a2a::credentials;
use crate::upstream::Agent;

#[derive(Clone)]
pub struct Selectors {
    /// Those that the configuration gives any agent on the server.
    configured: Arc<[String]>,
    /// The other agents there, whose cards may name more.
    neighbours: Vec<Arc<Agent>>,
}

impl Selectors {
    /// None if there can be none.
    pub(super) fn of(agent: &Arc<Agent>, all: &BTreeMap<String, Arc<Agent>>) -> Option<Self> {
        let sharing = || all.values().filter(|it| it.config.origin() == agent.config.origin());
        let names = sharing().flat_map(|it| {
            let urls = it.config.endpoint.iter().chain([&it.config.url]);
            urls.flat_map(|url| keys(url)).chain(it.config.header_names().map(str::to_lowercase))
        });
        let configured = Arc::<[String]>::from_iter(names.filter(|name| may_select(name)));
        let neighbours = Vec::from_iter(sharing().filter(|it| it.name != agent.name).cloned());
        (configured.len() + neighbours.len() > 0).then_some(Self { configured, neighbours })
    }

    pub fn names(&self) -> Arc<[String]> {
        let mut in_cards = Vec::new();
        for card in self.neighbours.iter().map(|agent| agent.card_state()) {
            let names = card.endpoints.iter().flat_map(|endpoint| keys(&endpoint.url));
            in_cards.extend(names.filter(|name| may_select(name)));
        }
        if in_cards.is_empty() {
            return self.configured.clone();
        }
        self.configured.iter().cloned().chain(in_cards).collect()
    }
}

fn keys(url: &url::Url) -> impl Iterator<Item = String> {
    url.query_pairs().map(|(key, _)| key.to_lowercase())
}

/// A caller's preferences and credentials are its own to send.
fn may_select(name: &str) -> bool {
    let is_preference = name.starts_with("accept") || name.contains("a2a-") || name == "user-agent";
    !is_preference && !credentials::is_withheld(name)
}
