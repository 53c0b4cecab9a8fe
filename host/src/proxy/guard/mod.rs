//! Guards: the policies that a message and its reply must pass, whatever routes them.

mod chain;
mod changes;
mod links;
mod records;
mod reply;
mod stages;
mod stream;

pub use changes::read_parts;
pub use reply::ReplyGuards;
pub use stages::Guards;
pub use stream::{GuardedStream, with_keep_alives};
