//! Decodes a picture's pages as a person would see them, and writes them in other formats.

mod encode;
mod heif;
mod page;
mod pixels;
mod tiff;

pub use encode::encode;
pub use page::{Page, check_header, pages};
pub use pixels::Picture;
