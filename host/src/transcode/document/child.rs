//! Reads or masks a document in a process of its own, since a parser can loop, overflow its stack or
//! inflate a bomb.

use std::io::{Read, Write};
use std::sync::Arc;

use anyhow::Context;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::scans::Scans;
use super::{formats, masking};
use crate::a2a::error::excerpt;
use crate::a2a::media::Mask;
use crate::transcode::bounds::Bounds;
use crate::transcode::error::Error;
use crate::transcode::file::File;
use crate::transcode::program::{self, Running};
use crate::transcode::words::Words;
use crate::transcode::work::{self, Turns, Wanted};

/// The hidden command that runs [`serve`].
pub const COMMAND: &str = "read-document";

const MEMORY: u64 = 1 << 30;
const PROCESSOR_SECONDS: u64 = 600;

/// For the places of a PDF's words, beside their text.
const MAX_PLACES_BYTES: u64 = 64 << 20;

/// The first byte of the output says which of these the rest is.
const DONE: u8 = b'T';
const UNREADABLE: u8 = b'U';
const FAILED: u8 = b'F';

/// The file follows it on standard input.
#[derive(Serialize, Deserialize)]
struct Request {
    task: Task,
    media_type: String,
    parameters: String,
    language: Option<String>,
    bounds: Bounds,
}

#[derive(Serialize, Deserialize)]
enum Task {
    Text,
    Words,
    Mask(Arc<Words>, Vec<Mask>),
}

pub async fn read(
    file: File,
    bounds: Bounds,
    language: Option<String>,
    turns: &Turns,
) -> Result<String, Error> {
    Ok(String::from_utf8_lossy(&run(Task::Text, file, bounds, language, turns).await?).into_owned())
}

/// Those of a PDF, unless it is too long to be masked.
pub async fn words(
    file: File,
    bounds: Bounds,
    language: Option<String>,
    turns: &Turns,
) -> Result<Option<Words>, Error> {
    let output = run(Task::Words, file, bounds, language, turns).await?;
    Ok(rmp_serde::from_slice(&output).context("cannot read a PDF's words")?)
}

/// None if the PDF can stay as it is.
pub async fn mask(
    file: File,
    words: Arc<Words>,
    masks: Vec<Mask>,
    bounds: Bounds,
    language: Option<String>,
    turns: &Turns,
) -> Result<Option<Bytes>, Error> {
    let output = run(Task::Mask(words, masks), file, bounds, language, turns).await?;
    Ok(Some(output).filter(|it| !it.is_empty()))
}

async fn run(
    task: Task,
    File { content, media_type, parameters }: File,
    bounds: Bounds,
    language: Option<String>,
    turns: &Turns,
) -> Result<Bytes, Error> {
    let run = move |wanted: &Wanted| {
        let request = Request { task, media_type, parameters, language, bounds };
        let mut input = rmp_serde::to_vec(&request).expect("it is plain data");
        input.extend_from_slice(&content);
        let mut command = program::own_command(MEMORY, PROCESSOR_SECONDS)?;
        let ended = Running::start(command.arg(COMMAND), input.into(), wanted)?
            .finish(bounds.body + MAX_PLACES_BYTES)?;
        let output = Bytes::from(ended.unwrap_or_default());
        let why = || String::from_utf8_lossy(&output[1..]).into_owned();
        match output.first().copied() {
            Some(DONE) => Ok(output.slice(1..)),
            Some(UNREADABLE) => Err(Error::Unreadable(why())),
            Some(FAILED) => Err(Error::Failed(why())),
            _ => {
                Err(Error::Unreadable("cannot read it: it is corrupt, or needs over 1 GiB".into()))
            }
        }
    };
    turns.run(run).await
}

/// Reads a request from standard input, and answers on standard output.
pub fn serve() -> anyhow::Result<()> {
    let (mut input, mut content) = (std::io::stdin().lock(), Vec::new());
    let Request { task, media_type, parameters, language, bounds } =
        rmp_serde::from_read(&mut input)?;
    input.read_to_end(&mut content)?;
    let file = File { content: content.into(), media_type, parameters };
    let done = work::decode(move |wanted| match task {
        Task::Text => {
            let text = formats::read(&file, &mut Scans::new(bounds, language, wanted), 0)?;
            bounds.check_size("its text", text.len()).map(|()| text.into_bytes())
        }
        Task::Words => {
            let words = masking::read(&file.content, &bounds, language.as_deref(), wanted)?;
            Ok(rmp_serde::to_vec(&words).expect("it is plain data"))
        }
        Task::Mask(words, masks) => {
            let words = Arc::into_inner(words).expect("it has just been read");
            let masked =
                masking::mask(&file.content, words, &masks, &bounds, language.as_deref(), wanted)?
                    .unwrap_or_default();
            bounds.check_size("the masked PDF", masked.len()).map(|()| masked)
        }
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (kind, answer) = match runtime.block_on(done) {
        Ok(answer) => (DONE, answer),
        Err(Error::Failed(why)) => (FAILED, excerpt(&why, 1000).into_bytes()),
        Err(other) => (UNREADABLE, excerpt(&other.to_string(), 1000).into_bytes()),
    };
    let mut output = std::io::stdout().lock();
    let written = output.write_all(&[kind]).and_then(|()| output.write_all(&answer));
    written.and_then(|()| output.flush()).context("cannot write the answer")
}
