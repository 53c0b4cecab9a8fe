//! Ends a session however its call ends, since a caller who leaves only drops it.

use futures_util::future::BoxFuture;

use super::bill::Bill;
use super::consultation::{Consultation, Consultations};
use super::session::{Role, Session};
use super::{access_log, auth, charging, effects, persist, telemetry};
use crate::gateway::Snapshot;
use crate::store::{DecisionRecord, Event, GuardResult, Id};

/// The one owner of a session. Dropping it ends the session.
pub struct OpenSession {
    pub session: Box<Session>,
    pub consultations: Consultations,
    has_ended: bool,
}

impl OpenSession {
    /// `consult` sends each consultation that the session's phases ask for.
    pub fn new(
        session: Box<Session>,
        snapshot: &Snapshot,
        consult: fn(Consultation) -> BoxFuture<'static, ()>,
    ) -> Self {
        let mut open = Self { session, consultations: Consultations::default(), has_ended: false };
        if snapshot.has_prices && open.session.bill.is_none() {
            open.session.bill = Some(Bill::new(open.session.gateway.clone(), None));
        }
        if snapshot.has_specialists {
            let (queue, consultations) = Consultations::start(consult);
            open.session.consultations = Some((queue, Default::default()));
            open.consultations = consultations;
        }
        open
    }

    /// Ends an operator's session, whose record goes nowhere else.
    pub fn into_decision(mut self) -> DecisionRecord {
        self.end().decision
    }

    fn end(&mut self) -> Event {
        self.has_ended = true;
        // Those that still run end now, so that the event has them.
        self.consultations = Consultations::default();
        let session = &mut *self.session;
        session.gather_consultations();
        // A stream that is one message has given its answer, though nothing in it says so.
        let is_lone_message = session.reply.state.is_none()
            && session.reply.ids.task.is_none()
            && session.replied_bytes > 0;
        session.times.is_abandoned = session.times.latency.is_none() && !is_lone_message;
        session.complete();
        if let Role::Caller = session.role {
            persist::defer(session);
            give_metrics(session);
        }
        if !matches!(session.role, Role::Consultation { .. }) {
            let (state, times) = (&session.gateway.state.local, &session.times);
            let (latency, has_failed) =
                (times.latency.unwrap_or_default(), session.reply.has_failed());
            effects::observe(state, session.labels(), latency, has_failed, session.cost());
        }
        charging::close(session);
        telemetry::report(session);
        let event = access_log::event(session);
        if let Some(judgement) = session.judgement.take() {
            judgement.begin(&event.decision, session.bill.clone());
        }
        event
    }
}

/// What policies have recorded is feedback on the message or, in a later call, on its task.
fn give_metrics(session: &Session) {
    let about = || match session.parts.is_empty() {
        false => Some((Id::Request, session.id.as_str().into())),
        true => Some((Id::Task, session.task_id()?.into())),
    };
    if let Some(about) = (!session.metrics.is_empty()).then(about).flatten() {
        let caller = auth::caller_key(session.call.caller.as_deref());
        session.gateway.give_own_feedback(about, caller, session.metrics.clone());
    }
}

impl Drop for OpenSession {
    fn drop(&mut self) {
        if self.has_ended {
            return;
        }
        let mut event = self.end();
        let session = &mut *self.session;
        let DecisionRecord { parts, guards, cost, .. } = &event.decision;
        // A call with no message is worth an event only if it has a cost, or a guard has done something to it.
        let is_notable = !parts.is_empty()
            || cost.is_some_and(|it| it > 0.0)
            || guards.iter().any(|it| it.result != GuardResult::Pass);
        match (session.shadow.take(), &session.role) {
            (_, Role::Consultation { parent, .. }) => {
                parent.add(event.decision, session.labels().cloned().collect())
            }
            (Some(shadow), Role::Caller) => shadow.log_when_decided(event, session.gateway.clone()),
            (None, Role::Caller) if is_notable => {
                session.gateway.store.decisions.append(&mut event)
            }
            _ => {}
        }
    }
}
