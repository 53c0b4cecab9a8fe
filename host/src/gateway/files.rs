//! The files that agents fetch by URL, in a folder or a bucket. A file's name holds its secret and its end.

use std::ops::Range;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use bytesize::ByteSize;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt};

use crate::config::{Config, FilesConfig, FilesLocation};
use crate::store;

/// What stands before a file's name in its URL.
pub const PATH: &str = "/files/";

const SECRET_DIGITS: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum FilesError {
    #[error("the files that are kept pass the limit of {0} (files.size); try again later")]
    Full(ByteSize),
    /// Its cause is in the log, since that names the bucket.
    #[error("the place for files is unavailable (files.url)")]
    Unavailable,
}

pub struct Files {
    pub config: FilesConfig,
    objects: Arc<dyn ObjectStore>,
    prefix: Path,
    /// As the last sweep found it, with what this replica has added since.
    bytes: AtomicU64,
}

impl Files {
    /// None unless an agent has `max_inline`, or a file from when one had may be left.
    pub(super) fn of(
        config: &Config,
        before: Option<&Arc<Self>>,
    ) -> anyhow::Result<Option<Arc<Self>>> {
        let files = &config.files;
        if let Some(same) = before.filter(|it| it.config == *files) {
            return Ok(Some(same.clone()));
        }
        let (objects, prefix): (Arc<dyn ObjectStore>, _) = match &files.location {
            FilesLocation::Folder(folder) if !config.hands_over_files() && !folder.exists() => {
                return Ok(None);
            }
            FilesLocation::Folder(folder) => {
                (Arc::new(LocalFileSystem::new()), Path::from_absolute_path(plain(folder))?)
            }
            FilesLocation::Bucket { name, prefix } => (bucket(name)?, Path::parse(prefix)?),
        };
        Ok(Some(Arc::new(Self { config: files.clone(), objects, prefix, bytes: 0.into() })))
    }

    /// Gives the file's name.
    pub async fn put(&self, content: Bytes, extension: &str) -> Result<String, FilesError> {
        let add =
            |bytes: u64| Some(bytes + content.len() as u64).filter(|it| *it <= self.config.size.0);
        let added = self.bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add);
        added.map_err(|_| FilesError::Full(self.config.size))?;
        if let FilesLocation::Folder(folder) = &self.config.location {
            std::fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)
                .map_err(unavailable)?;
        }
        let (end, secret) = (seconds() + 1 + self.config.ttl.as_secs(), rand::random::<u128>());
        let name = format!("{end}-{secret:0SECRET_DIGITS$x}.{extension}");
        self.objects.put(&self.path(&name), content.into()).await.map_err(unavailable)?;
        Ok(name)
    }

    /// None if there is no such file, or its time has passed.
    pub async fn size(&self, name: &str) -> Result<Option<u64>, FilesError> {
        if name.contains(['/', '%']) || end_of(name).is_none_or(|end| end <= seconds()) {
            return Ok(None);
        }
        match self.objects.head(&self.path(name)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found.map_err(unavailable)?.size)),
        }
    }

    pub async fn read(
        &self,
        name: &str,
        range: Range<u64>,
    ) -> Result<BoxStream<'static, object_store::Result<Bytes>>, FilesError> {
        let options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
        Ok(self
            .objects
            .get_opts(&self.path(name), options)
            .await
            .map_err(unavailable)?
            .into_stream())
    }

    /// Deletes those whose time has passed, whichever replica wrote them, and nothing else.
    pub(super) async fn sweep(&self) -> anyhow::Result<()> {
        let (before, mut kept) = (self.bytes.load(Ordering::Relaxed), 0);
        let mut listed = self.list();
        while let Some((name, size)) = listed.try_next().await? {
            match (end_of(&name), &self.config.location) {
                (Some(end), _) if end > seconds() => kept += size,
                (Some(_), FilesLocation::Folder(folder)) => {
                    drop(tokio::fs::remove_file(folder.join(name)).await)
                }
                (Some(_), _) => self.objects.delete(&self.path(&name)).await?,
                (None, _) => {}
            }
        }
        let counted = |now: u64| Some(kept + now.saturating_sub(before));
        let _ = self.bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, counted);
        Ok(())
    }

    /// Names and sizes. A folder is read directly, since the library hides what a crash has left half written.
    fn list(&self) -> BoxStream<'static, anyhow::Result<(String, u64)>> {
        let FilesLocation::Folder(folder) = &self.config.location else {
            let objects = self.objects.list(Some(&self.prefix));
            return objects
                .map_ok(|it| (it.location.filename().unwrap_or_default().into(), it.size))
                .err_into()
                .boxed();
        };
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let described = entries
            .filter_map(|it| Some((it.file_name().into_string().ok()?, it.metadata().ok()?.len())));
        stream::iter(described.map(Ok)).boxed()
    }

    fn path(&self, name: &str) -> Path {
        self.prefix.parts().chain([name.into()]).collect()
    }
}

/// In seconds since 1970. None unless the name is one that [`Files::put`] gives.
pub fn end_of(name: &str) -> Option<u64> {
    let (end, secret) = name.split_once('.')?.0.split_once('-')?;
    let is_secret =
        secret.len() == SECRET_DIGITS && secret.bytes().all(|it| it.is_ascii_hexdigit());
    end.parse().ok().filter(|_| is_secret)
}

fn seconds() -> u64 {
    store::now() as u64 / 1_000_000
}

/// Without `..`, which the library refuses.
fn plain(folder: &std::path::Path) -> PathBuf {
    let existing = folder
        .ancestors()
        .find_map(|it| Some(it.canonicalize().ok()?.join(folder.strip_prefix(it).ok()?)));
    existing.unwrap_or(folder.into())
}

fn unavailable(error: impl std::fmt::Display) -> FilesError {
    tracing::error!(%error, "the place for files fails");
    FilesError::Unavailable
}

/// Its address and credentials come from the environment, as for AWS's own tools.
#[cfg(feature = "s3")]
fn bucket(name: &str) -> anyhow::Result<Arc<dyn ObjectStore>> {
    use std::time::Duration;

    use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
    use object_store::{ClientConfigKey, RetryConfig};

    let retry = RetryConfig {
        max_retries: 3,
        retry_timeout: Duration::from_secs(30),
        ..RetryConfig::default()
    };
    let bucket =
        AmazonS3Builder::from_env().with_bucket_name(name).with_retry(retry).with_allow_http(true);
    // It covers a whole download, which lasts for as long as the agent takes.
    let timeout = AmazonS3ConfigKey::Client(ClientConfigKey::Timeout);
    Ok(Arc::new(bucket.with_config(timeout, "10m").build()?))
}

#[cfg(not(feature = "s3"))]
fn bucket(_: &str) -> anyhow::Result<Arc<dyn ObjectStore>> {
    anyhow::bail!("this build lacks the `s3` feature")
}
