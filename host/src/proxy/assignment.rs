//! Finds a message's unit and gives it its arm, the same one on every replica.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::context::{RequestContext, SelectedPolicy};
use super::headers::UNIT;
use crate::a2a::ids::Ids;
use crate::experiment::{Design, Enrolment};
use crate::gateway::Gateway;
use crate::net::headers;
use crate::store::{self, Id};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Assignment {
    pub design: Arc<Design>,
    /// An index into the design's arms.
    pub index: usize,
    /// None when the store could not say, which leaves the request unrecorded.
    pub unit: Option<String>,
    pub enrolment: Enrolment,
}

impl Assignment {
    pub fn arm(&self) -> &str {
        &self.design.arms[self.index].name
    }
}

/// `ids` are the message's, as the store keeps them.
pub async fn select_policy(
    context: &RequestContext,
    ids: &Ids,
) -> (SelectedPolicy, Option<Box<Assignment>>) {
    let (None, Some(experiment)) = (&context.subrequest, &context.route.experiment) else {
        return (context.own_policy(), None);
    };
    let assignment = Box::pin(assign(context, &experiment.design, ids)).await;
    let config = experiment.arms[assignment.index].clone();
    (SelectedPolicy { config, cache_scope: assignment.arm().to_owned() }, Some(assignment.into()))
}

async fn assign(context: &RequestContext, design: &Arc<Design>, ids: &Ids) -> Assignment {
    let own_id = ids.context.as_deref().or(ids.task.as_deref()).unwrap_or(context.id.as_str());
    let unit = match headers::text(&context.headers, UNIT).filter(|unit| !unit.is_empty()) {
        Some(unit) => Some(store::key(&unit)),
        None => bound_unit(context, ids).await.map(|it| it.unwrap_or_else(|| own_id.to_owned())),
    };
    let Gateway { stops, store, .. } = &*context.gateway;
    let (unit, (index, enrolment)) = match stops.assign(design, unit.as_deref().unwrap_or(own_id)) {
        Some(assigned) => (unit, assigned),
        // Any arm but the control may have been stopped.
        None => (None, (0, Enrolment::Diverted)),
    };
    if unit.is_none() {
        store.committer.lose(design);
    }
    Assignment { design: design.clone(), index, unit, enrolment }
}

/// The unit of an earlier message in the conversation. The outer none means that the store could
/// not be asked.
async fn bound_unit(context: &RequestContext, ids: &Ids) -> Option<Option<String>> {
    let (Gateway { units, stops, store, .. }, agent) = (&*context.gateway, &context.route.name);
    let ids = [(Id::Context, &ids.context), (Id::Task, &ids.task)];
    for (kind, id) in ids.into_iter().filter_map(|(kind, id)| Some((kind, id.as_ref()?))) {
        if let Some(unit) = units.get(agent, kind, id) {
            return Some(Some(unit));
        }
        if stops.is_store_down() {
            return None;
        }
        match Box::pin(timeout(LOOKUP_TIMEOUT, store.database.unit_of(agent, kind, id))).await {
            Ok(Ok(None)) => {}
            Ok(Ok(unit)) => return Some(unit),
            Ok(Err(_)) | Err(_) => {
                stops.note_store_down();
                return None;
            }
        }
    }
    Some(None)
}
