//! Reads a configuration from its file and the command line.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

use super::agent::AgentConfig;
use super::root::Config;
use super::url::HttpUrl;

pub const DEFAULT_FILE: &str = "modalgate.toml";

/// Where a configuration comes from: a file, agents named on the command line, or both.
#[derive(Debug, Clone, Default)]
pub struct Source {
    pub file: Option<PathBuf>,
    pub agents: Vec<(String, HttpUrl)>,
    pub listen: Option<SocketAddr>,
    pub admin_listen: Option<SocketAddr>,
}

impl Source {
    pub fn load(&self) -> Result<Config> {
        let config = self.read()?;
        config.check().with_context(|| self.describe())?;
        Ok(config)
    }

    /// The configuration with its paths and secrets resolved, but perhaps with no agent.
    pub fn read(&self) -> Result<Config> {
        let mut config = match &self.file {
            Some(file) => {
                let text = std::fs::read_to_string(file)
                    .with_context(|| format!("cannot read {} as UTF-8 text", file.display()))?;
                parse(&text).with_context(|| self.describe())?
            }
            None => Config::default(),
        };
        for (name, url) in &self.agents {
            let agent = config.agents.entry(name.clone());
            agent.or_insert_with(|| AgentConfig::at(url.clone())).url = url.clone();
        }
        config.listen = self.listen.unwrap_or(config.listen);
        config.admin.listen = self.admin_listen.unwrap_or(config.admin.listen);
        let base = self.file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let base = std::path::absolute(Path::new(".").join(base))?;
        config.resolve(&base).with_context(|| self.describe())?;
        Ok(config)
    }

    fn describe(&self) -> String {
        self.file.as_ref().map_or("the configuration".into(), |file| file.display().to_string())
    }
}

/// The error gives the line's number but not its text, which may hold a secret typed in by mistake.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let message = error.message().trim();
        let quoted = message.split_once(": string \"").zip(message.rsplit_once("\", expected"));
        let message = quoted.map_or(message.into(), |((start, _), (_, end))| {
            format!("{start}: a string, expected{end}")
        });
        let counts = ["usize", "u64", "u16", "u8"].map(|it| format!("expected {it}"));
        let message = counts.iter().fold(message, |message: String, it| {
            message.replace(it, "expected a whole number within its range")
        });
        anyhow::anyhow!("line {}: {message}", before.matches('\n').count() + 1)
    })
}
