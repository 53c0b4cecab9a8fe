//! Tells credentials by their names.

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

/// `name` is in lower case.
pub fn in_header(name: &str) -> bool {
    IN_HEADERS.iter().any(|word| name.contains(word))
}

pub fn in_field(key: &str) -> bool {
    let key = key.to_ascii_lowercase().replace(['_', '-'], "");
    !key.ends_with("pagetoken") && IN_FIELDS.iter().any(|word| key.contains(word))
}

pub fn removed_from_query(query: &str) -> String {
    let is_harmless = |pair: &&str| {
        url::form_urlencoded::parse(pair.as_bytes()).all(|(key, _)| !in_header(&key.to_lowercase()))
    };
    query.split('&').filter(is_harmless).collect::<Vec<_>>().join("&")
}
