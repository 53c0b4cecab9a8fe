//! The demo experiment's traffic: calls made loud or soft, and feedback on what the agent answered.

use anyhow::{Context, Result};
use serde_json::json;

use crate::client::samples::SPEECH;
use crate::client::{self, Client};
use crate::config::HttpUrl;

/// The sample is 16-bit PCM after a plain header.
const WAV_HEADER_BYTES: usize = 44;

pub struct Caller {
    proxy: HttpUrl,
    agents: Client,
    http: reqwest::Client,
    random: fastrand::Rng,
}

impl Caller {
    pub fn new(proxy: HttpUrl) -> Result<Self> {
        let (agents, http) =
            (Client::new(&proxy, Default::default())?, client::builder(&proxy).build()?);
        Ok(Self { proxy, agents, http, random: fastrand::Rng::new() })
    }

    /// Only the loudness is drawn. Whether the agent is right depends on what reaches it.
    pub async fn call(&mut self) -> Result<()> {
        let urgent = self.random.bool();
        // The two ranges overlap, as voices do. No two clips are alike, so none comes from a cache.
        let decibels = if urgent { -7.0 } else { -15.0 } + 10.0 * self.random.f32();
        let part = client::file_part(SPEECH.0, &amplified(SPEECH.1, 10f32.powf(decibels / 20.0)));

        let triage =
            self.proxy.under("agents/triage").as_str().parse().map_err(anyhow::Error::msg)?;
        let mut reply = self.agents.send(&triage, client::message(vec![part]), false).await?;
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
        Ok(())
    }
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
