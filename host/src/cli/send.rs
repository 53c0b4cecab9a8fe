//! `modalgate send`: an A2A client for people.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::{ArgGroup, Args};
use http::{HeaderName, HeaderValue};
use serde_json::{Value, json};

use super::credentials::Credentials;
use super::output::{printable, say};
use crate::config::HttpUrl;
use crate::upstream::client::{self, Client};

#[derive(Args)]
#[command(group(ArgGroup::new("parts").required(true).multiple(true)))]
pub struct Options {
    /// The agent, such as http://127.0.0.1:8080/agents/desk
    url: HttpUrl,
    /// A text part; may be repeated
    #[arg(long, short, group = "parts")]
    text: Vec<String>,
    /// A file, or the http(s) URL of one; may be repeated
    #[arg(long, short, group = "parts")]
    file: Vec<PathBuf>,
    /// A data part; may be repeated
    #[arg(long, group = "parts", value_name = "JSON", value_parser = |text: &str| text.parse::<Value>())]
    data: Vec<Value>,
    /// A number, or low, normal, high or urgent
    #[arg(long)]
    priority: Option<HeaderValue>,
    /// Continue this conversation
    #[arg(long, value_name = "ID")]
    context: Option<String>,
    /// Continue this task
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    #[command(flatten)]
    credentials: Credentials,
    /// Print the reply as it arrives
    #[arg(long)]
    stream: bool,
    /// Print each JSON-RPC response on a line
    #[arg(long)]
    json: bool,
}

pub async fn run(options: Options) -> Result<()> {
    let mut parts: Vec<Value> = options.text.iter().map(|text| json!({ "text": text })).collect();
    for file in &options.file {
        parts.push(file_part(file)?);
    }
    parts.extend(options.data.iter().map(|data| json!({ "data": data })));
    let mut message = client::message(parts);
    for (key, id) in [("contextId", options.context), ("taskId", options.task)] {
        if let Some(id) = id {
            message[key] = id.into();
        }
    }
    let mut headers = options.credentials.headers()?;
    headers.extend(options.priority.map(|it| (HeaderName::from_static("modalgate-priority"), it)));

    let mut reply = Client::new(headers)?.send(&options.url, message, options.stream).await?;
    // What the proxy did goes to standard error, so that the agent's words can be piped.
    let note = |key: &str, value: &str| eprintln!("{key:>8}: {}", printable(value));
    for key in
        ["agent", "policy", "actions", "arm", "request-id"].into_iter().filter(|_| !options.json)
    {
        if let Some(value) = reply.header(key) {
            note(key.trim_end_matches("-id"), value);
        }
    }
    let mut seen = crate::a2a::reply::Reply::default();
    while let Some((response, said)) = reply.next().await? {
        seen.absorb(said);
        match options.json {
            true => say(response.to_string()),
            false => client::texts(&response["result"]).iter().for_each(say),
        }
        client::check(&response)?;
    }
    let facts = [
        ("context", seen.ids.context.as_deref()),
        ("task", seen.ids.task.as_deref()),
        ("state", seen.state.map(|it| it.name())),
    ];
    for (key, value) in facts.into_iter().filter(|_| !options.json) {
        value.into_iter().for_each(|value| note(key, value));
    }
    match seen.state {
        Some(state) if state.is_failure() => bail!("the task ended as {state}"),
        _ => Ok(()),
    }
}

fn file_part(file: &Path) -> Result<Value> {
    if let Some(url) = file.to_str().and_then(|text| text.parse::<HttpUrl>().ok()) {
        return Ok(
            json!({ "url": url.as_str(), "mediaType": mime_guess::from_path(url.path()).first_raw() }),
        );
    }
    let content = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(client::file_part(&file.file_name().unwrap_or_default().to_string_lossy(), &content))
}
