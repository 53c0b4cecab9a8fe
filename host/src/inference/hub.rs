//! Downloads from the Hugging Face hub, into the cache that the hub's own tools use.

use std::env;
use std::fs::{self, File};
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
            let (described, _) = self.request(Method::HEAD, file).await?;
            let header = |name: &str| Some(described.get(name)?.to_str().ok()?.trim_matches('"'));
            let commit = header("x-repo-commit").filter(|it| hex::decode(it).is_ok());
            let commit = commit.context("the server does not name the file's commit")?;
            let path = self.folder.join("snapshots").join(commit).join(file);
            // That of a large file is its SHA-256.
            let sha256 = header("x-linked-etag").or(header("etag")).filter(|it| it.len() == 64);
            let (_, response) = self.request(Method::GET, file).await?;
            save(response, &path, sha256, format!("{} {file}", self.name)).await?;
            fs::create_dir_all(self.folder.join("refs"))?;
            anyhow::Ok(fs::write(self.folder.join("refs/main"), commit)?)
        };
        download.await.with_context(|| {
            format!("cannot download {file}; with no access to the hub, set `model` to a folder")
        })
    }

    /// The hub describes a file as it redirects to the server that holds it, so this gives those
    /// headers too. Only the hub gets the token.
    async fn request(&self, method: Method, file: &str) -> Result<(HeaderMap, Response)> {
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| ENDPOINT.into());
        let url = format!("{}/{}/resolve/main/{file}", endpoint.trim_end_matches('/'), self.name);
        let mut url = Url::parse(&url).context("HF_ENDPOINT")?;
        let token = variable("HF_TOKEN").or_else(|| fs::read_to_string(home()?.join("token")).ok());
        let (client, hub, mut described) = (outbound::client().build()?, url.origin(), None);
        for _ in 0..=MAX_REDIRECTS {
            let mut request = client.request(method.clone(), url.clone());
            if let Some(token) = token.as_ref().filter(|_| url.origin() == hub) {
                request = request.bearer_auth(token.trim());
            }
            let response = unless_stalled(request.send()).await?;
            if described.is_none() && response.headers().contains_key("x-repo-commit") {
                described = Some(response.headers().clone());
            }
            match (response.status(), response.headers().get("location")) {
                (status, Some(to)) if status.is_redirection() => url = url.join(to.to_str()?)?,
                (status, _) if status.is_success() => {
                    return Ok((described.unwrap_or_default(), response));
                }
                (status, _) => bail!("the server answered HTTP {status}"),
            }
        }
        bail!("it redirects more than {MAX_REDIRECTS} times")
    }
}

/// The file gets its name only once it is whole. Of two processes that want it, one waits.
async fn save(mut from: Response, path: &Path, sha256: Option<&str>, label: String) -> Result<()> {
    let partial = path.with_added_extension("incomplete");
    fs::create_dir_all(path.parent().expect("a file has a folder"))
        .with_context(|| format!("cannot write {}", path.display()))?;
    let file = File::options().create(true).append(true).open(&partial)?;
    let file = tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await??;
    if path.is_file() {
        let _ = fs::remove_file(partial);
        return Ok(());
    }
    file.set_len(0)?;

    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let bar = from.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style).with_message(label).with_finish(ProgressFinish::AndClear);
    let (mut file, mut digest) = (tokio::fs::File::from_std(file), Sha256::new());
    while let Some(chunk) = unless_stalled(from.chunk()).await? {
        digest.update(&chunk);
        file.write_all(&chunk).await?;
        bar.inc(chunk.len() as u64);
    }
    file.flush().await?;
    file.sync_all().await?;
    ensure!(
        sha256.is_none_or(|it| it == hex::encode(digest.finalize())),
        "what came is not the file that the hub describes"
    );
    Ok(fs::rename(partial, path)?)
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
