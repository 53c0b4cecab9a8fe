//! Has each installed program decode a sample, since one may be there and lack a plugin or its data.

use bytes::Bytes;
use image::GrayImage;

use super::bounds::Bounds;
use super::error::Error;
use super::file::File;
use super::picture::Picture;
use super::program::{FFMPEG, HEIF_CONVERT, TESSERACT};
use super::work::{self, Wanted};
use super::{audio, ocr, picture};

/// A white square.
const HEIC: &[u8] = include_bytes!("../samples/white.heic");

/// What has failed.
pub async fn try_programs(bounds: Bounds) -> Vec<String> {
    let mut faults = Vec::new();
    for program in [FFMPEG, HEIF_CONVERT, TESSERACT].into_iter().filter(|it| it.is_installed()) {
        let trial = move |wanted: &Wanted| match program {
            FFMPEG => audio::measure(&amr(), bounds.audio, wanted).map(drop),
            HEIF_CONVERT => picture::pages(&Bytes::from_static(HEIC), &bounds, wanted).map(drop),
            _ => {
                ocr::read(Picture::new(GrayImage::new(32, 32).into(), None), None, wanted).map(drop)
            }
        };
        match work::decode(trial).await {
            Ok(()) | Err(Error::OverLimit(_)) => {}
            Err(error) => faults.push(format!("{} fails on a sample: {error}", program.name)),
        }
    }
    faults
}

/// Five frames of 12.2 kbit/s, each a header and 31 bytes.
fn amr() -> File {
    let frame = [&[0x3C][..], &[0; 31]].concat();
    File::new([&b"#!AMR\n"[..], &frame.repeat(5)].concat(), "audio/amr", None)
}
