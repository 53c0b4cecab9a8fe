//! Downloads from the Hugging Face hub, into the cache that the hub's own tools use.

use std::env;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::header::HeaderMap;
use reqwest::{Method, Response};
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;
use url::Url;

use crate::net::outbound::{self, cause};

const ENDPOINT: &str = "https://huggingface.co";
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;

const RETRIES: u32 = 4;

/// The hub counts requests over five minutes.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Debug, thiserror::Error)]
#[error("the server answered HTTP {0}")]
pub struct Refused(pub http::StatusCode);

/// The main branch of one model.
pub struct Repository<'a> {
    name: &'a str,
    folder: PathBuf,
}

impl<'a> Repository<'a> {
    pub fn new(name: &'a str) -> Result<Self> {
        let cache = variable("HF_HUB_CACHE").or_else(|| variable("HUGGINGFACE_HUB_CACHE"));
        let cache = cache.map(PathBuf::from).or_else(|| Some(home()?.join("hub")));
        let cache = cache.context("there is no folder for models; set HF_HUB_CACHE")?;
        Ok(Self { name, folder: cache.join(format!("models--{}", name.replace('/', "--"))) })
    }

    /// The path of a file of the commit that was last downloaded from, if the cache has that file.
    pub fn cached(&self, file: &str) -> Option<PathBuf> {
        let commit = fs::read_to_string(self.folder.join("refs/main")).ok()?;
        Some(self.folder.join("snapshots").join(commit.trim()).join(file)).filter(|it| it.is_file())
    }

    pub async fn download(&self, file: &str) -> Result<()> {
        let is_on = |it: String| ["1", "on", "yes", "true"].contains(&&*it.to_lowercase());
        if variable("HF_HUB_OFFLINE").is_some_and(is_on) {
            bail!("{file} has not been downloaded, and HF_HUB_OFFLINE is set");
        }
        tracing::info!(model = self.name, file, "downloading");
        let download = async {
            // A mirror may describe a file only when it is asked for nothing else.
            let (described, _) = self.request(Method::HEAD, file, 0).await?;
            let header = |name: &str| Some(described.get(name)?.to_str().ok()?.trim_matches('"'));
            let commit = header("x-repo-commit").filter(|it| hex::decode(it).is_ok());
            let commit = commit.context("the server does not name the file's commit")?;
            let path = self.folder.join("snapshots").join(commit).join(file);
            // That of a large file is its SHA-256.
            let sha256 = header("x-linked-etag").or(header("etag")).filter(|it| it.len() == 64);
            self.save(file, &path, sha256).await?;
            fs::create_dir_all(self.folder.join("refs"))?;
            anyhow::Ok(fs::write(self.folder.join("refs/main"), commit)?)
        };
        download.await.with_context(|| {
            format!("cannot download {file}; with no access to the hub, set `model` to a folder")
        })
    }

