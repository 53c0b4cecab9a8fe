//! Turns HEIC and AVIF into JPEG or PNG with the `heif-convert` program.

use std::path::Path;

use anyhow::Context;
use bytes::Bytes;
use memchr::memmem;

use super::pixels::{check_pixels, corrupt};
use crate::net::buffer;
use crate::transcode::bounds::Bounds;
use crate::transcode::error::Error;
use crate::transcode::program::{Failure, HEIF_CONVERT, Running};
use crate::transcode::scratch::Scratch;
use crate::transcode::work::Wanted;

/// For the program's libraries and its threads' stacks.
const BASE_MEMORY: u64 = 512 << 20;
const BYTES_PER_PIXEL: u64 = 12;

pub fn is_heif(file: &[u8]) -> bool {
    file.get(4..8) == Some(b"ftyp")
}

/// Gives a file for each picture in it.
pub fn convert(file: &[u8], bounds: &Bounds, wanted: &Wanted) -> Result<Vec<Bytes>, Error> {
    if !HEIF_CONVERT.is_installed() {
        return Err(corrupt(format!(
            "HEIC and AVIF are not read until {}",
            HEIF_CONVERT.until_installed()
        )));
    }
    let description =
        meta_box(file).ok_or_else(|| corrupt("it is truncated, or holds no picture"))?;
    let memory = largest_picture(description, bounds)? * BYTES_PER_PIXEL;
    let _reservation = bounds.reserve(memory, wanted)?;

    // The program only reads and writes files. It writes PNG many times more slowly than JPEG.
    let folder = Scratch::new()?;
    std::fs::write(folder.path().join("input"), file).context("cannot write a temporary file")?;
    let marks: [&[u8]; 2] = [b"auxiliary:alpha", b"hevc:2015:auxid:1"];
    let has_alpha = marks.iter().any(|mark| memmem::find(description, mark).is_some());
    let mut command = HEIF_CONVERT.command(BASE_MEMORY + memory)?;
    command.current_dir(folder.path()).args(["-q", "95", "input"]);
    command.arg(if has_alpha { "page.png" } else { "page.jpg" });
    let ended = Running::start(&mut command, Bytes::new(), wanted)?.finish(1 << 20)?;
    ended.map_err(|failure| corrupt(cause(&failure)))?;
    written(folder.path(), if has_alpha { "png" } else { "jpg" }, bounds)
}

/// Two of the program's complaints are about itself, and not about the file.
fn cause(failure: &Failure) -> String {
    let says = |signs: &[&str]| signs.iter().any(|it| failure.complaint.contains(it));
    if says(&["No decoding plugin", "Unsupported codec", "has not been built in"]) {
        "libheif has no decoder for it; HEIC needs the package libheif-plugin-libde265, and AVIF libheif-plugin-dav1d".into()
    } else if says(&["auxiliary image references", "Non-existing", "not correctly assigned"]) {
        "this libheif may be too old for it; HDR photos from iOS 18 need version 1.18".into()
    } else {
        failure.cause(HEIF_CONVERT)
    }
}

/// The box that describes the pictures, and holds none of their data.
pub fn meta_box(mut rest: &[u8]) -> Option<&[u8]> {
    loop {
        let size = match u32::from_be_bytes(*rest.first_chunk()?) {
            1 => u64::from_be_bytes(*rest.get(8..)?.first_chunk()?) as usize,
            size => size as usize,
        };
        let (first, others) = rest.split_at_checked(size.max(8))?;
        if &first[4..8] == b"meta" {
            return Some(first);
        }
        rest = others;
    }
}

/// In pixels, by the `ispe` boxes. A file that lies about them runs into the limit on memory.
fn largest_picture(description: &[u8], bounds: &Bounds) -> Result<u64, Error> {
    let side = |at: usize| Some(u32::from_be_bytes(*description.get(at..)?.first_chunk()?));
    let sizes = memmem::find_iter(description, b"\0\0\0\x14ispe");
    let mut sizes = sizes.filter_map(|at| side(at + 12).zip(side(at + 16)));
    sizes.try_fold(0, |most, (width, height)| Ok(check_pixels(width, height, bounds)?.max(most)))
}

/// One picture is `page.jpg`, and several are `page-1.jpg` and so on.
fn written(folder: &Path, extension: &str, bounds: &Bounds) -> Result<Vec<Bytes>, Error> {
    let path = |suffix: &str| folder.join(format!("page{suffix}.{extension}"));
    let numbered = (1..).map(|number| path(&format!("-{number}"))).take_while(|it| it.exists());
    let paths = Vec::from_iter(Some(path("")).filter(|it| it.exists()).into_iter().chain(numbered));
    if paths.is_empty() {
        return Err(corrupt("it is damaged, or holds no picture"));
    }
    super::tiff::check_pages(paths.len(), bounds)?;
    let sizes = paths.iter().filter_map(|path| path.metadata().ok()).map(|it| it.len());
    if sizes.sum::<u64>() > bounds.unpacked {
        let limit = bytesize::ByteSize(bounds.unpacked);
        return Err(Error::OverLimit(format!(
            "it unpacks to more than the limit of {limit} (limits.unpacked)"
        )));
    }
    let read = |path| {
        Ok(buffer::counted(std::fs::read(path).context("cannot read a temporary file")?.into()))
    };
    paths.iter().map(read).collect()
}
