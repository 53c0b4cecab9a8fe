//! The words in a picture, read by the `tesseract` program.

mod ink;
mod rules;
mod script;
mod search;
mod tesseract;
mod text;

pub use search::{Search, add as add_line};
pub use tesseract::{Line, Word};
#[cfg(feature = "models")]
pub use text::by_page;
pub use text::{MOST_PIXELS, read, scale_for, transcode};
