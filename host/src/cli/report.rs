//! An experiment's report, for a terminal.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::output::{say, table};
use crate::admin::Experiment;
use crate::experiment::Told;
use crate::experiment::metric;
use crate::experiment::report::{ArmReport, Interval, Report, Segment, Summary, figure};
use crate::experiment::rollout::{Progress, State};
use crate::store::ShadowReport;

pub fn print(answer: &Value, with_segments: bool) -> Result<()> {
    let Experiment { report, note, running_arms, rollout, events, phases, shadows } =
        Experiment::deserialize(answer)?;
    say(format!("{}, phase {}, on {}\n", report.name, report.phase, report.agents.join(", ")));
    note.into_iter().for_each(|note| say(format!("{note}\n")));
    let header: Vec<&str> =
        [""].into_iter().chain(report.arms.iter().map(|arm| arm.name.as_str())).collect();
    say(table(&header, rows(&report)));
    if with_segments {
        say(format!("\n{}", segments(&report)));
    }
    for (count, what) in [
        (report.diverted, "a stop sent to the control"),
        (report.carried_over, "continued an earlier phase's conversations"),
    ] {
        if count > 0 {
            say(format!("\nNot measured: {count} requests that {what}."));
        }
    }
    for phase in phases.iter().filter(|phase| phase.phase != report.phase) {
        let arms: Vec<String> = phase
            .arms
            .iter()
            .map(|it| format!("{} {} × {}", it.name, it.policy, it.weight))
            .collect();
        say(format!(
            "\nAnother phase, shown with --phase {}, has these arms and weights: {}",
            phase.phase,
            arms.join("; ")
        ));
    }
    for arm in running_arms.iter().flatten().filter(|it| it.requests > 0) {
        let (name, errors, requests) = (&arm.name, arm.errors, arm.requests);
        say(format!(
            "\nIn the running phase, {errors} of the {requests} requests of arm {name} have failed."
        ));
    }
    shadows.iter().for_each(|shadow| say(format!("\n{}", describe_shadow(shadow))));
    rollout.iter().for_each(|rollout| say(format!("\n{}", describe_rollout(rollout))));
    if rollout.is_none() && !events.is_empty() {
        say(format!("\nIts history:{}", describe_events(&events)));
    }
    report.warnings.iter().for_each(|warning| say(format!("\nWarning: {warning}")));
    say(format!("\n{}", report.verdict));
    Ok(())
}

/// A row for each measure, and a column for each arm.
fn rows(report: &Report) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    let mut row = |name: &str, cell: &dyn Fn(&ArmReport) -> Option<String>| {
        let cells: Vec<Option<String>> = report.arms.iter().map(cell).collect();
        if cells.iter().any(Option::is_some) {
            rows.push(
                [name.to_owned()]
                    .into_iter()
                    .chain(cells.into_iter().map(|it| it.unwrap_or("-".into())))
                    .collect(),
            );
        }
    };
    let counts = |counts: &BTreeMap<String, u64>| {
        let listed: Vec<String> =
            counts.iter().map(|(what, count)| format!("{count} {what}")).collect();
        (!listed.is_empty()).then(|| listed.join(", "))
    };
    let if_any = |count: u64| (count > 0).then(|| count.to_string());

    row("policy", &|arm| Some(arm.policy.clone()));
    row("members", &|arm| arm.members.as_ref().map(|it| it.join(", ")));
    row("weight", &|arm| {
        Some(format!("{}{}", arm.weight, if arm.stopped.is_some() { " (stopped)" } else { "" }))
    });
    row("units", &|arm| Some(arm.units.to_string()));
    row("requests", &|arm| Some(arm.requests.to_string()));
    row("errors", &|arm| Some(arm.errors.to_string()));
    row("abandoned", &|arm| if_any(arm.abandoned));
    row("fallbacks", &|arm| if_any(arm.fallbacks));
    row("tasks", &|arm| counts(&arm.states));
    row("latency p50 / p95", &|arm| {
        arm.latency.as_ref().map(|it| format!("{} / {} ms", figure(it.p50_ms), figure(it.p95_ms)))
    });
    row("of it transcoding", &|arm| {
        arm.latency.as_ref().map(|it| format!("{:.0}%", it.transcoding_share * 100.0))
    });
    row("sent to the agent", &|arm| {
        Some(bytesize::ByteSize(arm.bytes.forwarded as u64).to_string())
    });
    for modality in report.arms.iter().flat_map(|arm| arm.profile.keys()).collect::<BTreeSet<_>>() {
        row(&format!("{modality} parts"), &|arm| arm.profile.get(modality).and_then(counts));
    }
    let is_judged =
        |name: &String| *name == report.metric || report.hold.iter().any(|it| it.metric == *name);
    let names = report.arms[0].metrics.keys();
    for name in
        names.filter(|name| is_judged(name) || !metric::ALWAYS_MEASURED.contains(&name.as_str()))
    {
        row(name, &|arm| arm.metrics.get(name).and_then(mean));
        row("  minus the control", &|arm| report.interval(&arm.name, name).map(difference));
    }
    rows
}

