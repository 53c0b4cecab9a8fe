//! One call, from the caller's first byte to the last byte of its reply.

use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::bill::Bill;
use super::consultation::Consultation;
use super::context::RequestContext;
use super::error::ProxyError;
use super::finish::OpenSession;
use super::inbound::Inbound;
use super::judgement::Judgement;
use super::phases::forward::Answer;
use super::phases::{admit, forward, respond, route};
use super::session::{Role, Session};
use super::subrequest::Subrequest;
use super::task_client::TaskClient;
use super::{endpoints, judge};
use crate::a2a::call::Call;
use crate::a2a::envelope::Envelope;
use crate::net::Response;
use crate::store::DecisionRecord;
use crate::telemetry::Span;

/// Answers a caller. An error goes in `envelope` until the call shows how it wants to be answered.
pub async fn serve(request: Inbound, mut envelope: Envelope) -> Response {
    let mut open = OpenSession::new(request.session(), &request.snapshot, consult);
    let answer = {
        let (session, envelope) = (&mut *open.session, &mut envelope);
        let phases = pin!(async move {
            // 1. Find out who is calling, then read the body and index it.
            let (context, mut call) = admit::read(request, envelope, session).await?;
            let mut answer = run(&context, &mut call, envelope, None, session).await?;
            // 7. `reply` guards judge a whole reply now, and a stream as it comes.
            respond::judge(&mut answer, session).await?;
            Ok(answer)
        });
        open.consultations.run_beside(phases).await
    };
    // 8. Commit what a later call will need, and pass the reply or the error to the caller.
    respond::respond(answer, envelope, open).await
}

/// The way to the agent. A subrequest comes with the `client` that follows its task.
async fn run(
    context: &Arc<RequestContext>,
    call: &mut Call,
    envelope: &mut Envelope,
    mut client: Option<&mut TaskClient>,
    session: &mut Session,
) -> Result<Answer, ProxyError> {
    admit::check(context, call, session)?;
    if endpoints::is_for_the_proxy(context, call) {
        return Box::pin(endpoints::answer(context, call, envelope, session))
            .await
            .map(Answer::own);
    }
    // 2. Find whose task the call is about, and so which agents it may go to.
    let ownership = admit::find_owner(context, call, envelope, session).await?;
    // 3. `request` guards see the message first. In an experiment, it then gets its arm.
    let mut routing = route::begin(context, call, ownership, session).await?;
    session.judgement = routing.question().and_then(|it| Judgement::draw(context, it, judge));
    loop {
        // 4. The policy picks an agent, parts are transcoded, and `forward` guards see the result.
        let planned = routing.plan(call, session).await?;
        // 5. Send it in the agent's protocol. A whole reply is read, and a stream is only opened.
        let mut sent =
            forward::send(&routing, planned, envelope, client.as_deref_mut(), session).await?;
        // 6. Decide again if the group fails over from a dead member, or the plan retries a failure.
        if !forward::try_again(&mut routing, &mut sent, call, session).await {
            return sent.into_answer();
        }
    }
}

/// Sends a message of the proxy's own, to a specialist or in an evaluation, and gives the answer's text.
pub async fn send(subrequest: Subrequest, open: &mut OpenSession) -> Result<String, ProxyError> {
    let (Subrequest { context, mut call }, session) = (subrequest, &mut *open.session);
    let phases = pin!(async move {
        let (mut client, mut envelope) = (TaskClient::default(), Envelope::own());
        let answer =
            run(&context.into(), &mut call, &mut envelope, Some(&mut client), session).await?;
        client.wait_for_answer(answer.response, answer.guards, session).await
    });
    open.consultations.run_beside(phases).await
}

/// A message's phases only ask for a consultation. It is sent from here, as a subrequest of its own.
pub fn consult(consultation: Consultation) -> BoxFuture<'static, ()> {
    let Consultation {
        context,
        specialist,
        subrequest,
        transcoder,
        span,
        part,
        parent,
        bill,
        reply,
    } = consultation;
    let mut session = Session::new(
        context.gateway.clone(),
        context.id.clone(),
        span,
        Role::Consultation { part, parent },
    );
    session.bill = bill.map(|it| Bill::new(context.gateway.clone(), Some(it)));
    let mut open = OpenSession::new(session, &context.snapshot, consult);
    open.session.address(&specialist);
    let answer = async move {
        let answer = transcoder.admit(async {
            let _turn = transcoder.turn().await;
            send(subrequest()?, &mut open).await
        });
        let answer = answer.await.unwrap_or_else(|error| Err(ProxyError::NotConsulted(error)));
        open.session.conclude_consultation(&answer, &context);
        answer
    };
    reply.with(answer).boxed()
}

/// A judge's message is a subrequest too, which outlives the call that it is about.
fn judge(judgement: Box<Judgement>, decision: &DecisionRecord, bill: Option<Arc<Bill>>) {
    judge::begin(judgement, decision, bill, |subrequest, bill| {
        let RequestContext { gateway, snapshot, id, .. } = &subrequest.context;
        let mut session =
            Session::new(gateway.clone(), id.clone(), Span::default(), Role::Operator);
        session.bill = bill.map(|it| Bill::new(gateway.clone(), Some(it)));
        let mut open = OpenSession::new(session, snapshot, consult);
        Box::pin(async move {
            let answer = send(subrequest, &mut open).await;
            open.session.conclude(&answer);
            (answer.ok(), open.into_decision())
        })
    })
}
