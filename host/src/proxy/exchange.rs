//! One JSON-RPC call, from the caller's first byte to the agent's reply.

use std::net::SocketAddr;
use std::sync::Arc;

use http::HeaderMap;
use hyper::body::Incoming;
use tokio::time::timeout;

use super::body::{self, Pieces};
use super::fault::{AgentProblem, Fault};
use super::record::Record;
use super::relay::{self, Answer};
use super::routing::Routed;
use super::{Gateway, Response, Route, Snapshot, headers, routing, traffic};
use crate::a2a;
use crate::a2a::call::{Call, GET_EXTENDED_CARD};
use crate::a2a::error::{RpcId, excerpt};

/// The body is read even when there is no such `route`, so that the error repeats the call's id.
pub async fn run(
    gateway: Arc<Gateway>,
    snapshot: Arc<Snapshot>,
    route: Result<Arc<Route>, Fault>,
    request: http::Request<Incoming>,
    peer: SocketAddr,
) -> Response {
    let (mut id, mut record) = (RpcId::default(), Record::new(gateway));
    let answer = exchange(&snapshot, route, request, peer, &mut id, &mut record).await;
    relay::respond(answer, id, record).await
}

async fn exchange(
    snapshot: &Snapshot,
    route: Result<Arc<Route>, Fault>,
    request: http::Request<Incoming>,
    peer: SocketAddr,
    id: &mut RpcId,
    record: &mut Record,
) -> Result<Answer, Fault> {
    // Read the call and index it.
    let limits = &snapshot.config.limits;
    let (head, body) = request.into_parts();
    let caller = Arc::new(head.headers);
    let call;
    (*id, call) = Call::parse(body::read_request(&caller, body, limits).await?, limits.parts);
    let (route, call) = (route?, call?);
    let agent = &route.agent;
    check_version(&caller)?;
    record.call(&route, &call);

    // A message gets its arm, is decided by that arm's policy, and transcoded where the plan says so.
    let mut body = vec![call.body.clone()];
    if let Some(message) = call.message.map(Arc::new) {
        let routing = routing::assign(&route, &caller, record).await;
        let routed = Routed::new(&route, routing, &message, &caller, record).await?;
        let plan = routed.decide(record).await?;
        if let Some(parts) = routed.carry_out(&plan, record).await? {
            body = message.with_parts(&call.body, parts);
        }
        record.open = Some(agent.vitals.open());
    }

    // Forward it. A plain reply is read whole within the deadline; a stream only has to open.
    let (body, headers) = (Pieces::from(body), headers::for_agent(&caller, peer, record.id()));
    record.bytes_forwarded = body.length();
    let forward = async {
        let response = agent.call(head.uri.query(), headers, body).await?;
        relay::receive(response, agent, limits.reply).await
    };
    let patience = agent.config.timeout;
    let answer = timeout(patience, forward).await.unwrap_or(Err(AgentProblem::Timeout(patience)));
    let answer = answer.map_err(|problem| agent.fault(problem))?;
    if call.method == GET_EXTENDED_CARD {
        let served = answer.with_card(|card| traffic::served_card(snapshot, &route, &caller, card));
        return served.map_err(|problem| agent.fault(problem));
    }
    Ok(answer)
}

/// The specification reads a missing header as 0.3, but the method's name has already shown 1.0.
fn check_version(caller: &HeaderMap) -> Result<(), Fault> {
    let version = headers::text(caller, a2a::VERSION_HEADER).unwrap_or_default();
    match version.split('.').take(2).collect::<Vec<_>>()[..] {
        [""] | ["1"] | ["1", "0"] => Ok(()),
        _ => Err(Fault::Version(excerpt(&version, 20))),
    }
}
