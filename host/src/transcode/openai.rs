//! Transcribes speech and describes images through any OpenAI-compatible server.

use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use base64::Engine;
use bytes::Bytes;
use bytesize::ByteSize;
use reqwest::multipart::{Form, Part};
use reqwest::{Client, RequestBuilder, Response};
use serde_json::{Value, json};

use super::bounds::Bounds;
use super::error::Error;
use super::fetch::download;
use super::file::File;
use super::media_types::NO_SPEECH;
use crate::a2a::error::excerpt;
use crate::config::{HttpUrl, Secret, Token, TranscoderConfig};
use crate::net::oauth::{self, Grant, OAuth};
use crate::net::outbound;
use crate::net::outbound::cause;

const IMAGE_PROMPT: &str =
    "Describe this image for someone who cannot see it. Quote any text in it exactly.";

const DEFAULT_RETRIES: u8 = 2;
const MAX_ANSWER_BYTES: u64 = 8 << 20;

pub struct OpenAi {
    client: Client,
    url: HttpUrl,
    model: String,
    config: TranscoderConfig,
    oauth: Option<Arc<OAuth>>,
}

impl OpenAi {
    pub fn new(config: &TranscoderConfig) -> anyhow::Result<Self> {
        Ok(Self {
            client: outbound::client().build()?,
            url: config.url.clone().context("`url` is missing")?,
            model: config.model.clone().context("`model` is missing")?,
            config: config.clone(),
            oauth: OAuth::of(&config.token)?,
        })
    }

    pub async fn transcode(&self, file: File, bounds: Bounds) -> Result<String, Error> {
        let Prepared { media_type, files, note } = prepared(file, bounds).await?;
        let mut texts = Vec::new();
        for (number, file) in (1..).zip(&files) {
            let text = match media_type.starts_with("image/") {
                true => self.describe(file, &media_type).await?,
                false => self.transcribe(file.clone(), &media_type).await?,
            };
            texts.push(if files.len() == 1 { text } else { format!("Page {number}:\n{text}") });
        }
        texts.extend(note.map(String::from));
        Ok(texts.join("\n\n"))
    }

    async fn transcribe(&self, clip: Bytes, media_type: &str) -> Result<String, Error> {
        // Servers tell the format by the name, and the caller's own name for it may lack one.
        let extension = match media_type {
            "audio/mpeg" => "mp3",
            "audio/mp4" => "m4a",
            other => other.rsplit('/').next().unwrap_or_default(),
        };
        let request = || {
            let file = Part::stream_with_length(clip.clone(), clip.len() as u64);
            let file = file.file_name(format!("audio.{extension}")).mime_str(media_type)?;
            let mut form = Form::new().text("model", self.model.clone());
            for (key, value) in
                [("language", &self.config.language), ("prompt", &self.config.prompt)]
            {
                if let Some(value) = value {
                    form = form.text(key, value.clone());
                }
            }
            Ok(self
                .client
                .post(self.url.under("audio/transcriptions"))
                .multipart(form.part("file", file)))
        };
        match self.ask(request).await?["text"].as_str().map(str::trim) {
            Some("") => Ok(NO_SPEECH.into()),
            Some(text) => Ok(text.into()),
            None => Err(anyhow!("the server's answer has no `text`").into()),
        }
    }

    async fn describe(&self, image: &[u8], media_type: &str) -> Result<String, Error> {
        let image = base64::engine::general_purpose::STANDARD.encode(image);
        let content = json!([
            { "type": "text", "text": self.config.prompt.as_deref().unwrap_or(IMAGE_PROMPT) },
            { "type": "image_url", "image_url": { "url": format!("data:{media_type};base64,{image}") } },
        ]);
        let body =
            json!({ "model": self.model, "messages": [{ "role": "user", "content": content }] });
        let answer = self
            .ask(|| Ok(self.client.post(self.url.under("chat/completions")).json(&body)))
            .await?;
        if let Some(reason @ ("length" | "content_filter")) =
            answer["choices"][0]["finish_reason"].as_str()
        {
            return Err(anyhow!("the server cut its description short ({reason})").into());
        }
        Ok(description(&answer["choices"][0]["message"])?)
    }

    async fn ask(
        &self,
        request: impl Fn() -> anyhow::Result<RequestBuilder>,
    ) -> Result<Value, Error> {
        let (mut attempts, mut is_first) = (0, true);
        loop {
            let grant = oauth::grant(&self.oauth).await;
            let grant = grant.map_err(|cause| anyhow!("the server {cause}"))?;
            let fixed = self.config.token.as_ref().and_then(Token::fixed).map(Secret::expose);
            let token = fixed.or(grant.as_deref().map(Grant::secret));
            let request = token.into_iter().fold(request()?, RequestBuilder::bearer_auth);
            let response = request.send().await.map_err(|error| match error.is_connect() {
                true => Error::Unreachable(cause(error).to_string()),
                false => anyhow!("the server broke off: {}", cause(error)).into(),
            })?;
            let status = response.status();
            if grant.as_ref().is_some_and(|it| it.is_stale(status)) && std::mem::take(&mut is_first)
            {
                continue;
            }
            attempts += 1;
            match outbound::pause_before_retry(status.as_u16(), response.headers(), attempts) {
                Some(pause)
                    if attempts <= u32::from(self.config.retries.unwrap_or(DEFAULT_RETRIES)) =>
                {
                    tokio::time::sleep(pause).await;
                }
                _ => return answer(response, attempts, token).await,
            }
        }
    }
}

