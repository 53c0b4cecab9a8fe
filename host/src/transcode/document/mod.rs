//! The text of PDFs, Office files and e-mail, read in a process of its own.

mod archive;
mod cells;
pub mod child;
mod crop;
mod equations;
mod figures;
mod formats;
mod forms;
mod glyphs;
mod illustrations;
mod lines;
mod links;
mod mail;
mod markup;
mod masking;
mod office;
mod opendocument;
mod outlook;
mod pdf;
mod rtf;
mod scans;
mod shapes;
mod styles;
mod symbols;
mod wording;
