//! Compiled components on disk, so that a restart or a rollback compiles nothing.
//!
//! A file is `SHA256-ENGINE.cwasm`: a checksum, and then the code, compressed.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

/// Past this, the files that were used least recently are deleted.
const MAX_BYTES: u64 = 512 << 20;

const EXTENSION: &str = ".cwasm";

pub struct CodeCache {
    folder: PathBuf,
}

impl CodeCache {
    pub fn open(folder: &Path) -> std::io::Result<Self> {
        fs::create_dir_all(folder)?;
        tempfile::tempfile_in(folder)?;
        Ok(Self { folder: folder.into() })
    }

    /// None if the file is missing or damaged.
    #[expect(unsafe_code, reason = "it loads machine code")]
    pub fn get(&self, engine: &Engine, sha256: &str) -> Option<Component> {
        let path = self.path(engine, sha256);
        let file = fs::read(&path).ok()?;
        let (checksum, packed) = file.split_first_chunk::<32>()?;
        let packed = Some(packed).filter(|it| Sha256::digest(it)[..] == checksum[..])?;
        let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        let code = lz4_flex::decompress_size_prepended(packed).ok()?;
        // SAFETY: the checksum shows that these are the bytes that `put` wrote, and the folder is
        // trusted as the program's own file is.
        unsafe { Component::deserialize(engine, code) }.ok()
    }

    pub fn put(&self, sha256: &str, component: &Component) -> Result<()> {
        let packed = lz4_flex::compress_prepend_size(&component.serialize()?);
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&Sha256::digest(&packed))?;
        file.write_all(&packed)?;
        file.persist(self.path(component.engine(), sha256))?;
        self.retain(|_| true);
        Ok(())
    }

    /// Deletes the code of components whose SHA-256 is not wanted, and then what passes the limit.
    pub fn retain(&self, is_wanted: impl Fn(&str) -> bool) {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut files = Vec::from_iter(entries.filter_map(|entry| {
            let (name, facts) = (entry.file_name().into_string().ok()?, entry.metadata().ok()?);
            let (sha256, _) = name.strip_suffix(EXTENSION)?.split_once('-')?;
            let is_wanted = (sha256.len() == 64).then(|| is_wanted(sha256))?;
            Some((is_wanted, facts.modified().ok()?, facts.len(), entry.path()))
        }));
        files.sort();
        let mut total = 0;
        for (is_wanted, _, bytes, path) in files.into_iter().rev() {
            total += bytes;
            if (!is_wanted || total > MAX_BYTES) && fs::remove_file(&path).is_ok() {
                tracing::debug!(file = %path.display(), is_wanted, "compiled code deleted");
            }
        }
    }

    fn path(&self, engine: &Engine, sha256: &str) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        self.folder.join(format!("{sha256}-{:016x}{EXTENSION}", hasher.finish()))
    }
}
