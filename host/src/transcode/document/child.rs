//! Reads a document in a process of its own, since a parser can loop, overflow its stack or inflate
//! a bomb.

use std::io::{Read, Write};

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::formats;
use super::scans::Scans;
use crate::transcode::bounds::Bounds;
use crate::transcode::error::Error;
use crate::transcode::file::File;
use crate::transcode::program::{self, Running};
use crate::transcode::work::{self, Turns, Wanted};

/// The hidden command that runs [`serve`].
pub const COMMAND: &str = "read-document";

const MEMORY: u64 = 1 << 30;
const PROCESSOR_SECONDS: u64 = 600;

/// The first byte of the output says which of these the rest is.
const TEXT: u8 = b'T';
const UNREADABLE: u8 = b'U';
const FAILED: u8 = b'F';

#[derive(Serialize, Deserialize)]
struct Request {
    media_type: String,
    parameters: String,
    language: Option<String>,
    bounds: Bounds,
}

pub async fn read(
    File { content, media_type, parameters }: File,
    bounds: Bounds,
    language: Option<String>,
    turns: &Turns,
) -> Result<String, Error> {
    let request = serde_json::json!(Request { media_type, parameters, language, bounds });
    let read = move |wanted: &Wanted| {
        let mut command = program::own_command(MEMORY, PROCESSOR_SECONDS)?;
        command.args([COMMAND, &request.to_string()]);
        let ended = Running::start(&mut command, content, wanted)?.finish(bounds.body + 4096)?;
        let output = ended.unwrap_or_default();
        let rest = String::from_utf8_lossy(output.get(1..).unwrap_or_default()).into_owned();
        match output.first().copied() {
            Some(TEXT) => Ok(rest),
            Some(UNREADABLE) => Err(Error::Unreadable(rest)),
            Some(FAILED) => Err(Error::Failed(rest)),
            _ => {
                Err(Error::Unreadable("cannot read it: it is corrupt, or needs over 1 GiB".into()))
            }
        }
    };
    turns.run(read).await
}

/// Reads a document from standard input, and answers on standard output.
pub fn serve(request: &str) -> anyhow::Result<()> {
    let Request { media_type, parameters, language, bounds } = serde_json::from_str(request)?;
    let mut content = Vec::new();
    std::io::stdin().read_to_end(&mut content)?;
    let file = File { content: content.into(), media_type, parameters };
    let read = work::decode(move |wanted| {
        let text = formats::read(&file, &mut Scans::new(bounds, language, wanted), 0)?;
        bounds.check_size("its text", text.len()).map(|()| text)
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (kind, text) = match runtime.block_on(read) {
        Ok(text) => (TEXT, text),
        Err(Error::Failed(why)) => (FAILED, crate::a2a::error::excerpt(&why, 1000)),
        Err(other) => (UNREADABLE, crate::a2a::error::excerpt(&other.to_string(), 1000)),
    };
    let mut output = std::io::stdout().lock();
    let written = output.write_all(&[kind]).and_then(|()| output.write_all(text.as_bytes()));
    written.and_then(|()| output.flush()).context("cannot write the text")
}
