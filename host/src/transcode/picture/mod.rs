//! Decodes a picture's pages as a person would see them, and writes them in other formats.

mod encode;
mod heif;
pub mod metadata;
mod page;
mod pixels;
mod tiff;

pub use encode::{encode, encode_tiff};
pub use page::{LATER_FRAMES, Page, check_header, is_animated, pages};
pub use pixels::{Picture, Upright, check_pixels};
