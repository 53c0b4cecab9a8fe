//! The demo experiments' traffic: calls made loud or soft, letters, and feedback on what the agent answered.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::config::HttpUrl;
use crate::net::outbound;
use crate::samples::SPEECH;
use crate::upstream::client::{self, Client};

/// The sample is 16-bit PCM after a plain header.
const WAV_HEADER_BYTES: usize = 44;

/// What came of one message.
pub struct Sent {
    /// As `EXPERIMENT/ARM`.
    pub arm: String,
    pub is_native: bool,
    pub is_correct: bool,
}

pub struct Caller {
    proxy: HttpUrl,
    agents: Client,
    http: reqwest::Client,
    random: fastrand::Rng,
}

impl Caller {
    pub fn new(proxy: HttpUrl) -> Result<Self> {
        let (agents, http) = (Client::new(Default::default())?, outbound::client().build()?);
        Ok(Self { proxy, agents, http, random: fastrand::Rng::new() })
    }

    /// Only the loudness is drawn. Whether the agent is right depends on what reaches it.
    pub async fn call(&mut self) -> Result<()> {
        let urgent = self.random.bool();
        // The two ranges overlap, as voices do. No two clips are alike, so none comes from a cache.
        let decibels = if urgent { -7.0 } else { -15.0 } + 10.0 * self.random.f32();
        self.send("triage", speech(decibels), urgent).await.map(drop)
    }

    /// To `inbox`. There are only two clips, so each is transcribed once.
    pub async fn call_or_write(&mut self, is_call: bool) -> Result<Sent> {
        let urgent = self.random.bool();
        let letter = if urgent {
            "The red light is blinking. This is urgent."
        } else {
            "The red light is blinking."
        };
        let part = match is_call {
            true => speech(if urgent { 0.0 } else { -15.0 }),
            false => client::file_part("letter.md", letter.as_bytes()),
        };
        self.send("inbox", part, urgent).await
    }

    pub async fn call_hotline(&mut self) -> Result<()> {
        let urgent = self.random.bool();
        self.send("hotline", speech(if urgent { 0.0 } else { -15.0 }), urgent).await.map(drop)
    }

    async fn send(&self, agent: &str, part: Value, urgent: bool) -> Result<Sent> {
        let agent = self
            .proxy
            .under(&format!("agents/{agent}"))
            .as_str()
            .parse()
            .map_err(anyhow::Error::msg)?;
        let mut reply = self.agents.send(&agent, client::message(vec![part]), false).await?;
        let (response, _) = reply.next().await?.context("there was no reply")?;
        client::check(&response)?;
        let correct = (client::texts(&response["result"]) == ["urgent"]) == urgent;
        let feedback = json!({ "request_id": reply.header("request-id"), "metric": "correct", "value": correct });
        self.http
            .post(self.proxy.under("feedback"))
            .json(&feedback)
            .send()
            .await?
            .error_for_status()?;
        let arm = reply.header("arm").unwrap_or_default().into();
        Ok(Sent { arm, is_native: reply.header("actions") == Some("native"), is_correct: correct })
    }
}

fn speech(decibels: f32) -> Value {
    client::file_part(SPEECH.0, &amplified(SPEECH.1, 10f32.powf(decibels / 20.0)))
}

fn amplified(wav: &[u8], gain: f32) -> Vec<u8> {
    let (header, samples) = wav.split_at(WAV_HEADER_BYTES);
    let scaled = samples
        .as_chunks()
        .0
        .iter()
        .map(|sample| (f32::from(i16::from_le_bytes(*sample)) * gain) as i16);
    header.iter().copied().chain(scaled.flat_map(i16::to_le_bytes)).collect()
}
