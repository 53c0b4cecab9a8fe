//! Reads a PDF's words with their places, and writes it again without some of them.
//!
//! A PDF with nothing to mask only loses its hidden data. Any other is drawn afresh, so that nothing of the
//! old file is left in the new one.

mod objects;
mod reading;
mod redrawing;
mod text_layer;
mod transparency;
mod unseen;
mod writer;

pub use reading::read;
pub use redrawing::mask;
