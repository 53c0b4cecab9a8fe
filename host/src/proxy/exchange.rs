//! One call, from the caller's first byte to the agent's reply.
//!
//! Steps that most calls skip are boxed, here and below, since a call's state is as large as its largest step's.

use std::net::SocketAddr;
use std::sync::Arc;

use http::header::RETRY_AFTER;
use hyper::body::Incoming;

use super::answer::{Answer, Content};
use super::fault::Fault;
use super::leg::Leg;
use super::ownership::{self, Deed};
use super::record::Record;
use super::routing::{self, Routed};
use super::trace::Span;
use super::visit::{Target, Visit};
use super::witness::Witness;
use super::{Gateway, Response, Snapshot, body, cards, headers, listing};
use crate::a2a::call::Call;
use crate::a2a::envelope::Envelope;
use crate::a2a::protocol::Method;
use crate::policy::Caller;

/// A refusal is written in `envelope` until the call shows how it wants to be answered.
pub async fn run(
    gateway: Arc<Gateway>,
    snapshot: Arc<Snapshot>,
    target: Result<Target, Fault>,
    mut envelope: Envelope,
    request: http::Request<Incoming>,
    peer: SocketAddr,
) -> Response {
    let mut record = Record::new(gateway, Span::of_call(request.headers()));
    let answer = exchange(snapshot, target, request, peer, &mut envelope, &mut record).await;
    let answer = answer
        .unwrap_or_else(|fault| Answer::own(envelope.protocol, Content::Unusable(fault, None)));
    respond(answer, envelope, record).await
}

async fn exchange(
    snapshot: Arc<Snapshot>,
    target: Result<Target, Fault>,
    request: http::Request<Incoming>,
    peer: SocketAddr,
    envelope: &mut Envelope,
    record: &mut Record,
) -> Result<Answer, Fault> {
    // Let the caller in, then read its call and index it.
    let (head, body) = request.into_parts();
    let caller = match admit(&snapshot, &target, &head.headers).await {
        Ok(caller) => caller,
        Err(fault) => {
            body::discard(&head.headers, body);
            return Err(fault);
        }
    };
    let limits = &snapshot.config.limits;
    let body = body::read_request(&head.headers, body, limits.body, limits).await?;
    // Even where nothing is served, the error repeats the call's id.
    let Target { route, resource, path } = target.inspect_err(|_| {
        if !body.is_empty() && !envelope.is_bare() {
            *envelope = Call::parse(body.clone(), 0).0;
        }
    })?;
    record.witness = Witness::new(&snapshot, &route, &head, &path, &body);
    let visit = Visit::new(snapshot, route, caller, head, peer);
    let mut call = visit.read(resource, body, envelope)?;
    record.call(&visit, &call);
    visit.check_served(call.protocol)?;

    // Find whose task it is about, and with that which agents it may go to.
    let gateway = record.gateway.clone();
    match call.method {
        Method::List if visit.is_guarded() => {
            return Box::pin(listing::answer(&visit, &call, envelope, record)).await;
        }
        Method::ExtendedCard if visit.route.group.is_some() => {
            return Err(Fault::Unsupported("a group has no extended card"));
        }
        _ => {}
    }
    let standing = ownership::look_up(&gateway.store, &visit, &call).await?;
    (call.protocol, envelope.protocol) = (standing.protocol, standing.protocol);
    call.ids.context = call.ids.context.or_else(|| standing.session());
    record.decision.caller_protocol = Some(call.protocol);

    // A message gets its arm, is decided by that arm's policy, and transcoded where the plan says so.
    let (mut agent, mut parts) = (standing.members[0].clone(), None);
    if let Some(message) = &call.message {
        let course = routing::assign(&visit, record).await;
        let routed = Routed::new(&visit, course, &standing.members, message, record)?;
        let plan = routed.decide(record).await?;
        agent = routed.agent(&plan);
        parts = routed.carry_out(&plan, record).await?;
    }

    // Forward it, in the agent's protocol and under the agent's names for things.
    let mut leg = Leg::new(&visit, &agent, call.protocol, record.id())?;
    record.going(&mut leg);
    let ids = standing.ids_for(&call, &agent, leg.protocol());
    let outgoing = leg.prepare(&call, envelope, &ids, parts)?;
    if call.method.sends() {
        // In 0.1 one call both makes a task and continues it, whoever it was made for.
        let names_task = visit.caller.is_some() && call.protocol.is_01() && leg.protocol().is_01();
        if names_task
            && !standing.has_task()
            && Box::pin(leg.has_task(&call, envelope, &ids)).await?
        {
            return Err(Fault::NotFound("task"));
        }
        standing.claim(&gateway.store, &visit, &call, &agent, &ids).await?;
        let deed = Deed::new(&visit, &call, &agent, leg.protocol(), &ids);
        record.sending(&leg, deed, &ids, outgoing.length());
    }
    let answer = leg.forward(&call, outgoing).await?;
    if call.method == Method::ExtendedCard {
        let served = answer.with_card(envelope, |card| cards::extended(&visit, &agent, card));
        return served.map_err(|problem| agent.fault(problem));
    }
    Ok(answer)
}

async fn admit(
    snapshot: &Snapshot,
    target: &Result<Target, Fault>,
    headers: &http::HeaderMap,
) -> Result<Option<Arc<Caller>>, Fault> {
    let caller = snapshot.authenticate(headers).await?;
    match target {
        Ok(Target { route, .. })
            if !route.members.iter().any(|it| route.lets_in(it, caller.as_deref())) =>
        {
            Err(Fault::NotAllowed(route.name.clone()))
        }
        _ => Ok(caller),
    }
}

async fn respond(
    Answer { head, content }: Answer,
    envelope: Envelope,
    mut record: Record,
) -> Response {
    let mut response = Response::default();
    *response.status_mut() = head.status;
    *response.headers_mut() = headers::end_to_end(&head.headers);
    match content {
        Content::Whole(bytes, reply) => {
            record.observe(reply, bytes.len());
            *response.body_mut() = bytes.into();
        }
        Content::Unusable(fault, reply) => {
            reply.into_iter().for_each(|reply| record.observe(reply, 0));
            record.fail(&fault);
            response = fault.response(&envelope);
            if let Some(pause) = head.headers.get(RETRY_AFTER) {
                response.headers_mut().insert(RETRY_AFTER, pause.clone());
            }
        }
        Content::Stream(stream) => {
            record.save().await;
            record.stamp(response.headers_mut());
            *response.body_mut() = stream.into_body(envelope, record);
            return response;
        }
    }
    record.end();
    record.save().await;
    record.stamp(response.headers_mut());
    response
}
