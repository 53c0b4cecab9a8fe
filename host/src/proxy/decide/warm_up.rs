//! Loads the models that a message would need, so that an evaluation does not time their loading.

use std::sync::Arc;

use super::policy_run::PolicyRun;
use crate::config::Stage;
use crate::policy::Action;
use crate::proxy::call_log::{CallLog, Collector};
use crate::proxy::error::ProxyError;
use crate::proxy::subrequest::{RunSubrequest, Subrequest};
use crate::telemetry::Span;
use crate::upstream::discover_members;

/// The policy decides, for the message and for each of its consultations. No agent is called,
/// unless the policy itself asks for a specialist's answer.
pub async fn warm_up(
    Subrequest { context, call }: Subrequest,
    run_subrequest: RunSubrequest,
) -> Result<(), ProxyError> {
    let (agents, context) = (Vec::from_iter(context.members().cloned()), Arc::new(context));
    let Some((options, message)) = context.subrequest.as_ref().zip(call.message.as_ref()) else {
        return Ok(());
    };
    discover_members(&agents).await;
    let (gateway, id) = (context.gateway.clone(), context.id.clone());
    let log = &mut CallLog::of_subrequest(gateway, id, Span::default(), Collector::default(), None);
    let policy = PolicyRun::new(
        &context,
        options.policy.clone(),
        Stage::Route,
        &agents,
        message,
        log,
        run_subrequest,
    )?;
    for (index, action) in policy.decide(log).await?.actions.iter().enumerate() {
        let Action::Transcode(with) = action else { continue };
        let transcoding = policy.env.transcoding();
        let transcoder = transcoding.find(index, with)?;
        match transcoder.specialist() {
            Some(specialist) => {
                Box::pin(warm_up(transcoding.consultation(index, specialist)?, run_subrequest))
                    .await?
            }
            None => transcoder
                .backend
                .warm_up()
                .await
                .map_err(|error| transcoding.error(index, with, error))?,
        }
    }
    Ok(())
}
