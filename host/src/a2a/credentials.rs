//! Tells credentials by their names, and reads a bearer token.

use http::header::{AUTHORIZATION, HeaderMap};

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
    let key = key.to_ascii_lowercase().replace(['_', '-'], "");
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
