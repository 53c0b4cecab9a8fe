//! The text in an image, read by the `tesseract` program.

use anyhow::{Context, ensure};
use bytes::Bytes;
use image::imageops::FilterType;
use image::{DynamicImage, RgbImage};
use tokio::process::Command;

use super::error::Error;
use super::picture;
use super::work::{self, Turns};

const PROGRAM: &str = "tesseract";

/// Tesseract expects scanned type, about twice as large as a screenshot's.
const ENLARGE_BELOW: u32 = 1400;

/// Larger photographs take minutes and read no better.
const LONGEST_SIDE: u32 = 8000;

pub fn is_installed() -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(PROGRAM).is_file())
}

pub async fn transcode(
    file: Bytes,
    most_pixels: u64,
    language: Option<&str>,
    turns: &Turns,
) -> Result<String, Error> {
    picture::open(&file, most_pixels)?;
    let text = read(file, most_pixels, language, turns).await?;
    Ok(text.unwrap_or_else(|| "(The image contains no readable text.)".into()))
}

pub async fn read(
    file: Bytes,
    most_pixels: u64,
    language: Option<&str>,
    turns: &Turns,
) -> Result<Option<String>, Error> {
    let _turn = turns.turn().await;
    let page = work::decode(move |_| Ok(page(picture::decode(&file, most_pixels)?))).await?;
    Ok(tesseract(&page, language).await?)
}

/// The image as a grey PGM file, which tesseract reads with no image library of its own.
fn page(image: RgbImage) -> Vec<u8> {
    let grey = DynamicImage::from(image).grayscale();
    let grey = match grey.width().max(grey.height()) {
        side @ ..ENLARGE_BELOW => grey.resize(side * 2, side * 2, FilterType::CatmullRom),
        ..=LONGEST_SIDE => grey,
        _ => grey.thumbnail(LONGEST_SIDE, LONGEST_SIDE),
    };
    [format!("P5 {} {} 255\n", grey.width(), grey.height()).as_bytes(), grey.as_bytes()].concat()
}

async fn tesseract(page: &[u8], language: Option<&str>) -> anyhow::Result<Option<String>> {
    let mut command = Command::new(PROGRAM);
    // Its own threads only slow it down.
    command.args(["stdin", "stdout", "--psm", "3"]).env("OMP_THREAD_LIMIT", "1");
    command.args(language.into_iter().flat_map(|language| ["-l", language]));
    let output =
        work::pipe(&mut command, page).await.context("install tesseract to read text in images")?;
    ensure!(
        output.status.success(),
        "tesseract failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    let text = String::from_utf8_lossy(&output.stdout);
    let lines: Vec<&str> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    Ok(text.contains(char::is_alphanumeric).then(|| lines.join("\n")))
}
