//! The text of a file: plain text here, and PDFs, Office files and e-mail in a process of their own.

#[cfg(feature = "media")]
mod archive;
#[cfg(feature = "media")]
mod cells;
#[cfg(feature = "media")]
pub mod child;
#[cfg(feature = "media")]
mod formats;
#[cfg(feature = "media")]
mod forms;
#[cfg(feature = "media")]
mod glyphs;
#[cfg(feature = "media")]
mod lines;
#[cfg(feature = "media")]
mod mail;
#[cfg(feature = "media")]
mod office;
#[cfg(feature = "media")]
mod opendocument;
#[cfg(feature = "media")]
mod pdf;
#[cfg(feature = "media")]
mod scans;
#[cfg(feature = "media")]
mod styles;
pub(super) mod text;
