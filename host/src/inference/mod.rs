//! What the embedded models share: their files, and the arithmetic that runs them on a processor.
//!
//! It depends only on `net/`, for downloads.

mod bert;
mod files;
mod hub;
mod layers;
mod lazy;
mod matrix;
mod transformer;
mod weights;

pub use bert::Encoder;
pub use files::{Local, ModelFiles};
pub use layers::{LayerNorm, Linear};
pub use lazy::{Lazy, Loaded};
pub use matrix::{Matrix, argmax};
pub use transformer::{BERT, Decoding, Layout, Shape, Transformer};
pub use weights::{OnDisk, Precision, Weights};
