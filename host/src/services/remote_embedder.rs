//! Embeddings from an OpenAI-compatible server.

use bytesize::ByteSize;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::endpoint::Endpoint;
use crate::a2a::error::excerpt;
use crate::config::{EmbedderConfig, HttpUrl, Token};
use crate::net::connector::Connector;

const MAX_REPLY: ByteSize = ByteSize::mib(8);

/// No server says how many tokens its model takes, so one that refuses a text gets this many bytes of
/// it, and then that many. The first fits 512 tokens of prose, and the second 512 of anything.
const SHORTER: [usize; 2] = [1536, 500];

pub struct Remote {
    endpoint: Box<Endpoint>,
    url: Url,
}

#[derive(Deserialize)]
struct Reply {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Remote {
    pub fn new(
        config: &EmbedderConfig,
        url: &HttpUrl,
        connector: &Connector,
    ) -> anyhow::Result<Self> {
        let endpoint = Endpoint::new(connector.clone(), config.headers()?, &config.token)?;
        Ok(Self { endpoint, url: url.under("embeddings") })
    }

    pub async fn embed(
        &self,
        texts: &[&str],
        config: &EmbedderConfig,
    ) -> Result<Vec<Vec<f32>>, String> {
        let mut most = texts.iter().map(|it| it.len()).max().unwrap_or_default();
        let answer = loop {
            let cut = texts.iter().map(|text| &text[..text.floor_char_boundary(most)]);
            // The API refuses an empty string.
            let input = Vec::from_iter(cut.map(|text| if text.is_empty() { " " } else { text }));
            let body = json!({ "model": config.model, "input": input, "encoding_format": "float" });
            let answer = self.endpoint.ask(&self.url, &body, MAX_REPLY, config.timeout).await?;
            match (answer.status, SHORTER.into_iter().find(|it| *it < most)) {
                (200..300, _) => break answer,
                // llama.cpp answers 500.
                (400 | 413 | 422 | 500, Some(shorter)) => most = shorter,
                (status, _) => {
                    let said = answer.text_without(config.token.iter().flat_map(Token::secrets));
                    return Err(format!("answered HTTP {status}: {}", excerpt(&said, 300)));
                }
            }
        };
        let items = serde_json::from_slice(&answer.body).map(|Reply { data }| data);
        let items = items.ok().filter(|it| it.len() == texts.len());
        let mut items = items.ok_or("did not give one embedding for each text")?;
        items.sort_by_key(|item| item.index);
        Ok(items.into_iter().map(|item| item.embedding).collect())
    }
}
