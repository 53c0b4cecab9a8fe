//! Finds a message's unit and gives it its arm, the same one on every replica.

use std::borrow::Cow;
use std::sync::Arc;

use super::context::RequestContext;
use super::segments;
use crate::a2a::message::Message;
use crate::experiment::segment::Segments;
use crate::experiment::{Design, Enrolment, History};
use crate::gateway::{Gateway, RouteExperiment};
use crate::store::{self, Id, Origin};

pub struct Assignment {
    pub design: Arc<Design>,
    /// An index into the design's arms.
    pub index: usize,
    /// None when the store could not say, which leaves the request unrecorded.
    pub unit: Option<String>,
    pub enrolment: Enrolment,
    pub segments: Segments,
}

impl Assignment {
    pub fn arm(&self) -> &str {
        &self.design.arms[self.index].name
    }
}

/// `named_unit` and `ids`, the context's and the task's, are as the store keeps them. The message
/// `has_member` if its conversation is with one of a group.
pub async fn assign(
    context: &RequestContext,
    RouteExperiment { design: configured, .. }: &RouteExperiment,
    message: &Message,
    named_unit: Option<&str>,
    ids: [Option<Cow<'_, str>>; 2],
    has_member: bool,
) -> Assignment {
    let found =
        if named_unit.is_none() || has_member { origin(context, &ids).await } else { Ok(None) };
    let (is_known, origin) = (found.is_ok(), found.ok().flatten());
    let own_id = ids.iter().flatten().next().map_or(context.id.as_str(), |id| id);
    let unit = named_unit.or(origin.as_ref().map(|it| &*it.unit)).unwrap_or(own_id);

    let running = context.gateway.experiments.running(configured);
    let (design, (index, mut enrolment)) = match &running {
        Some(running) => (running.design.clone(), running.design.assign(unit, &running.stops)),
        // Any arm but the control may have been stopped.
        None => (History::default().running(configured).design, (0, Enrolment::Diverted)),
    };
    let is_chosen_here = |it: &Origin| {
        it.phase == design.phase && it.arm == design.arms[index].name && it.enrolment.is_measured()
    };
    if has_member && enrolment.is_measured() && !origin.as_deref().is_some_and(is_chosen_here) {
        enrolment = Enrolment::CarriedOver;
    }
    let unit = (is_known && running.is_some()).then(|| unit.to_owned());
    let segments = segments::of(&configured.segments, context, message);
    Assignment { design, index, unit, enrolment, segments }
}

/// How the conversation's first message was served.
async fn origin(
    context: &RequestContext,
    ids: &[Option<Cow<'_, str>>; 2],
) -> Result<Option<Arc<Origin>>, store::Error> {
    let (Gateway { units, store, .. }, agent) = (&*context.gateway, &context.route.name);
    for (kind, id) in [Id::Context, Id::Task].into_iter().zip(ids) {
        let Some(id) = id else { continue };
        if let Some(origin) = units.get(agent, kind, id) {
            return Ok(Some(origin));
        }
        let database = &store.database;
        if database.health.status() == store::Status::Down {
            return Err(store::Error::Unavailable("it is down".into()));
        }
        let found = Box::pin(store::look_up(database.origin(agent, kind, id))).await;
        if let Some(origin) = database.health.observe(found, store::Status::Down)? {
            return Ok(Some(origin.into()));
        }
    }
    Ok(None)
}
