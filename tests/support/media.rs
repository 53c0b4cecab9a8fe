//! Real speech, pictures and documents, made when the tests run.

use std::process::Command;

use super::python::python;
use super::{in_repository, run};

pub const SPEECH: &str = "host/src/samples/speech.wav";
pub const SPOKEN: &str = "red light is blinking";
pub const SCREENSHOT: &str = "host/src/samples/screenshot.png";
pub const SHOWN: &str = "Error 651";

/// Reads text in images with tesseract alone, which spares a test the caption model's seconds.
pub const OCR: &str = "[transcoders.image]\nkind = 'ocr'\n";

pub fn speech() -> Vec<u8> {
    std::fs::read(in_repository(SPEECH)).unwrap()
}

pub fn screenshot() -> Vec<u8> {
    std::fs::read(in_repository(SCREENSHOT)).unwrap()
}

/// Gives ffmpeg an input, and options split at spaces, and reads the file `name` that it writes.
pub fn ffmpeg(input: &[u8], options: &str, name: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in"), input).unwrap();
    let mut command = Command::new("ffmpeg");
    command.current_dir(&folder).args(["-loglevel", "error"]);
    if !input.is_empty() {
        command.args(["-i", "in"]);
    }
    run(command.args(options.split_whitespace()).arg(name));
    std::fs::read(folder.path().join(name)).unwrap()
}

pub fn espeak(voice: &str, words: &str) -> Vec<u8> {
    run(Command::new("espeak-ng").args(["--stdout", "-s", "140", "-v", voice, words]))
}

/// The standard output of a Python program, for what Pillow and fpdf2 can make.
pub fn from_python(program: &str) -> Vec<u8> {
    let program = format!("import sys\nout = sys.stdout.buffer\n{program}");
    run(python().current_dir(in_repository("")).args(["-c", &program]))
}
