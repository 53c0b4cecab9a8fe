//! The demo's agents. Each answers with what it measured in the parts that reached it.

use std::net::SocketAddr;

use anyhow::Result;
use axum::extract::{DefaultBodyLimit, Path};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use bytes::Bytes;
use image::RgbImage;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::a2a::call::Call;
use crate::a2a::error::{self, RpcError, excerpt};
use crate::a2a::media::Modality;
use crate::a2a::part::{Content, Part};
use crate::a2a::protocol::Method;
use crate::a2a::sse;
use crate::config::Limits;
use crate::transcode::work::{self, Wanted};
use crate::transcode::{self, Bounds, File, audio, picture};

/// Relative to full scale.
const SHOUTING_DECIBELS: f32 = -28.0;

/// Serves each agent under its name, on a free loopback port.
pub async fn start() -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let card = move |Path(name): Path<String>| std::future::ready(Json(card(&name, address)));
    let routes = Router::new()
        .route("/{name}/.well-known/agent-card.json", get(card))
        .route("/{name}", post(answer))
        .layer(DefaultBodyLimit::disable());
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}

fn card(name: &str, address: SocketAddr) -> Value {
    let modes: &[&str] = match name {
        "desk" => &["text/plain"],
        "inbox" => &["text/plain", "text/markdown", "audio/*"],
        _ => &["text/plain", "audio/*", "image/*"],
    };
    let description = match name {
        "triage" | "inbox" => "Says whether a message is urgent, from its loudness or its words.",
        "mirror" => "Sends back the parts that reach it.",
        _ => "Says what it finds in each part of a message.",
    };
    json!({
        "name": name,
        "description": description,
        "version": env!("CARGO_PKG_VERSION"),
        "supportedInterfaces": [
            { "url": format!("http://{address}/{name}"), "protocolBinding": "JSONRPC", "protocolVersion": "1.0" },
        ],
        "capabilities": { "streaming": true },
        "defaultInputModes": modes,
        "defaultOutputModes": ["text/plain"],
        "skills": [{ "id": "examine", "name": "Examine", "description": description, "tags": ["demo"] }],
    })
}

async fn answer(Path(name): Path<String>, body: Bytes) -> impl IntoResponse {
    let (envelope, call) = Call::parse(body, usize::MAX);
    let Ok(Call { message: Some(message), method, .. }) = call else {
        let why = "the demo's agents keep no tasks".into();
        let refusal =
            RpcError::new(200, error::UNSUPPORTED_OPERATION, "UNSUPPORTED_OPERATION", why);
        return ([(CONTENT_TYPE, "application/json")], envelope.error(refusal).1);
    };
    let new_id = || uuid::Uuid::new_v4().to_string();
    let context = message.context_id.clone().unwrap_or_else(new_id);
    let findings = work::decode(move |wanted| {
        let parts = message.parts.iter();
        Ok(match name.as_str() {
            "triage" | "inbox" => {
                let is_urgent = parts.into_iter().any(|part| sounds_urgent(part, wanted));
                json!([{ "text": if is_urgent { "urgent" } else { "routine" } }])
            }
            "mirror" => parts
                .map(|it| serde_json::from_slice::<Value>(&it.written().1).unwrap_or_default())
                .collect(),
            _ => parts.map(|part| json!({ "text": examine(part, wanted) })).collect(),
        })
    });
    let findings = findings.await.unwrap_or_else(|error| json!([{ "text": error.to_string() }]));
    let reply = json!({ "messageId": new_id(), "contextId": context, "role": "ROLE_AGENT", "parts": findings });
    let response = envelope.result(json!({ "message": reply }).into());
    match method {
        Method::Stream => ([(CONTENT_TYPE, "text/event-stream")], sse::event(&response, false)),
        _ => ([(CONTENT_TYPE, "application/json")], response),
    }
}

/// Judges audio by its loudness, and text by the signs of alarm that writing can carry.
fn sounds_urgent(part: &Part, wanted: &Wanted) -> bool {
    let text = match &part.content {
        Content::Inline(payload) if part.modality == Modality::Audio => {
            let samples = hear(part, payload.read(0, usize::MAX), wanted);
            return samples.is_ok_and(|samples| decibels(&samples) > SHOUTING_DECIBELS);
        }
        Content::Inline(payload) => {
            String::from_utf8_lossy(&payload.read(0, usize::MAX)).to_lowercase()
        }
        _ => part.text().unwrap_or_default().to_lowercase(),
    };
    ["!", "urgent", "emergency", "right now"].iter().any(|sign| text.contains(sign))
}

fn hear(part: &Part, clip: Vec<u8>, wanted: &Wanted) -> Result<Vec<f32>, transcode::Error> {
    let clip = File::new(clip, &part.media_type, part.parameters.as_deref());
    audio::mono(&clip, None, 0.0, Limits::default().audio, wanted)
}

/// The first page.
fn see(file: Vec<u8>, wanted: &Wanted) -> Result<RgbImage, transcode::Error> {
    let bounds = Bounds::from(&Limits::default());
    let picture = picture::pages(&file.into(), &bounds, wanted)?[0].decode(&bounds, wanted)?;
    Ok(picture.flattened().scaled(1.0)?.image.into_rgb8())
}

fn decibels(samples: &[f32]) -> f32 {
    20.0 * audio::loudness(samples).log10()
}

fn examine(part: &Part, wanted: &Wanted) -> String {
    let file = match &part.content {
        Content::Inline(payload) => payload.read(0, usize::MAX),
        Content::Url(url) => return format!("got a link to {url}"),
        Content::Text(_) | Content::Data(_) | Content::Withheld(_) => {
            let text = part.text().unwrap_or_default();
            let words: Vec<&str> = text.split_whitespace().collect();
            return format!("read {} words: {}", words.len(), excerpt(&words.join(" "), 400));
        }
    };
    let finding = match part.modality {
        Modality::Audio => hear(part, file, wanted).map(|samples| {
            let seconds = samples.len() as f32 / audio::SAMPLE_RATE as f32;
            format!("heard {seconds:.1} s of sound at {:.0} dB", decibels(&samples))
        }),
        Modality::Image => see(file, wanted).map(|image| {
            let is_red = |[red, green, blue]: [u8; 3]| red / 2 > green.max(blue);
            let red = image.pixels().filter(|pixel| is_red(pixel.0)).count() * 100
                / image.pixels().len().max(1);
            format!("saw {}×{} pixels, {red}% of them red", image.width(), image.height())
        }),
        _ => Ok(format!("got {} bytes of {}", file.len(), part.media_type)),
    };
    finding.unwrap_or_else(|error| error.to_string())
}
