//! Runs the checks in order, and keeps the exchanges of those that fail.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use serde_json::json;

use super::plan::{Plan, Verdict};
use super::report::{Check, Outcome, Report};
use super::subject::Subject;
use super::{claims, conduct};
use crate::a2a::error::excerpt;
use crate::a2a::failure_dump::{Censor, FailureDump};
use crate::upstream::Journal;
use crate::upstream::client::Client;

/// The checks so far, and the exchanges of those that failed.
struct Run<'a> {
    plan: &'a Plan,
    journal: Arc<Journal>,
    censor: Censor,
    checks: Vec<Check>,
    dumps: Vec<FailureDump>,
}

pub async fn run(plan: &Plan) -> Result<(Report, Vec<FailureDump>)> {
    let mut run = Run {
        plan,
        journal: Arc::default(),
        censor: Censor::default(),
        checks: Vec::new(),
        dumps: Vec::new(),
    };
    let mut client = Client::new(plan.headers.clone())?;
    client.transport.journal = Some(run.journal.clone());
    run.censor.learn(&plan.headers, plan.url.query(), &[]);

    let (mut found, mut suggestions) = (None, Vec::new());
    let discovery = async {
        let (card, place) = client.card(&plan.url, plan.card_url.as_deref()).await?;
        claims::discovery(found.insert(card), &place)
    };
    run.note("discovery", discovery).await;
    let card_digest = found.as_ref().map(|card| card.original_digest());
    if let Some(card) = found {
        run.censor.learn(&plan.headers, plan.url.query(), &card.key_headers);
        match card.endpoints(&plan.url, plan.protocol).into_iter().next() {
            Some(mut endpoint) => {
                if plan.protocol.is_none() {
                    let _ = tokio::time::timeout(plan.timeout, client.detect(&card, &mut endpoint))
                        .await;
                    run.journal.take();
                }
                let subject = Subject { plan, client, card, endpoint };
                run.examine(&subject).await;
                if plan.only.is_none() {
                    suggestions.extend(
                        claims::suggest_input_modes(&subject).await.map(|it| run.censor.text(&it)),
                    );
                }
            }
            None => {
                run.note("interfaces", async {
                    Err(anyhow!("the card offers none that modalgate speaks"))
                })
                .await
            }
        }
    }
    Ok((Report { suggestions, ..Report::new(&plan.url, card_digest, run.checks) }, run.dumps))
}

impl Run<'_> {
    async fn examine(&mut self, subject: &Subject<'_>) {
        for interface in subject.card.interfaces() {
            self.check(
                &format!("interface {}", interface.label),
                claims::interface(subject, &interface),
            )
            .await;
        }
        self.check("streaming", claims::streaming(subject)).await;
        for mode in &subject.card.input_modes {
            self.check(&format!("input {mode}"), claims::input_mode(subject, mode)).await;
        }
        self.check("missing credentials", claims::missing_credentials(subject)).await;
        self.check("wrong credentials", claims::wrong_credentials(subject)).await;
        self.check("context", conduct::context(subject)).await;
        self.check("cancellation", conduct::cancellation(subject)).await;
        self.check("terminal state", conduct::terminal_state(subject)).await;
        self.check("artifacts", conduct::artifacts(subject)).await;
    }

    async fn check(&mut self, name: &str, test: impl Future<Output = Result<Verdict>>) {
        if self.plan.only.as_ref().is_none_or(|only| only == name) {
            self.note(name, test).await;
        }
    }

    async fn note(&mut self, name: &str, test: impl Future<Output = Result<Verdict>>) {
        let timeout = self.plan.timeout + self.plan.settle;
        let (outcome, detail) = match tokio::time::timeout(timeout, test).await {
            Ok(Ok(Verdict::Holds(detail))) => (Outcome::Pass, detail),
            Ok(Ok(Verdict::Untested(why))) => (Outcome::Skip, why),
            Ok(Err(error)) => (Outcome::Fail, format!("{error:#}")),
            Err(_) => (
                Outcome::Fail,
                format!(
                    "it did not end within {} (--timeout)",
                    humantime::format_duration(self.plan.timeout)
                ),
            ),
        };
        let (detail, noted) = (excerpt(&self.censor.text(&detail), 1000), self.journal.take());
        if outcome == Outcome::Fail {
            let exchanges = noted.iter().map(|it| {
                self.censor.exchange(
                    (&it.verb, &it.url[url::Position::BeforePath..]),
                    &it.headers,
                    &it.body,
                    &it.replies,
                )
            });
            let (failure, check, texts) =
                (detail.clone(), Some(name.to_owned()), json!(self.plan.texts));
            self.dumps.push(FailureDump { failure, check, texts, exchanges: exchanges.collect() });
        }
        self.checks.push(Check { name: name.to_owned(), outcome, detail });
    }
}
