//! The text of PDFs, Office files and e-mail, read in a process of its own.

mod archive;
mod cells;
pub mod child;
mod formats;
mod forms;
mod glyphs;
mod lines;
mod mail;
mod masking;
mod office;
mod opendocument;
mod pdf;
mod scans;
mod styles;
