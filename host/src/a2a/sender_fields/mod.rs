//! What a sender wrote outside the parts' content, such as metadata and file names, and changes to it.

mod edit;
mod field;
mod url;
mod walk;

pub use edit::Edits;
pub(super) use edit::{edited, patches};
pub use field::SenderField;
pub(super) use walk::{Shape, Walker};
