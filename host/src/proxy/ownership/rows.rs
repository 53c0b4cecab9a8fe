//! The store's owners of a call's ids, as one caller sees them.

use crate::a2a::call::Call;
use crate::a2a::error::Invalid;
use crate::a2a::ids::Ids;
use crate::proxy::context::RequestContext;
use crate::proxy::error::ProxyError;
use crate::store::{self, Owned, Owner};

/// An id is stored whole, and its caller may have chosen it.
const MAX_ID_BYTES: usize = 4096;

/// The rows that the store has for a call's ids.
pub struct Rows<'a> {
    context: &'a RequestContext,
    caller: String,
    rows: Vec<Owner>,
}

impl<'a> Rows<'a> {
    pub fn none(context: &'a RequestContext) -> Self {
        Self { context, caller: context.caller_key(), rows: Vec::new() }
    }

    pub async fn fetch(context: &'a RequestContext, call: &Call) -> Result<Self, ProxyError> {
        let (mut found, mut keys) = (Self::none(context), Vec::new());
        let Ids { task, context: context_id } = &call.ids;
        let wanted = [
            (Owned::Task, task),
            (Owned::TaskAlias, task),
            (Owned::Context, context_id),
            (Owned::SessionAlias, context_id),
        ];
        let mentioned =
            call.references.iter().filter(|_| context.is_verified()).map(|id| (Owned::Task, id));
        for (kind, id) in
            wanted.into_iter().filter_map(|(kind, id)| Some((kind, id.as_ref()?))).chain(mentioned)
        {
            if id.len() > MAX_ID_BYTES {
                return Err(Invalid::Params(format!(
                    "an id passes the limit of {MAX_ID_BYTES} bytes"
                ))
                .into());
            }
            keys.push(kind.key(id, &found.caller));
        }
        if !keys.is_empty() {
            let database = &context.gateway.store.database;
            let rows = store::look_up(database.owners(&keys)).await;
            let rows = database.health.observe(rows, store::Status::Down).ok();
            // While writes fail, a row that is missing may be one that waits to be written.
            let rows = rows.filter(|rows| !rows.is_empty() || database.health.is_up());
            found.rows = rows.ok_or(ProxyError::StoreUnavailable)?;
        }
        Ok(found)
    }

    fn about(&self, kind: Owned, id: Option<&str>) -> impl Iterator<Item = &Owner> {
        let key = id.map(|id| kind.key(id, &self.caller));
        self.rows.iter().filter(move |row| row.kind == kind && Some(&row.key) == key.as_ref())
    }

    fn is_mine(&self, row: &Owner) -> bool {
        !self.context.is_verified() || row.caller == self.caller
    }

    fn is_here(&self, row: &Owner) -> bool {
        self.context.route.members.iter().any(|member| member.name == row.agent)
    }

    /// The caller's own, at any member.
    fn all_mine(&self, kind: Owned, id: &Option<String>) -> impl Iterator<Item = &Owner> {
        self.about(kind, id.as_deref()).filter(|row| self.is_mine(row) && self.is_here(row))
    }

    /// The caller's own, at `agent` or else at any member.
    pub fn mine(&self, kind: Owned, id: &Option<String>, agent: Option<&str>) -> Option<Owner> {
        self.all_mine(kind, id).find(|row| agent.is_none_or(|agent| row.agent == agent)).cloned()
    }

    /// Members that number their tasks may each have one with this id.
    pub fn my_task(&self, ids: &Ids) -> Result<Option<Owner>, Invalid> {
        let mut rows = Vec::from_iter(self.all_mine(Owned::Task, &ids.task));
        if rows.len() > 1 && ids.context.is_some() {
            rows.retain(|row| row.ids.context == ids.context);
        }
        match rows[..] {
            [_, _, ..] => Err(Invalid::Params(
                "several members have a task with this id; call the member under its own name"
                    .into(),
            )),
            _ => Ok(rows.pop().cloned()),
        }
    }

    /// At any agent, since two names in the configuration may lead to the same one.
    pub fn others(&self, kind: Owned, id: &Option<String>) -> impl Iterator<Item = &Owner> {
        self.about(kind, id.as_deref()).filter(|row| !self.is_mine(row))
    }

    /// The caller's task at any agent will do, unless the same id is another's here.
    pub fn may_mention(&self, task: &str) -> bool {
        let rows = || self.about(Owned::Task, Some(task));
        rows().any(|row| self.is_mine(row))
            && rows().all(|row| self.is_mine(row) || !self.is_here(row))
    }
}
