//! Encrypts policies' secrets and what is kept for callers' webhooks, with a key that the database does not hold.

use std::io::{self, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::pbkdf2;

use super::error::{Error, Result};
use crate::config::{StoreConfig, StoreLocation};

/// A database's password may be short enough to guess.
const ROUNDS: NonZero<u32> = NonZero::new(100_000).expect("not zero");

pub struct Secrets {
    source: Source,
    /// Made when it is first needed.
    key: OnceLock<LessSafeKey>,
}

enum Source {
    Passphrase(String),
    File(PathBuf),
}

impl Secrets {
    pub fn new(config: &StoreConfig) -> Self {
        let source = match (config.passphrase(), &config.location) {
            (None, StoreLocation::Sqlite(file)) => Source::File(file.with_added_extension("key")),
            (passphrase, _) => Source::Passphrase(passphrase.unwrap_or_default()),
        };
        Self { source, key: OnceLock::new() }
    }

    /// It opens only under the same scope and name.
    pub(super) fn seal(&self, scope: &str, name: &str, value: &str) -> Result<Vec<u8>> {
        let (nonce, mut sealed) = (rand::random::<[u8; NONCE_LEN]>(), Vec::from(value));
        let done = self.key()?.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            place(scope, name),
            &mut sealed,
        );
        done.expect("a value is far shorter than the cipher's limit");
        Ok([&nonce[..], &sealed].concat())
    }

    /// None if it was sealed with another key.
    pub(super) fn open(
        &self,
        scope: &str,
        name: &str,
        mut sealed: Vec<u8>,
    ) -> Result<Option<Vec<u8>>> {
        let Some((nonce, rest)) = sealed.split_first_chunk_mut::<NONCE_LEN>() else {
            return Ok(None);
        };
        let opened = self.key()?.open_in_place(
            Nonce::assume_unique_for_key(*nonce),
            place(scope, name),
            rest,
        );
        Ok(opened.ok().map(|it| it.to_vec()))
    }

    fn key(&self) -> Result<&LessSafeKey> {
        if let Some(key) = self.key.get() {
            return Ok(key);
        }
        let passphrase = match &self.source {
            Source::Passphrase(passphrase) => passphrase.clone(),
            Source::File(file) => read_or_make(file).map_err(|why| {
                Error::Unavailable(format!("cannot use {}: {why}", file.display()))
            })?,
        };
        let mut key = [0; 32];
        pbkdf2::derive(
            pbkdf2::PBKDF2_HMAC_SHA256,
            ROUNDS,
            b"modalgate state",
            passphrase.trim().as_bytes(),
            &mut key,
        );
        let key = UnboundKey::new(&AES_256_GCM_SIV, &key).expect("it has the cipher's length");
        Ok(self.key.get_or_init(|| LessSafeKey::new(key)))
    }
}

fn place(scope: &str, name: &str) -> Aad<String> {
    Aad::from(format!("{scope}\0{name}"))
}

/// Only its owner can read a new file. Of two processes that make one at once, the first wins.
fn read_or_make(file: &Path) -> io::Result<String> {
    if !file.exists() {
        let mut new = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
        writeln!(new, "{}", hex::encode(rand::random::<[u8; 32]>()))?;
        new.as_file().sync_all()?;
        let _ = new.persist_noclobber(file);
    }
    std::fs::read_to_string(file)
}
