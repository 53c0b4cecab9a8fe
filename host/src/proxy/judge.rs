//! Has a judge rate an answer that its caller already has, and gives the number as feedback.

use std::sync::Arc;
use std::time::SystemTime;

use futures_util::future::BoxFuture;

use super::bill::Bill;
use super::error::ProxyError;
use super::guard::read_parts;
use super::judgement::Judgement;
use super::request_id::RequestId;
use super::subrequest::Subrequest;
use crate::a2a::join;
use crate::a2a::part::Part;
use crate::config::{JudgeConfig, Stage};
use crate::experiment::metric;
use crate::store::{DecisionRecord, Event, Failure, Id, RequestUuid};

/// Sends a message of the proxy's own, at a bill's expense, and gives its answer and its decision.
pub type Send =
    fn(Subrequest, Option<Arc<Bill>>) -> BoxFuture<'static, (Option<String>, DecisionRecord)>;

/// A message that has failed, or whose task goes on, has no answer to judge. One that was refused was never due one.
pub fn begin(
    mut judgement: Box<Judgement>,
    decision: &DecisionRecord,
    bill: Option<Arc<Bill>>,
    send: Send,
) {
    let DecisionRecord { request_id, state, error, .. } = decision;
    let context = judgement.context.clone();
    let skipped = match &judgement.room {
        _ if error.is_some() || state.is_some_and(|it| !it.is_settled()) => Some("no_answer"),
        None => Some("no_room"),
        Some(_) => None,
    };
    let (request, is_measured) = (*request_id, judgement.agent.is_some());
    let record = move |value: Result<f64, &'static str>| {
        let config = context.route.config.judge.as_ref().expect("it was drawn for one");
        context.gateway.metrics.judged(&context.route.name, value.err().unwrap_or("ok"));
        let missing = (metric::unjudged(&config.metric), f64::from(value.is_err()));
        let values = value.map(|it| (config.metric.clone(), it)).into_iter().chain([missing]);
        if is_measured {
            context.gateway.give_own_feedback(
                (Id::Request, request.to_string()),
                String::new(),
                values,
            );
        }
    };
    match skipped {
        Some(why) => record(Err(why)),
        None => drop(tokio::spawn(async move {
            record(ask(&mut judgement, request, bill, send).await);
        })),
    }
}

/// The judge's number, or why there is none. Its own decision goes in the log.
async fn ask(
    judgement: &mut Judgement,
    judged: RequestUuid,
    bill: Option<Arc<Bill>>,
    send: Send,
) -> Result<f64, &'static str> {
    let context = judgement.context.clone();
    let config = context.route.config.judge.as_ref().expect("it was drawn for one");
    context.texts.release();
    let _turn = context.gateway.judges.acquire().await;
    let subrequest = subrequest(judgement, config).map_err(|error| {
        tracing::warn!(id = context.id.as_str(), %error, "an answer cannot be put before its judge");
        "failed"
    })?;
    let (answer, mut decision) = send(subrequest, bill).await;
    let value = answer.ok_or("failed").and_then(|it| first_number(&it).ok_or("no_number"));
    decision.judged = Some(judged);
    decision.metrics.extend(value.map(|it| (config.metric.clone(), it)));
    if value == Err("no_number") {
        let message = "the judge's answer has no number".into();
        decision.error = Some(Failure { reason: "NO_NUMBER".into(), message });
    }
    context.gateway.store.decisions.append(&mut Event { decision, ..Event::default() });
    value
}

/// The question has passed the `request` guards. The whole is to pass those that stand before the agent.
fn subrequest(judgement: &mut Judgement, config: &JudgeConfig) -> Result<Subrequest, ProxyError> {
    let mut parts = vec![Part::of_text(&format!("{}\n\nThe question:\n", config.prompt))];
    parts.extend(read_parts(std::mem::take(&mut judgement.question))?);
    parts.push(Part::of_text("\n\nThe answer:\n"));
    for artifact in judgement.take_answer() {
        parts.extend(join::joined(&read_parts(artifact)?).into_iter().map(|(_, part)| part));
        parts.push(Part::of_text("\n"));
    }
    let Judgement { context, agent, is_unguarded, .. } = &*judgement;
    let (snapshot, route) = (&context.snapshot, &context.route);
    let judge = &snapshot.routes[&config.agent];
    let unpassed = agent.iter().filter(|_| *is_unguarded);
    let unpassed = unpassed.flat_map(|agent| snapshot.reply_guards(route, &agent.name));
    let guards = snapshot.inherited_guards(route, agent.as_slice(), Stage::Forward, judge);
    let id = RequestId::new(SystemTime::now());
    Subrequest::judgement(context, id, &parts, judge, unpassed.cloned().chain(guards).collect())
}

fn first_number(text: &str) -> Option<f64> {
    let first = text.find(|it: char| it.is_ascii_digit())?;
    let (before, rest) = text.split_at(first);
    let digits = |text: &str| text.find(|it: char| !it.is_ascii_digit()).unwrap_or(text.len());
    let (whole, rest) = rest.split_at(digits(rest));
    let fraction = rest.strip_prefix(['.', ',']).map_or("", |it| &it[..digits(it)]);
    // A dot or a dash that follows a word is punctuation.
    let starts_with = |before: &str, mark: char| {
        before
            .strip_suffix(mark)
            .is_some_and(|it| !it.ends_with(|it: char| it.is_alphanumeric() || it == mark))
    };
    let (number, before) = match starts_with(before, '.') {
        true => (format!("0.{whole}"), &before[..first - 1]),
        false => (format!("{whole}.{fraction}"), before),
    };
    let sign = if starts_with(before, '-') { -1.0 } else { 1.0 };
    Some(sign * number.parse::<f64>().ok()?).filter(|it| metric::is_value(*it))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_number_is_read_as_people_write_it() {
        for (text, number) in [
            ("0.75", Some(0.75)),
            ("**Score:** 8/10.", Some(8.0)),
            (r#"{"score": -1, "of": 5}"#, Some(-1.0)),
            ("It gets .5", Some(0.5)),
            ("Note: 0,8", Some(0.8)),
            ("Good...4. Well done", Some(4.0)),
            ("grade-3", Some(3.0)),
            ("I cannot say.", None),
        ] {
            assert_eq!(super::first_number(text), number, "{text}");
        }
    }
}
