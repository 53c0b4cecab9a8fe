//! Where cards are found.

use url::Url;

/// The well-known paths of a card, the current one first.
pub const PATHS: [&str; 2] = [".well-known/agent-card.json", ".well-known/agent.json"];

/// Where the card of the agent at `url` may be. A gateway puts it under the agent's path, and the
/// specification at the origin. The flag marks places where the card may be another agent's.
pub fn places(url: &Url, card_url: Option<&Url>) -> Vec<(Url, bool)> {
    if let Some(card_url) = card_url {
        return vec![(card_url.clone(), false)];
    }
    let own = url.path().trim_end_matches('/');
    let folders = [(own, false)].into_iter().chain((!own.is_empty()).then_some(("", true)));
    let places = folders.flat_map(|(folder, shared)| {
        PATHS.map(|path| {
            let mut url = url.clone();
            url.set_path(&format!("{folder}/{path}"));
            (url, shared)
        })
    });
    places.collect()
}
