//! Certificates: a listener's own, and the authority that vouches for an agent.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{RootCertStore, ServerConfig};
use schemars::JsonSchema;
use serde::Deserialize;

/// A listener's TLS certificate and key.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TlsConfig {
    /// A PEM file with the certificate, followed by its chain.
    cert: PathBuf,
    /// A PEM file with the unencrypted private key.
    key: PathBuf,
    #[serde(skip)]
    server: Option<Arc<ServerConfig>>,
}

impl TlsConfig {
    pub(super) fn resolve(&mut self, base: &Path) -> Result<()> {
        (self.cert, self.key) = (base.join(&self.cert), base.join(&self.key));
        let chain = certificates(&self.cert)?;
        let key = PrivateKeyDer::from_pem_slice(read(&self.key)?.as_bytes()).ok();
        let key =
            key.with_context(|| format!("{} holds no unencrypted PEM key", self.key.display()))?;
        let mut server = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .context("`key` does not go with the first certificate in `cert`")?;
        server.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        self.server = Some(server.into());
        Ok(())
    }

    pub fn server(&self) -> Arc<ServerConfig> {
        self.server.clone().expect("the files are read when the configuration loads")
    }

    pub(super) fn files(&self) -> [&Path; 2] {
        [&self.cert, &self.key]
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Authority {
    pub(super) file: PathBuf,
    #[serde(skip)]
    certificates: Vec<CertificateDer<'static>>,
}

impl Authority {
    pub(super) fn resolve(&mut self, base: &Path) -> Result<()> {
        self.file = base.join(&self.file);
        self.certificates = certificates(&self.file)?;
        self.roots().map(drop)
    }

    pub fn roots(&self) -> Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        let added = self.certificates.iter().try_for_each(|it| roots.add(it.clone()));
        added.with_context(|| format!("{} holds a damaged certificate", self.file.display()))?;
        Ok(roots)
    }
}

pub(super) fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found =
        CertificateDer::pem_slice_iter(read(file)?.as_bytes()).collect::<Result<Vec<_>, _>>();
    let found = found.with_context(|| format!("{} is not valid PEM", file.display()))?;
    ensure!(!found.is_empty(), "{} holds no PEM certificate", file.display());
    Ok(found)
}

pub(super) fn read(file: &Path) -> Result<String> {
    let text = std::fs::read_to_string(file);
    Ok(text
        .with_context(|| format!("cannot read {} as PEM text", file.display()))?
        .replace('\u{feff}', ""))
}
