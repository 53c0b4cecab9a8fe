//! `modalgate eval export`: captured messages as tasks.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::{Value, json};

use crate::a2a::media::Modality;
use crate::a2a::part::{Content, Part};
use crate::cli::output::say;
use crate::cli::recordings::Selection;
use crate::store::{Recorded, RecordingPage};

#[derive(Args)]
pub struct Options {
    /// The folder for tasks.jsonl and the files that it names
    folder: PathBuf,
    #[command(flatten)]
    selection: Selection,
}

pub async fn run(Options { folder, selection }: Options) -> Result<()> {
    let path = folder.join("tasks.jsonl");
    ensure!(!path.exists(), "{} exists, and may hold answers; give another folder", path.display());
    let (mut file, mut written, mut skipped) = (None, 0, 0);
    let export = async |page: RecordingPage| {
        for recorded in page.recordings.iter().rev() {
            let Some(task) = task(recorded, &page, &folder)? else {
                skipped += 1;
                continue;
            };
            let file = match &mut file {
                Some(file) => file,
                None => file.insert(create(&path)?),
            };
            writeln!(file, "{task}")?;
            written += 1;
        }
        Ok(())
    };
    selection.for_each_page(&[], export).await?;
    ensure!(
        written > 0,
        "no such message has been captured; that takes `capture = true` on its agent"
    );
    say(format!(
        "{} has {written} tasks. Give each its `expected` answer before you run them.",
        path.display()
    ));
    if skipped > 0 {
        say(format!(
            "{skipped} messages were left out, since they were not captured or continue a task."
        ));
    }
    Ok(())
}

/// Also writes the message's files.
fn task(recorded: &Recorded, page: &RecordingPage, folder: &Path) -> Result<Option<Value>> {
    let input = recorded.recording.input(&page.cards).ok();
    let Some(input) = input.filter(|it| !it.withheld && !it.is_known_to_continue()) else {
        return Ok(None);
    };
    // The proxy has made the id, but it is about to name a file.
    let id = recorded.request_id.parse::<uuid::Uuid>()?.to_string();
    let part = |(index, part): (usize, &Part)| {
        let (text, media_type) = (part.text().unwrap_or_default(), &part.media_type);
        Ok(match (&part.content, part.modality) {
            (_, Modality::Text) => json!({ "text": text }),
            (_, Modality::Data) => json!({ "data": text.parse::<Value>()? }),
            (Content::Inline(payload), _) => {
                let name = format!("media/{id}-{index}");
                create(&folder.join(&name))?.write_all(&payload.read(0, usize::MAX))?;
                json!({ "file": name, "media_type": media_type })
            }
            (Content::Url(url), _) => json!({ "url": url, "media_type": media_type }),
            _ => anyhow::bail!("request {id} has a part with no content"),
        })
    };
    let parts = input.message.parts.iter().enumerate().map(part).collect::<Result<Value>>()?;
    let (category, priority) = (&recorded.agent, input.priority);
    let metadata = recorded.recording.captured_metadata();
    Ok(Some(json!({
        "id": id, "category": category, "priority": priority, "metadata": metadata, "parts": parts, "expected": null,
    })))
}

fn create(path: &Path) -> Result<File> {
    let made =
        path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| File::create(path));
    made.with_context(|| format!("cannot write {}", path.display()))
}
