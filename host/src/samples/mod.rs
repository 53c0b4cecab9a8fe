//! Speech and a picture, for commands that need something real to send.

pub const SPEECH: (&str, &[u8]) = ("speech.wav", include_bytes!("speech.wav"));

pub const PICTURE: (&str, &[u8]) = ("screenshot.png", include_bytes!("screenshot.png"));
