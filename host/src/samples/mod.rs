//! Speech and pictures, for commands that need something real to send.

pub const SPEECH: (&str, &[u8]) = ("speech.wav", include_bytes!("speech.wav"));

pub const PICTURE: (&str, &[u8]) = ("screenshot.png", include_bytes!("screenshot.png"));

#[cfg(feature = "models")]
pub const CARD: (&str, &[u8]) = ("card.png", include_bytes!("card.png"));
