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
        let number = before.matches('\n').count();
        let line = text.lines().nth(number).filter(|_| text.parse::<toml::Table>().is_err());
        anyhow::anyhow!("line {}: {}", number + 1, line.and_then(pasting_fault).unwrap_or(message))
    })
}

/// What copying from a page or a chat has left in a line that is not TOML.
fn pasting_fault(line: &str) -> Option<String> {
    if ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence)) {
        return Some("it is the fence of a code block in Markdown; remove it".into());
    }
    // Strings and comments may hold anything.
    let bare = line.split(['"', '\'']).step_by(2).collect::<String>();
    bare.split('#').next()?.chars().find_map(|letter| {
        let (name, advice) = match letter {
            '\u{a0}' | '\u{202f}' => ("a no-break space", "type a plain space"),
            '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => {
                ("an invisible character", "remove it")
            }
            '“' | '”' | '„' | '‘' | '’' => {
                ("a curly quotation mark", "type a straight one")
            }
            _ if letter.is_whitespace() && !letter.is_ascii() => {
                ("an unusual space", "type a plain space")
            }
            _ => return None,
        };
        Some(format!("it has {name} (U+{:04X}); {advice}", u32::from(letter)))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_pasting_has_left_is_named() {
        for (text, cause) in [
            ("a = 1\nb\u{a0}= 2", "line 2: it has a no-break space (U+00A0)"),
            ("a =\u{a0}\"b\"", "line 1: it has a no-break space"),
            ("\u{a0}\u{a0}a = 1", "line 1: it has a no-break space"),
            ("a = “b”", "line 1: it has a curly quotation mark"),
            ("a = 1\u{200b}", "line 1: it has an invisible character"),
            ("```toml\na = 1\n```", "line 1: it is the fence"),
            ("a = 1\n```\n", "line 2: it is the fence"),
        ] {
            let error = super::parse::<toml::Table>(text).unwrap_err().to_string();
            assert!(error.starts_with(cause), "{text:?}: {error}");
        }
        let error = super::parse::<toml::Table>("a = \"b\u{a0}\" c").unwrap_err();
        assert!(!error.to_string().contains("no-break"));
    }
}
