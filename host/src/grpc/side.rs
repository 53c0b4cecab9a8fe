//! Which of a method's two messages is meant.

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Request,
    Response,
}