fn mean(summary: &Summary) -> Option<String> {
    Some(format!("{} (n = {})", figure(summary.mean?), summary.n))
}

fn difference(Interval { difference, low, high }: Interval) -> String {
    format!("{} ({} to {})", figure(difference), figure(low), figure(high))
}

/// A row for each segment and arm.
fn segments(report: &Report) -> String {
    let rows = |segment: &Segment| {
        let rows = segment.arms.iter().enumerate().map(|(index, arm)| {
            let compared = segment
                .comparisons
                .iter()
                .find(|it| it.arm == arm.name && it.metric == report.metric);
            vec![
                if index == 0 { segment.value.escape_debug().to_string() } else { String::new() },
                format!(
                    "{}{}",
                    arm.name,
                    if segment.winner.as_ref() == Some(&arm.name) { " (wins)" } else { "" }
                ),
                arm.units.to_string(),
                arm.metrics.get(&report.metric).and_then(mean).unwrap_or("-".into()),
                compared.map_or("-".into(), |it| difference(it.interval)),
            ]
        });
        Vec::from_iter(rows)
    };
    match report.segments.first() {
        Some(first) => table(
            &[&first.by, "arm", "units", &report.metric, "minus the control"],
            report.segments.iter().flat_map(rows),
        ),
        None => "No unit has that segment yet.".into(),
    }
}

pub fn describe_rollout(
    Progress { state, percent, arm, waiting, events, .. }: &Progress,
) -> String {
    let mut text = match state {
        State::Ramping => format!("The rollout is ramping, at {percent}%."),
        State::Measuring => format!("The rollout is measuring, at {percent}%."),
        State::Promoted => {
            format!("Arm {} is promoted, and has all traffic.", arm.as_deref().unwrap_or_default())
        }
        State::RolledBack => "The rollout is rolled back, and the control has all traffic.".into(),
    };
    text.extend(waiting.iter().map(|waiting| format!(" It waits, since {waiting}.")));
    text + &describe_events(events)
}

fn describe_events(events: &[Told]) -> String {
    let mut text = String::new();
    for event in events {
        let at = SystemTime::UNIX_EPOCH + Duration::from_millis(event.at_ms as u64);
        text += &format!("\n  {}  {event}", humantime::format_rfc3339_seconds(at));
    }
    text
}

pub fn describe_shadow(
    ShadowReport { agent, live, shadow, agreed, disagreed, skipped, differences }: &ShadowReport,
) -> String {
    let skipped =
        if *skipped > 0 { format!(", and was skipped for {skipped}") } else { String::new() };
    let mut text = format!(
        "On {agent}, shadow {shadow} disagreed with {live} on {disagreed} of {} messages{skipped}.",
        agreed + disagreed
    );
    for it in differences {
        text += &format!("\n  {:>6}  {} (latest: {})", it.messages, it.what, it.latest_request_id);
    }
    text
}
