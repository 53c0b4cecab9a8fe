//! The options that say where the configuration is.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use crate::config::{self, HttpUrl, Source};

#[derive(Args)]
pub struct ConfigOptions {
    /// The configuration file [default: modalgate.toml]
    #[arg(long, short, value_name = "FILE", env = "MODALGATE_CONFIG")]
    config: Option<PathBuf>,
    /// Add an agent, or override its URL; may be repeated
    #[arg(long = "agent", value_name = "NAME=URL", value_parser = parse_agent)]
    agents: Vec<(String, HttpUrl)>,
}

impl ConfigOptions {
    /// The default file counts only if it is there.
    pub fn optional_source(self) -> Source {
        let default = Some(Path::new(config::DEFAULT_FILE)).filter(|file| file.exists());
        Source {
            file: self.config.or(default.map(PathBuf::from)),
            agents: self.agents,
            ..Source::default()
        }
    }

    pub fn source(self) -> Result<Source> {
        let source = self.optional_source();
        anyhow::ensure!(
            source.file.is_some() || !source.agents.is_empty(),
            "there is no {} here; give --config FILE, or --agent NAME=URL",
            config::DEFAULT_FILE
        );
        Ok(source)
    }
}

fn parse_agent(argument: &str) -> Result<(String, HttpUrl), String> {
    let (name, url) = argument.split_once('=').ok_or("expected NAME=URL")?;
    config::check_name(name).map_err(|error| error.to_string())?;
    Ok((name.to_owned(), url.parse()?))
}
