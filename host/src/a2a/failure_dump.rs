//! Exchanges that failed, with their secrets removed, in the form that `probe --replay` reads.

use bytes::Bytes;
use http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::credentials;
use super::json::{Json, Object};
use super::scanner::{Kind, Scanner};

const REMOVED: &str = "REMOVED";

/// Shorter values are no secrets, and would be found inside unrelated text.
const SHORTEST_SECRET: usize = 6;

/// Users keep these files, so a field that is added needs a default.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FailureDump {
    pub failure: String,
    /// The probe's check that failed. None for a failure to translate.
    pub check: Option<String>,
    /// The texts that the probe sent.
    #[serde(default)]
    pub texts: Value,
    pub exchanges: Vec<Exchange>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Exchange {
    pub verb: String,
    /// With its query. In a failure to translate, it lies under the agent's URL at the proxy.
    pub path: String,
    pub headers: Vec<(String, String)>,
    /// Text and not JSON, so that every number stays as it was written.
    pub body: String,
    /// What the agent answered: its whole reply, or events of its stream.
    pub replies: Vec<String>,
}

/// Removes credentials by their names, and known ones wherever they stand.
#[derive(Debug, Clone, Default)]
pub struct Censor {
    headers: Vec<String>,
    secrets: Vec<String>,
}

impl Censor {
    /// Learns the credentials of a request. `named` are those that only a card marks as such.
    pub fn learn(&mut self, headers: &HeaderMap, query: Option<&str>, named: &[String]) {
        for (key, value) in url::form_urlencoded::parse(query.unwrap_or_default().as_bytes()) {
            if credentials::in_request(&key, named) && !key.eq_ignore_ascii_case("pageToken") {
                self.learn_secret(&value);
            }
        }
        for (name, value) in headers {
            let name = name.to_string();
            if value.is_sensitive() || credentials::in_request(&name, named) {
                let value = String::from_utf8_lossy(value.as_bytes());
                let words =
                    value.split([' ', ';', '=']).filter(|it| !it.eq_ignore_ascii_case("bearer"));
                words.for_each(|word| self.learn_secret(word));
                self.headers.push(name);
            }
        }
    }

    /// An agent that repeats a secret may escape it, as in a query or as some writers of JSON do.
    fn learn_secret(&mut self, secret: &str) {
        if secret.len() >= SHORTEST_SECRET {
            let in_query = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
            let in_json = [secret.replace('/', r"\/"), secret.replace('+', r"\u002B")];
            self.secrets.extend([secret.to_owned(), in_query].into_iter().chain(in_json));
        }
    }

    pub fn exchange(
        &self,
        (verb, path): (&str, &str),
        headers: &HeaderMap,
        body: &Bytes,
        replies: &[Bytes],
    ) -> Exchange {
        let kept =
            headers.iter().filter(|(name, _)| self.headers.iter().all(|it| it != name.as_str()));
        let kept = kept.map(|(name, value)| {
            (name.to_string(), self.text(&String::from_utf8_lossy(value.as_bytes())))
        });
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let others = super::rest::other_than_params(query);
        let params = query.split('&').filter(|pair| !others.split('&').any(|other| other == *pair));
        let path = format!("{path}?{}", params.collect::<Vec<_>>().join("&"));
        Exchange {
            verb: verb.to_owned(),
            path: self.text(path.trim_end_matches('?')),
            headers: kept.collect(),
            body: self.body(body),
            replies: replies.iter().map(|reply| self.body(reply)).collect(),
        }
    }

    pub fn text(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| {
            let text = text.replace(secret, REMOVED);
            // An excerpt may end inside a secret.
            let Some((excerpt, rest)) = text.rsplit_once('…') else { return text };
            let mut starts =
                (SHORTEST_SECRET..secret.len()).rev().filter_map(|end| secret.get(..end));
            match starts.find_map(|start| excerpt.strip_suffix(start)) {
                Some(before) => format!("{before}{REMOVED}…{rest}"),
                None => text,
            }
        })
    }

    fn body(&self, body: &Bytes) -> String {
        let body = super::call::without_mark(body.clone());
        self.text(&String::from_utf8_lossy(&censored(body.into()).into_bytes()))
    }
}

fn censored(json: Json) -> Json {
    let member = |(key, value): (String, Json)| match credentials::in_field(&key) {
        true if !value.is_empty() => (key, REMOVED.into()),
        _ => (key, censored(value)),
    };
    let changed = match json.kind() {
        Some(Kind::Object) => json
            .clone()
            .into_object()
            .ok()
            .map(|it| Object(it.0.into_iter().map(member).collect()).into()),
        Some(Kind::Array) => json
            .clone()
            .into_array()
            .ok()
            .map(|it| Json::Array(it.into_iter().map(censored).collect())),
        Some(Kind::String) => json.read::<String>().and_then(|text| bare_url(&text)),
        _ => None,
    };
    // What has too many members to be taken apart cannot be searched for secrets.
    let is_whole = || Scanner::trusting(&json.clone().into_bytes()).skip().is_ok();
    let is_unsearched =
        changed.is_none() && matches!(json.kind(), Some(Kind::Object | Kind::Array)) && is_whole();
    if is_unsearched { REMOVED.into() } else { changed.unwrap_or(json) }
}

/// A signed URL's query is a credential.
fn bare_url(text: &str) -> Option<Json> {
    let mut url = Url::parse(text).ok().filter(|url| url.has_host() && !text.contains(' '))?;
    let has_secrets =
        url.query().is_some() || !url.username().is_empty() || url.password().is_some();
    url.set_query(None);
    url.set_username("").and(url.set_password(None)).ok()?;
    has_secrets.then(|| Value::from(url.as_str()).into())
}
