//! Tells credentials by their names, and reads a bearer token.

use std::collections::BTreeSet;

use compact_str::CompactString;
use http::header::{AUTHORIZATION, HeaderMap};
use sha2::{Digest, Sha256};

/// Generous, since a header that is hidden in error costs little.
const IN_HEADERS: [&str; 11] = [
    "auth",
    "cookie",
    "key",
    "token",
    "secret",
    "password",
    "credential",
    "signature",
    "session",
    "jwt",
    "assertion",
];

const IN_FIELDS: [&str; 9] = [
    "authorization",
    "cookie",
    "apikey",
    "accesskey",
    "privatekey",
    "token",
    "secret",
    "password",
    "credential",
];

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// `name` is in lower case.
pub fn in_header(name: &str) -> bool {
    IN_HEADERS.iter().any(|word| name.contains(word))
}

pub fn in_field(key: &str) -> bool {
    let letters = key.chars().filter(|it| !matches!(it, '_' | '-'));
    let key = CompactString::from_iter(letters.map(|it| it.to_ascii_lowercase()));
    !key.ends_with("pagetoken") && IN_FIELDS.iter().any(|word| key.contains(word))
}

/// Narrower than [`in_header`], since an agent may need such headers as `Idempotency-Key`.
pub fn is_withheld(name: &str) -> bool {
    in_field(name)
        || ["auth", "jwt", "assertion", "subscription-key"].iter().any(|word| name.contains(word))
}

/// The headers in which a caller says who it is. `named` are as for [`in_request`].
pub fn of_caller(headers: &HeaderMap, named: &[String]) -> HeaderMap {
    let is_credential = |name: &str| is_withheld(name) || named.iter().any(|it| it == name);
    let found = headers
        .iter()
        .filter(|(name, _)| is_credential(name.as_str()) && !name.as_str().starts_with("proxy-"));
    found.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Stands for the credentials in a request, and is empty if there are none. `named` are as for [`in_request`].
pub fn fingerprint(headers: &HeaderMap, query: Option<&str>, named: &[String]) -> String {
    let mut sent = of_caller(headers, named);
    for (name, value) in headers.iter().filter(|(name, _)| name.as_str().contains("session")) {
        sent.append(name, value.clone());
    }
    let headers = sent.iter().map(|(name, it)| (name.to_string(), it.as_bytes().to_vec()));
    let pairs = url::form_urlencoded::parse(query.unwrap_or_default().as_bytes());
    let keys = pairs.filter(|(key, _)| in_field(key) || named.contains(&key.to_lowercase()));
    let all = BTreeSet::from_iter(
        headers.chain(keys.map(|(key, it)| (key.into(), it.as_bytes().into()))),
    );
    if all.is_empty() {
        return String::new();
    }
    format!(
        "credentials:{}",
        hex::encode(&Sha256::digest(serde_json::json!(all).to_string())[..16])
    )
}

/// For a header or a query parameter. `named` are the keys that only a card marks as credentials, in lower case.
pub fn in_request(key: &str, named: &[String]) -> bool {
    let key = key.to_lowercase();
    in_header(&key) || named.contains(&key)
}

pub fn removed_from_query(query: &str, named: &[String]) -> String {
    let is_harmless = |pair: &&str| {
        url::form_urlencoded::parse(pair.as_bytes()).all(|(key, _)| !in_request(&key, named))
    };
    query.split('&').filter(is_harmless).collect::<Vec<_>>().join("&")
}
