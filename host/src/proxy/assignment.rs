//! Finds a message's unit and gives it its arm, the same one on every replica.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::context::{RequestContext, SelectedPolicy};
use super::headers::UNIT;
use super::segments;
use crate::a2a::ids::Ids;
use crate::a2a::message::Message;
use crate::experiment::{Design, Enrolment, History};
use crate::gateway::Gateway;
use crate::net::headers;
use crate::store::{self, Id, Origin};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Assignment {
    pub design: Arc<Design>,
    /// An index into the design's arms.
    pub index: usize,
    /// None when the store could not say, which leaves the request unrecorded.
    pub unit: Option<String>,
    pub enrolment: Enrolment,
    /// As JSON.
    pub segments: Option<Arc<str>>,
}

impl Assignment {
    pub fn arm(&self) -> &str {
        &self.design.arms[self.index].name
    }
}

/// The unit that the caller has named, as the store keeps it.
pub fn named_unit(context: &RequestContext) -> Option<String> {
    headers::text(&context.headers, UNIT)
        .filter(|unit| !unit.is_empty())
        .map(|unit| store::key(&unit))
}

/// `ids` are the message's, as the store keeps them. It `has_member` if its conversation is with one of a group.
pub async fn select_policy(
    context: &RequestContext,
    message: &Message,
    ids: &Ids,
    has_member: bool,
) -> (SelectedPolicy, Option<Box<Assignment>>) {
    let (None, Some(experiment)) = (&context.subrequest, &context.route.experiment) else {
        return (context.own_policy(), None);
    };
    let mut assignment = Box::pin(assign(context, &experiment.design, ids, has_member)).await;
    assignment.segments = segments::of(&experiment.design.segments, context, message);
    let config = experiment.arms[assignment.index].clone();
    (SelectedPolicy { config, cache_scope: assignment.arm().to_owned() }, Some(assignment.into()))
}

async fn assign(
    context: &RequestContext,
    configured: &Arc<Design>,
    ids: &Ids,
    has_member: bool,
) -> Assignment {
    let Gateway { experiments, store, .. } = &*context.gateway;
    let (own_id, named) = (
        ids.context.as_deref().or(ids.task.as_deref()).unwrap_or(context.id.as_str()),
        named_unit(context),
    );
    let found = if named.is_none() || has_member { origin(context, ids).await } else { Some(None) };
    let (is_known, origin) = (found.is_some(), found.flatten());
    let unit = named
        .or_else(|| origin.as_ref().map(|it| it.unit.clone()))
        .unwrap_or_else(|| own_id.to_owned());

    let running = experiments.running(configured);
    let (design, (index, mut enrolment)) = match &running {
        Some(running) => (running.design.clone(), running.design.assign(&unit, &running.stops)),
        // Any arm but the control may have been stopped.
        None => (History::default().running(configured).design, (0, Enrolment::Diverted)),
    };
    let is_chosen_here = |it: Arc<Origin>| {
        it.phase == design.phase && it.arm == design.arms[index].name && it.enrolment.is_measured()
    };
    if has_member && enrolment.is_measured() && !origin.is_some_and(is_chosen_here) {
        enrolment = Enrolment::CarriedOver;
    }
    let unit = Some(unit).filter(|_| is_known && running.is_some());
    if unit.is_none() {
        store.committer.lose(&design);
    }
    Assignment { design, index, unit, enrolment, segments: None }
}

/// Of the conversation's first message. The outer none means that the store could not be asked.
async fn origin(context: &RequestContext, ids: &Ids) -> Option<Option<Arc<Origin>>> {
    let (Gateway { units, experiments, store, .. }, agent) =
        (&*context.gateway, &context.route.name);
    let ids = [(Id::Context, &ids.context), (Id::Task, &ids.task)];
    for (kind, id) in ids.into_iter().filter_map(|(kind, id)| Some((kind, id.as_ref()?))) {
        if let Some(origin) = units.get(agent, kind, id) {
            return Some(Some(origin));
        }
        if experiments.is_store_down() {
            return None;
        }
        match Box::pin(timeout(LOOKUP_TIMEOUT, store.database.origin(agent, kind, id))).await {
            Ok(Ok(None)) => {}
            Ok(Ok(origin)) => return Some(origin.map(Arc::new)),
            Ok(Err(_)) | Err(_) => {
                experiments.note_store_down();
                return None;
            }
        }
    }
    Some(None)
}
