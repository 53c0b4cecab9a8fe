//! The totals as this replica last wrote them, so that it need not read them back.

use std::collections::HashMap;

use super::ledger::Prefix;
use crate::experiment::Totals;

#[derive(Default)]
pub struct Checkpoint {
    /// The store's `checkpoint_version` after that. Once another replica has raised it, these are out of date.
    pub(super) version: i64,
    pub(super) totals: HashMap<Prefix, Totals>,
}
