//! The columns that a decision is found by.

use super::rows::Query;
use super::values::hash;

pub(super) struct Keys {
    /// The hashes of its message's, its task's and its context's ids.
    pub ids: [Option<i64>; 3],
    pub unit: Option<String>,
    pub caller: Option<String>,
    pub arm: Option<String>,
    pub error: Option<String>,
}

impl Keys {
    /// The ids must have been through [`super::key`].
    pub fn hashes(ids: [&Option<String>; 3]) -> [Option<i64>; 3] {
        ids.map(|id| id.as_deref().map(hash))
    }

    pub fn bind<'q>(&self, query: Query<'q>) -> Query<'q> {
        let query = self.ids.into_iter().fold(query, Query::bind);
        query.bind(&self.unit).bind(&self.caller).bind(&self.arm).bind(&self.error)
    }
}
