//! Runs a saved failure again.

use anyhow::{Context, Result, bail, ensure};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use super::plan::Plan;
use super::report::{Check, Outcome, Report};
use crate::a2a::error::excerpt;
use crate::a2a::failure_dump::{Censor, Exchange, FailureDump};
use crate::upstream::client::Client;

/// A check is run afresh, since the tasks in its exchanges are gone. A request that could not be
/// translated is sent as it was.
pub async fn replay(mut plan: Plan, dump: FailureDump) -> Result<Report> {
    if let Some(check) = dump.check {
        plan.texts = serde_json::from_value(dump.texts).unwrap_or(plan.texts);
        plan.only = Some(check.clone());
        let (report, _) = super::run::run(&plan).await?;
        ensure!(
            !report.ok || report.checks.iter().any(|it| it.name == check),
            "the card no longer calls for the check {check:?}"
        );
        return Ok(report);
    }
    ensure!(!dump.exchanges.is_empty(), "the file holds no exchange");
    let (client, mut censor) = (Client::new(plan.headers.clone())?, Censor::default());
    censor.learn(&plan.headers, plan.url.query(), &[]);
    let mut checks = Vec::new();
    for exchange in dump.exchanges {
        let name = format!("replay {} /{}", exchange.verb, exchange.path);
        let sent = tokio::time::timeout(plan.timeout, resend(&client, &plan, exchange)).await;
        checks.push(match sent.context("it did not end in time (--timeout)").flatten() {
            Ok(()) => {
                Check { name, outcome: Outcome::Pass, detail: "answered with no error".into() }
            }
            Err(error) => {
                Check { name, outcome: Outcome::Fail, detail: censor.text(&format!("{error:#}")) }
            }
        });
    }
    Ok(Report::new(&plan.url, None, checks))
}

async fn resend(client: &Client, plan: &Plan, exchange: Exchange) -> Result<()> {
    let (path, query) = exchange.path.split_once('?').unwrap_or((&exchange.path, ""));
    let mut url = plan.url.under(path);
    url.set_query(Some(query).filter(|query| !query.is_empty()).or(plan.url.query()));
    let mut headers = HeaderMap::new();
    for (name, value) in &exchange.headers {
        headers.append(name.parse::<HeaderName>()?, HeaderValue::from_bytes(value.as_bytes())?);
    }
    let mut responses =
        client.request(&exchange.verb, &url, &headers, &[exchange.body.into()]).await?;
    while let Some(json) = responses.next_json().await? {
        let response: Value = serde_json::from_slice(&json).unwrap_or_default();
        crate::upstream::client::check(&response)?;
        if !responses.status().is_success() {
            bail!("HTTP {}: {}", responses.status(), excerpt(&String::from_utf8_lossy(&json), 200));
        }
    }
    Ok(())
}
