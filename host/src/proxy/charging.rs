//! Puts an agent's prices on a call's bill, and settles that.

use super::auth;
use super::bill::Meter;
use super::error::ProxyError;
use super::guard::read_parts;
use super::session::{Attempt, Role, Session};
use crate::a2a::call::Call;
use crate::a2a::part::Part;
use crate::a2a::splice::Written;
use crate::store::{self, Account, Payer, TaskReport, Write};
use crate::upstream::Agent;

/// Notes what the call will cost if it reaches the agent. `parts` stand in place of its message's own.
pub fn price(
    agent: &Agent,
    call: &Call,
    parts: Option<&Vec<Written>>,
    session: &mut Session,
) -> Result<(), ProxyError> {
    let Some(price) = &agent.config.price else { return Ok(()) };
    if let Some(message) = &call.message {
        let sum = |parts: &[Part]| parts.iter().map(|it| price.of_part(it.modality)).sum::<f64>();
        let changed = parts.map(|it| read_parts(it.clone())).transpose()?;
        session.attempt.price = price.message + sum(changed.as_deref().unwrap_or(&message.parts));
    }
    session.attempt.meter = agent.config.reported_prices().map(|_| {
        let is_alone = call.message.is_some() && call.ids.task.is_none();
        Meter { agent: agent.name.clone(), usage: Default::default(), is_alone, is_saved: false }
            .into()
    });
    Ok(())
}

/// Charges the usage that is new about a task which other calls may show too. `is_last` if nothing can follow.
pub fn settle_task(
    session: &mut Session,
    is_last: bool,
) -> Option<impl Future<Output = ()> + use<>> {
    let Session { attempt, reply, parts, role: Role::Caller, .. } = &*session else { return None };
    let meter = attempt.meter.as_ref().filter(|it| !it.is_saved)?;
    // A poll of a task that is still at work does not wait for the store.
    let is_due = reply.is_settled() || (is_last && !parts.is_empty());
    if !is_due {
        return None;
    }
    let (bill, gateway, is_charged) =
        (session.bill.clone()?, session.gateway.clone(), meter.is_alone);
    // A first reply that has ended its task, or has none, leaves nothing for another call to charge.
    let is_done = is_charged && reply.state.is_none_or(|it| it.is_terminal());
    let report = TaskReport {
        agent: meter.agent.clone(),
        task: reply.ids.task.clone().or_else(|| attempt.ids.task.clone())?,
        usage: meter.usage.clone(),
        payer: (!parts.is_empty()).then(|| payer(session)),
    };
    if report.usage.is_full() {
        let (id, agent) = (session.id.as_str(), &report.agent);
        tracing::warn!(
            id,
            agent,
            "so many of a task's messages report usage that repeats may count twice"
        );
    }
    let meter = session.attempt.meter.as_mut()?;
    (meter.is_alone, meter.is_saved) = (false, true);
    (!is_done).then_some(async move {
        let database = &gateway.store.database;
        let charged = match database.health.is_up() {
            true => store::with_timeout(database.charge_task(&report)).await,
            false => Err(store::Error::Unavailable("it is down".into())),
        };
        match charged {
            Ok(Some((cost, payer))) if report.payer.is_none() => {
                if cost > 0.0 {
                    gateway.store.committer.defer(Write::later_cost(&payer.request, cost));
                }
                bill.pass_on(payer, cost);
            }
            Ok(Some((cost, _))) if !is_charged => bill.add(cost),
            Ok(_) => {}
            Err(error) => {
                tracing::error!(%error, agent = report.agent, "a task's reported usage may go uncharged");
            }
        }
    })
}

/// Ends the bill. Only a caller's own call has an account: the cost of any other is its parent's, or nobody's.
pub fn close(session: &Session) {
    let Some(bill) = session.bill.as_ref().filter(|it| !it.is_closed()) else { return };
    let has_left_the_proxy = |it: &Attempt| it.sent_bytes > 0 || it.is_answered;
    let mut attempts =
        session.failed_attempts.iter().map(|it| &it.attempt).chain([&session.attempt]);
    let counts =
        !session.parts.is_empty() && (attempts.any(has_left_the_proxy) || bill.total() > 0.0);
    bill.close(payer(session), counts.into());
}

fn payer(session: &Session) -> Payer {
    let arm = session.assignment.as_ref().map(|it| format!("{}/{}", it.design.name, it.arm()));
    let account = matches!(session.role, Role::Caller).then(|| Account {
        caller: auth::caller_key(session.call.caller.as_deref()),
        agent: session.call.route.to_string(),
        arm: arm.unwrap_or_default(),
    });
    let budgets = session.bill.as_ref().map(|it| it.budgets());
    Payer {
        request: session.id.as_str().into(),
        account: account.unwrap_or_default(),
        budgets: budgets.unwrap_or_default(),
    }
}