    /// The hub describes a file as it redirects to the server that holds it, so this gives those
    /// headers too. Only the hub gets the token. It asks for the bytes from `start` on.
    async fn request(
        &self,
        method: Method,
        file: &str,
        start: u64,
    ) -> Result<(HeaderMap, Response)> {
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| ENDPOINT.into());
        let url = format!("{}/{}/resolve/main/{file}", endpoint.trim_end_matches('/'), self.name);
        let mut url = Url::parse(&url).context("HF_ENDPOINT")?;
        let token = variable("HF_TOKEN").or_else(|| fs::read_to_string(home()?.join("token")).ok());
        let (client, hub, mut described) = (outbound::client().build()?, url.origin(), None);
        let (mut redirects, mut retries) = (0..MAX_REDIRECTS, 0..RETRIES);
        loop {
            let mut request = client.request(method.clone(), url.clone());
            if start > 0 {
                request = request.header("range", format!("bytes={start}-"));
            }
            if let Some(token) = token.as_ref().filter(|_| url.origin() == hub) {
                request = request.bearer_auth(token.trim());
            }
            let response = unless_stalled(request.send()).await?;
            if described.is_none() && response.headers().contains_key("x-repo-commit") {
                described = Some(response.headers().clone());
            }
            match (response.status(), response.headers().get("location")) {
                (status, Some(to)) if status.is_redirection() => {
                    ensure!(
                        redirects.next().is_some(),
                        "it redirects more than {MAX_REDIRECTS} times"
                    );
                    url = url.join(to.to_str()?)?;
                }
                (status, _) if status.is_success() || (start > 0 && status == 416) => {
                    return Ok((described.unwrap_or_default(), response));
                }
                (status, _) => {
                    let retry =
                        retries.next().filter(|_| matches!(status.as_u16(), 429 | 502..=504));
                    let retry = retry.ok_or(Refused(status))?;
                    let pause = asked_pause(response.headers())
                        .unwrap_or(Duration::from_secs(1 << retry))
                        .min(LONGEST_PAUSE);
                    tracing::warn!(model = self.name, %status, ?pause, "the hub is busy, and is asked again");
                    tokio::time::sleep(pause).await;
                }
            }
        }
    }

    /// The file gets its name only once it is whole. Of two processes that want it, one waits.
    async fn save(&self, name: &str, path: &Path, sha256: Option<&str>) -> Result<()> {
        let partial = path.with_added_extension("incomplete");
        fs::create_dir_all(path.parent().expect("a file has a folder"))
            .with_context(|| format!("cannot write {}", path.display()))?;
        let file = File::options().create(true).append(true).open(&partial)?;
        let file = tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await??;
        if path.is_file() {
            let _ = fs::remove_file(partial);
            return Ok(());
        }
        let mut file = tokio::fs::File::from_std(file);
        // Only a digest could show that what an earlier run has left is sound.
        if sha256.is_none() {
            file.set_len(0).await?;
        }
        // It goes on for as long as each attempt gets further.
        let mut reached = file.metadata().await?.len();
        while let Err(error) = self.append_rest(name, &mut file).await {
            file.flush().await?;
            let length = file.metadata().await?.len();
            if std::mem::replace(&mut reached, length) >= length {
                return Err(error);
            }
            tracing::warn!(model = self.name, file = name, %error, "the download is resumed");
        }
        file.sync_all().await?;
        let written = partial.clone();
        let found = tokio::task::spawn_blocking(move || sha256_of(&written)).await??;
        if sha256.is_some_and(|it| it != found) {
            file.set_len(0).await?;
            bail!("what came is not the file that the hub describes");
        }
        Ok(fs::rename(partial, path)?)
    }

    async fn append_rest(&self, name: &str, file: &mut tokio::fs::File) -> Result<()> {
        let (_, mut from) = self.request(Method::GET, name, file.metadata().await?.len()).await?;
        match from.status().as_u16() {
            206 => {}
            416 => return Ok(()),
            _ => file.set_len(0).await?,
        }
        let style =
            ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left")?;
        let bar = from.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
        let bar = bar.with_style(style).with_message(format!("{} {name}", self.name));
        let bar = bar.with_finish(ProgressFinish::AndClear);
        while let Some(chunk) = unless_stalled(from.chunk()).await? {
            file.write_all(&chunk).await?;
            bar.inc(chunk.len() as u64);
        }
        Ok(file.flush().await?)
    }
}

/// The hub says when its limit ends in a header of its own, as in `"resolvers";r=0;t=55`.
fn asked_pause(headers: &HeaderMap) -> Option<Duration> {
    let own = || headers.get("ratelimit")?.to_str().ok()?.rsplit_once("t=")?.1.parse().ok();
    outbound::asked_pause(headers).or_else(|| own().map(Duration::from_secs))
}

fn sha256_of(file: &Path) -> std::io::Result<String> {
    let (mut file, mut digest, mut chunk) = (File::open(file)?, Sha256::new(), vec![0; 1 << 20]);
    while let length @ 1.. = file.read(&mut chunk)? {
        digest.update(&chunk[..length]);
    }
    Ok(hex::encode(digest.finalize()))
}

async fn unless_stalled<T>(step: impl Future<Output = reqwest::Result<T>>) -> Result<T> {
    let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|it| it.parse().ok());
    let timeout = seconds.map_or(STALL_TIMEOUT, Duration::from_secs);
    match tokio::time::timeout(timeout, step).await {
        Ok(done) => done.map_err(|error| anyhow!(cause(error))),
        Err(_) => bail!("it timed out: nothing came for {timeout:?} (HF_HUB_DOWNLOAD_TIMEOUT)"),
    }
}

fn home() -> Option<PathBuf> {
    let caches = variable("XDG_CACHE_HOME").map(PathBuf::from);
    let caches = caches.or_else(|| Some(env::home_dir()?.join(".cache")));
    variable("HF_HOME").map(PathBuf::from).or_else(|| Some(caches?.join("huggingface")))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
