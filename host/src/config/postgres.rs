//! A PostgreSQL URL's demands on its connection, which are met as libpq meets them, or else refused.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use url::Url;

/// What libpq can be told to insist on and the driver cannot: a parameter, its variable, and the
/// values that insist on nothing.
const UNSUPPORTED: [(&str, &str, &[&str]); 9] = [
    ("channel_binding", "PGCHANNELBINDING", &["disable", "prefer"]),
    ("gssencmode", "PGGSSENCMODE", &["disable", "prefer"]),
    ("require_auth", "PGREQUIREAUTH", &[]),
    ("requirepeer", "PGREQUIREPEER", &[]),
    ("requiressl", "PGREQUIRESSL", &["0"]),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
    ("sslcertmode", "PGSSLCERTMODE", &["allow"]),
    ("sslcrl", "PGSSLCRL", &[]),
    ("sslcrldir", "PGSSLCRLDIR", &[]),
];

const ROOT_KEYS: [&str; 3] = ["sslrootcert", "ssl-root-cert", "ssl-ca"];

#[derive(Clone, PartialEq)]
pub struct PostgresUrl {
    /// It may hold a password.
    pub url: Url,
    /// None where the driver can make the connection by itself.
    pub verification: Option<Verification>,
}

/// The server's certificate must come from the CAs in one file. The driver would trust the system's too.
#[derive(Clone, PartialEq)]
pub struct Verification {
    pub host: String,
    /// Where to connect, which is the host unless `hostaddr` is set.
    pub address: (String, u16),
    roots: PathBuf,
    /// Whether the certificate must also name the host.
    checks_name: bool,
    /// The client's certificate and its key.
    identity: Option<(PathBuf, PathBuf)>,
}

impl Verification {
    /// It reads the files, so that a new connection has the newest certificates.
    pub fn client(&self) -> Result<ClientConfig> {
        let identity = self.identity.as_ref().map(|(certificate, key)| (&**certificate, &**key));
        super::tls_client::client(&self.roots, self.checks_name, identity)
    }
}

impl PostgresUrl {
    pub(super) fn password(&self) -> Option<String> {
        let own = self.url.password().map(|it| percent_decode_str(it).decode_utf8_lossy().into());
        own.or_else(|| setting(&self.url, &["password"], "PGPASSWORD"))
    }

    /// One for each host that the text lists, before its path or in `host`.
    pub(super) fn parse(text: &str) -> Result<Vec<Self>> {
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (user, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let mut urls = Vec::new();
        for host in hosts.split(',') {
            let parsed = match host.strip_prefix(':').or(host.is_empty().then_some("")) {
                None => format!("{scheme}://{user}@{host}{rest}").parse(),
                // A URL with no host can hold these only in its query.
                Some(port) => format!("{scheme}://{rest}").parse().map(|url| {
                    let (user, password) = user.split_once(':').unwrap_or((user, ""));
                    let given = [("user", user), ("password", password), ("port", port)];
                    let given = given.into_iter().filter(|it| !it.1.is_empty());
                    given.fold(url, |url, (key, it)| {
                        with(url, key, &percent_decode_str(it).decode_utf8_lossy())
                    })
                }),
            };
            let url: Url = parsed.context("it is not a postgres:// URL")?;
            let [hosts, ports] =
                ["host", "port"].map(|key| parameter(&url, &[key]).unwrap_or_default());
            for (host, port) in hosts.split(',').zip(ports.split(',').cycle()) {
                urls.push(Self::new(with(with(url.clone(), "host", host), "port", port))?);
            }
        }
        Ok(urls)
    }

    fn new(mut url: Url) -> Result<Self> {
        for (key, variable, harmless) in UNSUPPORTED {
            if let Some(value) =
                setting(&url, &[key], variable).filter(|it| !harmless.contains(&&**it))
            {
                bail!(
                    "{key}={value} is not supported, and is too important to ignore; remove it, and verify the server with sslmode=verify-full"
                );
            }
        }
        let mode = setting(&url, &["sslmode", "ssl-mode"], "PGSSLMODE").map(|it| it.to_lowercase());
        let roots = setting(&url, &ROOT_KEYS, "PGSSLROOTCERT");
        if roots.as_deref() == Some("system") {
            ensure!(
                mode.is_none_or(|mode| mode == "verify-full"),
                "sslrootcert=system needs sslmode=verify-full, since anyone can get a certificate from a public CA"
            );
            // The driver adds a file's CAs to the system's, and would take the word for a file's name.
            url = ROOT_KEYS.into_iter().fold(url, |url, key| with(url, key, ""));
            let url = with(with(url, "sslrootcert", "/dev/null"), "sslmode", "verify-full");
            return Ok(Self { url, verification: None });
        }
        let (host, address) = server(&url);
        let usual =
            || Some(std::env::home_dir()?.join(".postgresql/root.crt")).filter(|it| it.exists());
        let roots = match (mode.as_deref(), roots.map(PathBuf::from).or_else(usual)) {
            // As in libpq, a socket takes no TLS.
            _ if host.starts_with('/') => None,
            (Some("verify-ca"), None) => {
                bail!("sslmode=verify-ca needs sslrootcert, the file with the server's CA")
            }
            (Some("require" | "verify-ca" | "verify-full"), roots) => roots,
            _ => None,
        };
        let certificate = setting(&url, &["sslcert", "ssl-cert"], "PGSSLCERT");
        let key = setting(&url, &["sslkey", "ssl-key"], "PGSSLKEY");
        let verification = roots.map(|roots| Verification {
            host,
            address,
            roots,
            checks_name: mode.as_deref() == Some("verify-full"),
            identity: certificate
                .zip(key)
                .map(|(certificate, key)| (certificate.into(), key.into())),
        });
        verification.iter().try_for_each(|it| it.client().map(drop))?;
        Ok(Self { url, verification })
    }
}

/// The host's name, and the address to connect to.
fn server(url: &Url) -> (String, (String, u16)) {
    let in_url = url
        .host_str()
        .filter(|host| !host.is_empty())
        .map(|host| percent_decode_str(host.trim_matches(['[', ']'])).decode_utf8_lossy().into());
    let host = parameter(url, &["host"]).or(in_url).or_else(|| variable("PGHOST"));
    let host: String = host.unwrap_or("localhost".into());
    let port = parameter(url, &["port"])
        .or(url.port().map(|it| it.to_string()))
        .or_else(|| variable("PGPORT"));
    let address = setting(url, &["hostaddr"], "PGHOSTADDR").unwrap_or(host.clone());
    (host, (address, port.and_then(|port| port.parse().ok()).unwrap_or(5432)))
}

/// An empty value removes the parameter.
fn with(mut url: Url, key: &str, value: &str) -> Url {
    let kept = Vec::from_iter(url.query_pairs().into_owned().filter(|(name, _)| name != key));
    url.query_pairs_mut()
        .clear()
        .extend_pairs(kept)
        .extend_pairs((!value.is_empty()).then_some((key, value)));
    url
}

fn setting(url: &Url, keys: &[&str], name: &str) -> Option<String> {
    parameter(url, keys).or_else(|| variable(name))
}

fn parameter(url: &Url, keys: &[&str]) -> Option<String> {
    let last = url.query_pairs().filter(|(key, _)| keys.contains(&&**key)).last();
    last.map(|(_, value)| value.into_owned()).filter(|value| !value.is_empty())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
