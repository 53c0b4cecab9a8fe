//! Carries a whole exchange from one protocol to another, or names the field that would be lost.
//!
//! Fields that no generation defines pass as they are, or go into 1.0 as metadata. Ids are chosen by whoever calls this.

mod content;
mod direction;
mod event;
pub mod fasta2a;
mod request;
pub mod rest03;
mod task;
#[cfg(test)]
mod tests;
pub mod time;
mod translator;

pub use content::parts;
pub use translator::Translator;
