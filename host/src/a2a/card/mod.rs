//! Agent cards of every generation: what one accepts and offers, and how the proxy presents it.

mod detection;
mod discovery;
mod interface;
mod merged;
mod model;
mod readers;
mod security;
mod served;

pub use discovery::{PATHS, places};
pub use interface::{Endpoint, Interface};
pub use model::{Card, MAX_BYTES};
pub use readers::Reader;
pub use served::Front;