/// The text of a message, whose `content` is a string or a list of blocks.
fn description(message: &Value) -> anyhow::Result<String> {
    let blocks = || message["content"].as_array().into_iter().flatten();
    let mut refusals = blocks().chain([message]).filter_map(|it| it["refusal"].as_str());
    if let Some(refusal) = refusals.find(|it| !it.is_empty()) {
        bail!("the model refused: {}", excerpt(refusal, 300));
    }
    let texts =
        blocks().filter(|it| !matches!(it["type"].as_str(), Some("thinking" | "reasoning")));
    let texts = texts.map(|block| block.get("text").unwrap_or(block)).chain([&message["content"]]);
    let text = without_thinking(&texts.filter_map(Value::as_str).collect::<String>());
    Some(text).filter(|text| !text.is_empty()).context("the server's answer has no description")
}

/// Some models' prompts open the first `<think>` block for them.
fn without_thinking(text: &str) -> String {
    let is_open =
        text.split_once("</think>").is_some_and(|(before, _)| !before.contains("<think>"));
    let pieces = text.split("</think>").skip(is_open.into());
    pieces.filter_map(|piece| piece.split("<think>").next()).collect::<String>().trim().into()
}

/// A file within the limits and in a format that servers take.
struct Prepared {
    media_type: String,
    /// One for each page.
    files: Vec<Bytes>,
    /// What the server will not see of it.
    note: Option<&'static str>,
}

#[cfg(feature = "media")]
async fn prepared(file: File, bounds: Bounds) -> Result<Prepared, Error> {
    use super::{audio, convert, media_types, picture, work};
    use crate::a2a::media::Conversion;
    use crate::config::TranscoderKind;
    use crate::net::buffer;

    /// OpenAI's limit of 25 MiB is on the whole request.
    const MAX_CLIP_BYTES: usize = 25_000_000;

    let is_image = file.media_type.starts_with("image/");
    let prepare = move |wanted: &work::Wanted| {
        let is_common = media_types::is_common(TranscoderKind::OpenAi, &file.media_type);
        let header = is_image.then(|| picture::check_header(&file.content, &bounds));
        let may_open =
            header.as_ref().is_some_and(|it| it.is_ok() || !file.content.starts_with(b"GIF"));
        let note =
            (may_open && picture::is_animated(&file.content)).then_some(picture::LATER_FRAMES);
        let is_taken = is_common
            && match &*file.media_type {
                "audio/aac" => false,
                "image/gif" => note.is_none(),
                _ => is_image || file.content.len() <= MAX_CLIP_BYTES,
            };
        let prepared = match (is_taken, header) {
            (true, Some(header)) => header.map(|()| None),
            (true, None) => audio::measure(&file, bounds.audio, wanted).map(|_| None),
            (false, Some(_)) => {
                let to = Conversion { media_type: "image/jpeg".into(), max_side: None };
                convert::convert(&file, &to, &bounds, wanted).map(|it| Some(("image/jpeg", it)))
            }
            (false, None) => audio::encode_speech(&file, &bounds, wanted)
                .map(|it| Some(("audio/flac", vec![it]))),
        };
        let (media_type, files) = match prepared {
            Ok(Some((media_type, files))) => (
                media_type.into(),
                files.into_iter().map(|it| buffer::counted(it.into())).collect(),
            ),
            Err(error) if !is_common || matches!(error, Error::OverLimit(_)) => return Err(error),
            // A file that cannot be decoded is still sent, since the server may know its codec.
            _ => (file.media_type, vec![file.content]),
        };
        Ok(Prepared { media_type, files, note })
    };
    work::decode(prepare).await
}

#[cfg(not(feature = "media"))]
async fn prepared(file: File, _: Bounds) -> Result<Prepared, Error> {
    Ok(Prepared { media_type: file.media_type, files: vec![file.content], note: None })
}

async fn answer(response: Response, attempts: u32, token: Option<&str>) -> Result<Value, Error> {
    let status = response.status();
    let body = download(response, ByteSize(MAX_ANSWER_BYTES), None).await;
    let body = body.map_err(|error| match error {
        Error::Fetch(problem) => anyhow!("cannot read the server's answer: {problem}").into(),
        other => other,
    })?;
    let json = serde_json::from_slice::<Value>(&body);
    if status.is_success() {
        return Ok(json.context("the server's answer is not JSON")?);
    }
    let json = json.unwrap_or_default();
    // Gemini puts its error in a list, and FastAPI its `detail`.
    let first = |value: &Value| value.get(0).unwrap_or(value).clone();
    let json = first(&json);
    let (error, detail) = (first(&json["error"]), first(&json["detail"]));
    let said = [&error["message"], &error, &detail["msg"], &detail, &json["message"]]
        .into_iter()
        .find_map(Value::as_str);
    let said = said.map(|said| token.map_or(said.into(), |token| said.replace(token, "…")));
    let said = said.map(|said| format!(": {}", excerpt(&said, 300))).unwrap_or_default();
    Err(match status.as_u16() {
        // What a server says of a wrong key often quotes part of it.
        401 | 403 => Error::Failed(format!("the server answered HTTP {status}; check `token`")),
        400 | 413 | 415 | 422 => {
            Error::Unreadable(format!("the server refused it with HTTP {status}{said}"))
        }
        _ => {
            Error::Failed(format!("the server answered HTTP {status} on attempt {attempts}{said}"))
        }
    })
}
