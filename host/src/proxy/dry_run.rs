//! Takes a message through the pipeline's phases as far as the agent's door, and sends it nowhere.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::HeaderMap;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::consultation::Consultation;
use super::context::{RequestContext, Sender};
use super::error::ProxyError;
use super::finish::OpenSession;
use super::guard::read_parts;
use super::phases::route::Planned;
use super::phases::{admit, forward, route};
use super::request_id::RequestId;
use super::session::{Role, Session};
use super::{charging, members};
use crate::a2a::call::Call;
use crate::a2a::envelope::Envelope;
use crate::a2a::error::Invalid;
use crate::a2a::media::Modality;
use crate::a2a::part::{Content, Part};
use crate::gateway::{Gateway, PolicyConfig, Route};
use crate::policy::Caller;
use crate::store::DecisionRecord;
use crate::telemetry::Span;
use crate::transcode;
use crate::upstream::AgentProblem;

pub struct DryRun {
    /// One that is [made for it](Gateway::for_dry_run).
    pub gateway: Arc<Gateway>,
    pub route: Arc<Route>,
    /// In place of the policy that the message would get.
    pub policy: Option<PolicyConfig>,
    /// Whom the route and its policies take for the caller.
    pub caller: Option<String>,
    pub headers: HeaderMap,
}

#[derive(Default, Serialize)]
pub struct DryRunResult {
    decision: DecisionRecord,
    /// Who would get the message, and what they would get.
    agent: Option<String>,
    parts: Option<Vec<Value>>,
    /// The parts of a plan that answers in the agent's place, before any `reply` guard.
    answer: Option<Vec<Value>>,
    headers: BTreeMap<String, String>,
    retry: bool,
}

impl DryRun {
    /// A refusal or a failure is in the result's decision, as it would be in the log.
    pub async fn decide(self, message: &RawValue) -> Result<DryRunResult, Invalid> {
        let Self { gateway, route, policy, caller, headers } = self;
        let body = format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{{"message":{message}}}}}"#
        );
        let snapshot = gateway.snapshot();
        let mut call = Call::parse(body.into(), snapshot.config.limits.parts).1?;
        let id = RequestId::new(SystemTime::now());
        let session = Session::new(gateway.clone(), id.clone(), Span::default(), Role::Operator);
        let mut open = OpenSession::new(session, &snapshot, refuse);
        let mut context = RequestContext::new(
            gateway,
            snapshot,
            route,
            id,
            headers.into(),
            Sender::DryRun,
            &call,
        );
        context.caller = caller.map(|name| Caller { name, claims: Default::default() }.into());
        context.policy = policy.map(|it| context.policy_in(&it.into(), ""));

        let context = Arc::new(context);
        let result =
            open.consultations.run_beside(pin!(plan(&context, &mut call, &mut open.session))).await;
        open.session.conclude(&result);
        Ok(DryRunResult { decision: open.into_decision(), ..result.unwrap_or_default() })
    }
}

async fn plan(
    context: &Arc<RequestContext>,
    call: &mut Call,
    session: &mut Session,
) -> Result<DryRunResult, ProxyError> {
    admit::check(context, call, session)?;
    let ownership = admit::find_owner(context, call, &mut Envelope::own(), session).await?;
    let mut routing = route::begin(context, call, ownership, session).await?;
    loop {
        let planned = routing.plan(call, session).await?;
        let is_to_member = context.route.group.is_some() && planned.options.answer.is_none();
        session.attempt.member = is_to_member.then(|| planned.agent.name.as_str().into());
        // A live message finds out that a member is dead by trying to send to it.
        if planned.options.answer.is_none()
            && context.route.fails_over()
            && let Err(cause) = planned.agent.check_connection().await
        {
            let error = planned.agent.error(AgentProblem::Unreachable(cause));
            if !members::fail_over(context, &mut routing.ownership.agents, &planned.agent) {
                return Err(error.into());
            }
            forward::record_failed_attempt(
                &routing,
                &planned.agent,
                forward::failure_of(error),
                session,
            );
        } else {
            if planned.options.answer.is_none() {
                charging::price(&planned.agent, &planned.call, planned.parts.as_ref(), session)?;
                session.bill.iter().for_each(|bill| bill.add(session.attempt.price));
            }
            return result(planned);
        }
    }
}

fn result(
    Planned { agent, call, parts, options }: Planned<'_>,
) -> Result<DryRunResult, ProxyError> {
    let own = || call.message.iter().flat_map(|it| it.parts.clone()).collect();
    let parts = parts.map(read_parts).transpose()?.unwrap_or_else(own);
    let is_sent = options.answer.is_none();
    let headers = options.headers.iter();
    let headers =
        headers.map(|(name, it)| (name.to_string(), String::from_utf8_lossy(it.as_bytes()).into()));
    Ok(DryRunResult {
        decision: DecisionRecord::default(),
        agent: is_sent.then(|| agent.name.clone()),
        parts: is_sent.then(|| describe(&parts)),
        answer: options.answer.as_deref().map(describe),
        headers: headers.collect(),
        retry: options.retry,
    })
}

/// A consultation that a live message would not be allowed fails for that reason.
fn refuse(Consultation { subrequest, reply, .. }: Consultation) -> BoxFuture<'static, ()> {
    let why = transcode::Error::Failed("a dry run calls no agent".into());
    reply.with(std::future::ready(subrequest().and(Err(ProxyError::NotConsulted(why))))).boxed()
}

fn describe(parts: &[Part]) -> Vec<Value> {
    let describe = |part: &Part| match (part.text(), part.modality) {
        (Some(json), Modality::Data) => json!({ "data": json.parse::<Value>().ok() }),
        (Some(text), _) => json!({ "text": text }),
        (None, _) => {
            let mut file = json!({ "media_type": part.media_type, "filename": part.filename, "size": part.size() });
            // Only a file that the proxy has made is new to whoever asks.
            if let (Content::Inline(payload), Some(_)) = (&part.content, part.metadata("modalgate"))
            {
                file["raw"] = STANDARD.encode(payload.read(0, usize::MAX)).into();
            }
            file
        }
    };
    parts.iter().map(describe).collect()
}
