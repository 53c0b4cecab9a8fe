//! One call, from the caller's first byte to the last byte of its reply.
//!
//! [`run`] is the way to the agent, for a caller's calls and for the messages that the proxy sends by
//! itself, and [`serve`] adds the way back to a caller.
//! Steps that most calls skip are boxed, since a call's state is as large as its largest step's.

use std::borrow::Cow;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::attempts::Attempts;
use super::call_log::CallLog;
use super::decide::PolicyRun;
use super::endpoints::{card, list_tasks};
use super::error::ProxyError;
use super::guard::{Guards, ReplyGuards};
use super::inbound::Inbound;
use super::subrequest::Subrequest;
use super::task_client::TaskClient;
use super::{assignment, forward, ownership, respond, version};
use crate::a2a::envelope::Envelope;
use crate::a2a::protocol::Method;
use crate::config::Stage;
use crate::net::Response;
use crate::policy::Options;
use crate::telemetry::Span;
use crate::upstream::UpstreamResponse;

#[expect(clippy::large_enum_variant, reason = "nearly every call is a caller's")]
enum Source<'a> {
    Caller(Inbound),
    /// With the client that follows the message's task to its end.
    Proxy(Box<Subrequest>, &'a mut TaskClient),
}

/// Gives the agent's response, and the guards that it must pass. `envelope` is what
/// goes round the caller's result or error: its protocol, and its JSON-RPC id.
async fn run(
    source: Source<'_>,
    envelope: &mut Envelope,
    log: &mut CallLog,
) -> Result<(UpstreamResponse, Option<Box<ReplyGuards>>), ProxyError> {
    let ((context, mut call), mut task_client) = match source {
        Source::Caller(request) => {
            // 1. Find out who is calling, and whether they may.
            let (request, caller) = request.authenticate().await?;
            // 2. Read the body, and index it: the method, the ids, and where each part lies.
            (request.read(caller, envelope, log).await?, None)
        }
        Source::Proxy(subrequest, client) => ((subrequest.context, subrequest.call), Some(client)),
    };
    let context = Arc::new(context);
    log.received(&context, &call);
    if context.subrequest.is_none() {
        version::check_served(&context, call.protocol)?;
    }
    let mut guards = Guards::new(&context, &call, run_subrequest)?;

    // No one agent can answer these for a group, or for one caller among several.
    match call.method {
        Method::List if context.tracks_owners() => {
            return Ok((
                Box::pin(list_tasks::answer(&context, &call, envelope, &guards, log)).await?,
                None,
            ));
        }
        Method::ExtendedCard if context.route.group.is_some() => {
            return Err(ProxyError::Unsupported("a group has no extended card"));
        }
        _ => {}
    }

    // 3. Find whose task the call is about, and so which agents it may go to.
    let mut ownership = ownership::look_up(&context, &call).await?;
    ownership.fill_in(&context, &mut call, envelope);
    log.identified(call.protocol);

    // 4. `request` guards see the message before anything else does. Any policy may add to the options:
    //    headers for the agent, or an answer in its place, which skips to step 9.
    let (mut first_options, mut routed) = (Options::default(), None);
    if let Some(sent) = &call.message {
        let message =
            guards.on_request(&ownership.agents, &call, sent, &mut first_options, log).await?;
        if first_options.answer.is_none() {
            // 5. Take the route's policy or, in an A/B test, that of the arm which the message is drawn for.
            let (selected, assignment) = assignment::select_policy(
                &context,
                sent,
                log.ids(),
                ownership.has_member(&context),
            )
            .await;
            log.assigned(assignment);
            ownership.narrow(&context, selected.config.members.as_deref())?;
            guards.use_transcoders_of(&selected);
            routed = Some((message, selected));
        }
    }

    let mut attempts = Attempts::new(&context, &ownership.agents, log);
    loop {
        let mut options = first_options.clone();
        let (agent, mut call, parts) = match &routed {
            None if call.message.is_some() => {
                (ownership.agents[0].clone(), Cow::Borrowed(&call), None)
            }
            None => {
                let agent = ownership.agents[0].clone();
                let call = guards.on_fields(&agent, &call, log).await?;
                (agent, call, None)
            }
            Some((message, selected)) => {
                // 6. The policy makes a plan: one of the agents on offer, and an action for each part.
                let (selected, offer) = (selected.clone(), &attempts.offer());
                let policy = PolicyRun::new(
                    &context,
                    selected,
                    Stage::Route,
                    offer,
                    message,
                    log,
                    run_subrequest,
                )?;
                let mut plan = policy.decide(log).await?;

                // 7. Transcode, replace or leave out the parts that do not go as they came.
                let (agent, planned) = (policy.agent(&plan), policy.apply(&plan, log).await?);
                options.extend(plan.options.take());

                // 8. `forward` guards see what that agent is about to get.
                let outgoing = guards.on_forward(&agent, planned, &mut options, log).await?;
                (agent, call.for_message(&outgoing.message)?, outgoing.parts)
            }
        };

        // 9. Send the call in the agent's protocol, unless a plan has answered in its place. A plain reply
        //    is read whole; a stream is only opened.
        let reply_guards = guards.prepare_for_reply(&agent, &mut call);
        if let Some(parts) = options.answer {
            log.answering();
            let answer = UpstreamResponse::answer(&agent, &call, envelope, &parts);
            task_client.into_iter().for_each(|client| client.answered_for(agent.clone()));
            return Ok((answer, reply_guards));
        }
        let retries = options.retry && attempts.may_retry().await;
        let mut request = context.request_to(agent.clone(), call.protocol)?;
        request.set_headers(options.headers);
        log.attempting(&context, &mut request);
        let mut sent = match &mut task_client {
            Some(client) => {
                Box::pin(client.send(&context, request, &call, parts, retries, log)).await
            }
            None if call.method == Method::ExtendedCard => {
                let card = card::fetch_extended(&context, request, &call, envelope);
                return Ok((Box::pin(card).await?, None));
            }
            None => forward::send(&context, request, &call, parts, envelope, &ownership, log).await,
        };

        // 10. Go back to step 6 if the group fails over from a dead member, or the plan retries a failure.
        let is_suspect = retries || sent.is_err();
        if !(is_suspect
            && Box::pin(attempts.try_again(&agent, &mut sent, retries, &call, log)).await)
        {
            return Ok((sent?, reply_guards));
        }
    }
}

/// Answers a caller. An error goes in `envelope` until the call shows how it wants to be answered.
pub async fn serve(request: Inbound, mut envelope: Envelope) -> Response {
    let mut log = CallLog::new(request.gateway.clone(), Span::of_call(request.request.headers()));
    let mut ran = run(Source::Caller(request), &mut envelope, &mut log).await;

    // 11. `reply` guards judge a plain reply now, and a stream as it comes.
    if let Ok((response, Some(guards))) = &mut ran
        && let Err(error) = Box::pin(guards.judge(response, &mut log)).await
    {
        ran = Err(error);
    }

    // 12. Save what a later call will need, and pass the reply or the error to the caller.
    respond::respond(ran, envelope, log).await
}

/// Sends a message of the proxy's own, to a specialist or in an evaluation, and gives the answer's text.
pub fn run_subrequest(
    subrequest: Subrequest,
    log: &mut CallLog,
) -> BoxFuture<'_, Result<String, ProxyError>> {
    Box::pin(async move {
        let mut client = TaskClient::default();
        let source = Source::Proxy(subrequest.into(), &mut client);
        let (response, guards) = run(source, &mut Envelope::own(), log).await?;
        client.wait_for_answer(response, guards, log).await
    })
}
