//! Takes a message as far as the agent's door: steps 4 to 8 of the pipeline, with no agent called.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use futures_util::future::BoxFuture;
use http::HeaderMap;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::attempts::Attempts;
use super::call_log::{CallLog, Collector};
use super::context::{Continues, RequestContext, SelectedPolicy};
use super::decide::PolicyRun;
use super::error::ProxyError;
use super::guard::{Guards, read_parts};
use super::request_id::RequestId;
use super::subrequest::Subrequest;
use crate::a2a::call::Call;
use crate::a2a::error::Invalid;
use crate::a2a::media::Modality;
use crate::a2a::part::Part;
use crate::config::Stage;
use crate::gateway::{Gateway, PolicyConfig, Route};
use crate::policy::{Caller, Options};
use crate::store::DecisionRecord;
use crate::telemetry::Span;
use crate::transcode;
use crate::upstream::discover_members;

pub struct DryRun {
    /// One that is [made for it](Gateway::for_dry_run).
    pub gateway: Arc<Gateway>,
    pub route: Arc<Route>,
    pub config: PolicyConfig,
    /// Whom policies take for the caller.
    pub caller: Option<String>,
    pub headers: HeaderMap,
}

#[derive(Default, Serialize)]
pub struct DryRunResult {
    decision: DecisionRecord,
    /// Who would get the message, and what they would get.
    agent: Option<String>,
    parts: Option<Vec<Value>>,
    /// What the caller would get from a plan that answers in the agent's place.
    answer: Option<Vec<Value>>,
    headers: BTreeMap<String, String>,
    retry: bool,
}

impl DryRun {
    /// A refusal or a failure is in the result's decision, as it would be in the log.
    pub async fn decide(self, message: &RawValue) -> Result<DryRunResult, Invalid> {
        let Self { gateway, route, config, caller, headers } = self;
        let body = format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{{"message":{message}}}}}"#
        );
        let call = Call::parse(body.into(), gateway.snapshot().config.limits.parts).1?;
        // Also the scope of the transcripts' cache, which no caller then shares.
        let id = RequestId::new(SystemTime::now());
        let policy = SelectedPolicy { config: config.into(), cache_scope: id.as_str().into() };
        let records = Collector::default();
        let mut log = CallLog::of_subrequest(
            gateway.clone(),
            id.clone(),
            Span::default(),
            records.clone(),
            None,
        );
        discover_members(&route.members).await;
        let Subrequest { mut context, call } =
            Subrequest::of_operator(gateway, route, policy, id, headers, call);
        context.caller = caller.map(|name| Caller { name, claims: Default::default() }.into());

        let result = plan(&Arc::new(context), &call, &mut log).await;
        log.concluded(&result);
        drop(log);
        let decision = records.take().pop().expect("the log was dropped");
        Ok(DryRunResult { decision, ..result.unwrap_or_default() })
    }
}

async fn plan(
    context: &Arc<RequestContext>,
    call: &Call,
    log: &mut CallLog,
) -> Result<DryRunResult, ProxyError> {
    log.received(context, call);
    if call.ids.task.is_some() {
        let _ = context.continues.set(Continues::Task);
    }
    let (selected, mut options) = (context.own_policy(), Options::default());
    let (sent, mut guards) =
        (call.message.as_ref().expect("it sends one"), Guards::new(context, call, consult_nobody)?);
    let mut agents = context.route.members.clone();
    let message = guards.on_request(&agents, call, sent, &mut options, log).await?;

    let mut result = DryRunResult::default();
    if options.answer.is_none() {
        agents
            .retain(|it| selected.config.members.as_ref().is_none_or(|all| all.contains(&it.name)));
        let attempts = Attempts::new(context, &agents, log);
        let offer = attempts.offer();
        let policy =
            PolicyRun::new(context, selected, Stage::Route, &offer, &message, log, consult_nobody)?;
        let mut plan = policy.decide(log).await?;
        let (agent, planned) = (policy.agent(&plan), policy.apply(&plan, log).await?);
        options.extend(plan.options.take());
        let parts = guards.on_forward(&agent, planned, &mut options, log).await?.parts;
        if options.answer.is_none() {
            let parts = parts.map_or_else(|| Ok(sent.parts.clone()), read_parts)?;
            (result.agent, result.parts) = (Some(agent.name.clone()), Some(describe(&parts)));
        }
    }
    if options.answer.is_some() {
        log.answering();
    }
    let headers = options.headers.iter();
    let headers =
        headers.map(|(name, it)| (name.to_string(), String::from_utf8_lossy(it.as_bytes()).into()));
    Ok(DryRunResult {
        answer: options.answer.as_deref().map(describe),
        headers: headers.collect(),
        retry: options.retry,
        ..result
    })
}

fn consult_nobody(_: Subrequest, _: &mut CallLog) -> BoxFuture<'_, Result<String, ProxyError>> {
    let why = transcode::Error::Failed("a dry run calls no agent".into());
    Box::pin(std::future::ready(Err(ProxyError::NotConsulted(why))))
}

fn describe(parts: &[Part]) -> Vec<Value> {
    let describe = |part: &Part| match (part.text(), part.modality) {
        (Some(json), Modality::Data) => json!({ "data": json.parse::<Value>().ok() }),
        (Some(text), _) => json!({ "text": text }),
        (None, _) => {
            json!({ "media_type": part.media_type, "filename": part.filename, "size": part.size() })
        }
    };
    parts.iter().map(describe).collect()
}
