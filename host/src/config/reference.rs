//! Where a component lies in an OCI registry: `oci://HOST/REPOSITORY:TAG`, or `@sha256:DIGEST`.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

/// A policy in an OCI registry: `oci://HOST/REPOSITORY:TAG` or `oci://HOST/REPOSITORY@sha256:DIGEST`.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline, extend("pattern" = "^oci://"))]
pub struct Reference {
    /// With its port, if it has one.
    pub host: String,
    pub repository: String,
    pub tag: Option<String>,
    /// The manifest's, as `sha256:HEX`. Where there is one, the tag is only for the reader.
    pub digest: Option<String>,
}

impl Reference {
    /// What the registry knows the manifest by.
    pub fn version(&self) -> &str {
        self.digest.as_deref().or(self.tag.as_deref()).unwrap_or("latest")
    }
}

impl FromStr for Reference {
    type Err = String;

    /// An error never quotes the text, which may hold a password.
    fn from_str(text: &str) -> Result<Self, String> {
        let expected = "expected oci://HOST/REPOSITORY:TAG or oci://HOST/REPOSITORY@sha256:DIGEST";
        let (host, path) =
            text.trim().strip_prefix("oci://").and_then(|it| it.split_once('/')).ok_or(expected)?;
        let (path, digest) =
            path.split_once('@').map_or((path, None), |(path, it)| (path, Some(it)));
        let (repository, tag) =
            path.split_once(':').map_or((path, None), |(path, it)| (path, Some(it)));

        let is_name = |name: &str| {
            name.starts_with(|it: char| it.is_ascii_alphanumeric())
                && name
                    .bytes()
                    .all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-'))
        };
        let is_tag = |tag: &str| {
            (1..=128).contains(&tag.len())
                && !tag.starts_with(['.', '-'])
                && tag.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
        };
        let problem = if host.contains('@') {
            "it must not hold credentials; `docker login` gives them"
        } else if host.contains(['?', '#', '\\']) || Url::parse(&format!("https://{host}")).is_err()
        {
            "its host is not a name or an address"
        } else if !repository.split('/').all(is_name) {
            "its repository may hold only lower-case letters, digits, `.`, `_`, `-` and `/`"
        } else if !tag.is_none_or(is_tag) {
            "its tag may hold only letters, digits, `.`, `_` and `-`"
        } else if digest.is_some_and(|it| sha256_of(it).is_none()) {
            "its digest must be `sha256:` and 64 lower-case hex digits"
        } else {
            let (tag, digest) = (tag.map(String::from), digest.map(String::from));
            return Ok(Self { host: host.into(), repository: repository.into(), tag, digest });
        };
        Err(format!("{expected}; {problem}"))
    }
}

/// The hex digits of a digest as registries write it.
pub fn sha256_of(digest: &str) -> Option<&str> {
    digest
        .strip_prefix("sha256:")
        .filter(|it| it.len() == 64 && super::names::check_digest(it).is_ok())
}

impl TryFrom<String> for Reference {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "oci://{}/{}", self.host, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(formatter, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(formatter, "@{digest}"))
    }
}

#[cfg(test)]
mod tests {
    use super::Reference;

    #[test]
    fn a_reference_names_its_version_and_prints_as_it_was_written() {
        let digest = format!("sha256:{}", "0a".repeat(32));
        for (text, version) in [
            ("oci://localhost:5000/team/triage:v1.2".to_owned(), "v1.2"),
            ("oci://[::1]:5000/triage".into(), "latest"),
            (format!("oci://registry.example/triage:v1@{digest}"), &*digest),
        ] {
            let reference: Reference = text.parse().unwrap();
            assert_eq!((reference.version(), reference.to_string()), (version, text));
        }
    }

    #[test]
    fn a_bad_reference_is_refused_with_its_cause() {
        for (text, cause) in [
            ("registry.example/triage:v1", "expected oci://"),
            ("oci://me:hunter2@registry.example/triage", "credentials"),
            ("oci:///triage", "host"),
            ("oci://registry.example/Triage", "lower-case letters"),
            ("oci://registry.example/a/../b", "repository"),
            ("oci://registry.example/triage:", "tag"),
            ("oci://registry.example/triage@sha256:0a", "digest"),
        ] {
            let error = text.parse::<Reference>().unwrap_err();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
