//! The text of a PDF, read in a process of its own.

use std::io::{Read, Write};

use anyhow::{Context, ensure};
use bytes::Bytes;
use bytesize::ByteSize;
use tokio::process::Command;
use unicode_normalization::UnicodeNormalization;

use super::error::Error;
use super::work::{self, Turns};

/// The hidden command that runs [`child`].
pub const COMMAND: &str = "extract-pdf";

const PDF_MEMORY: u64 = 1 << 30;

pub(super) async fn read(file: Bytes, most: ByteSize, turns: &Turns) -> Result<String, Error> {
    // The PDF parser can loop, overflow its stack or inflate a bomb, so it gets a process of its
    // own. On Linux this path still works after an upgrade has replaced the binary.
    let program = if cfg!(target_os = "linux") {
        Ok("/proc/self/exe".into())
    } else {
        std::env::current_exe()
    };
    let mut command = Command::new(program.context("cannot find modalgate's own binary")?);
    command.args([COMMAND, &most.0.to_string()]).env_clear();
    let _turn = turns.turn().await;
    let output = work::pipe(&mut command, &file).await?;
    match output.status.code() {
        Some(0) => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        Some(1) => {
            let said = String::from_utf8_lossy(&output.stderr);
            Err(Error::Unreadable(said.trim().trim_start_matches("error: ").to_owned()))
        }
        Some(_) => Err(Error::Unreadable("cannot read the PDF: it is corrupt".into())),
        None => {
            Err(Error::Unreadable("cannot read the PDF: it is corrupt, or needs over 1 GiB".into()))
        }
    }
}

/// Reads a PDF from standard input, and writes at most `most` bytes of text to standard output.
pub fn child(most: usize) -> anyhow::Result<()> {
    // Where the system refuses the limit, the parent's time-out still applies.
    let _ = rlimit::Resource::DATA.set(PDF_MEMORY, PDF_MEMORY);
    let mut file = Vec::new();
    std::io::stdin().read_to_end(&mut file)?;
    let pages = pages(&file).context("cannot read the PDF")?;
    ensure!(
        pages.iter().any(|page| !page.is_empty()),
        "the PDF has no text; send a scan's pages as images"
    );
    let told = |(number, page): (u32, String)| match page.is_empty() {
        true => format!("(Page {number} contains no readable text.)"),
        false => page,
    };
    let raw = (1..).zip(pages).map(told).collect::<Vec<_>>().join("\n\n");
    let mut text = String::new();
    for letter in raw.chars() {
        // Only ligatures are taken apart: normalising everything would turn m² into m2.
        if ('\u{fb00}'..='\u{fb06}').contains(&letter) {
            text.extend(letter.nfkc())
        } else {
            text.push(letter)
        }
    }

    ensure!(
        text.len() <= most,
        "the PDF's text passes the limit of {} (limits.body)",
        ByteSize(most as u64)
    );
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}

/// The library's own helpers run pages together, or stop in silence at the first bad one.
fn pages(file: &[u8]) -> anyhow::Result<Vec<String>> {
    let mut document = pdf_extract::Document::load_mem(file)?;
    if document.is_encrypted() {
        document.decrypt("").context("it needs a password")?;
    }
    let page = |number: u32| {
        let mut text = String::new();
        let mut output = pdf_extract::PlainTextOutput::new(&mut text);
        pdf_extract::output_doc_page(&document, &mut output, number)
            .with_context(|| format!("page {number}"))?;
        Ok(text.trim().to_owned())
    };
    document.get_pages().into_keys().map(page).collect()
}
