//! Loads the models that a message would need, so that an evaluation does not time their loading.

use std::sync::Arc;

use super::policy_run::PolicyRun;
use crate::config::Stage;
use crate::policy::Action;
use crate::proxy::error::ProxyError;
use crate::proxy::session::Session;
use crate::proxy::subrequest::Subrequest;
use crate::upstream::discover_members;

/// The policy decides, for the message and for each of its consultations. No agent is called,
/// unless the policy itself asks for a specialist's answer.
pub async fn warm_up(
    Subrequest { context, call }: Subrequest,
    session: &mut Session,
) -> Result<(), ProxyError> {
    let (agents, context) = (Vec::from_iter(context.members().cloned()), Arc::new(context));
    let Some(message) = &call.message else { return Ok(()) };
    discover_members(&agents).await;
    let policy =
        PolicyRun::new(&context, context.own_policy(), Stage::Route, &agents, message, session)?;
    for (index, action) in policy.decide(session).await?.actions.iter().enumerate() {
        let Action::Transcode(with) = action else { continue };
        let transcoding = policy.env.transcoding();
        let transcoder = transcoding.find(index, with)?;
        match transcoder.specialist() {
            Some(specialist) => {
                Box::pin(warm_up(transcoding.subrequest(index, specialist)()?, session)).await?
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
