//! The reasons to doubt a verdict, and what else its reader must know.

use super::design::{Design, Stops};
use super::report::{ArmReport, Report};
use super::segment::{MAX_VALUES, OTHER};
use super::totals::Totals;
use super::{metric, stats, verdict};

const WARNING_P: f64 = 0.001;

/// By how many standard errors a judge's rates of failure may differ.
const JUDGE_ERRORS: f64 = 2.0;

/// About the sample, the feedback and fallbacks. While one stands, no arm wins.
pub fn doubts(report: &Report, totals: &Totals) -> Vec<String> {
    // An arm that fails cannot win, and must not keep another from winning.
    doubts_among(report, totals, |arm| arm.breach.is_none())
}

/// The doubts about every running arm, and all else.
pub fn all(design: &Design, stops: &Stops, report: &Report, totals: &Totals) -> Vec<String> {
    [doubts_among(report, totals, |_| true), notices(design, stops, report, totals)].concat()
}

fn doubts_among(report: &Report, totals: &Totals, counts: fn(&ArmReport) -> bool) -> Vec<String> {
    let open = || report.arms.iter().enumerate().filter(|(_, arm)| arm.weight > 0.0);
    let mut warnings = Vec::new();

    let ratio = Vec::from_iter(
        open().map(|(index, arm)| (totals.arms[index].full_units as u64, arm.weight)),
    );
    if stats::ratio_p(&ratio).is_some_and(|p| p < WARNING_P) {
        let (units, weights): (Vec<_>, Vec<_>) =
            ratio.iter().map(|(n, weight)| (n.to_string(), weight.to_string())).unzip();
        warnings.push(format!(
            "Sample ratio mismatch: units split {} under weights {} (p < {WARNING_P}). Find the cause before trusting the results.",
            units.join(":"),
            weights.join(":")
        ));
    }

    // A stopped arm is out of the running, and must not keep another from its promotion.
    let running = || open().map(|(_, arm)| arm).filter(|arm| arm.stopped.is_none() && counts(arm));
    let held = report.hold.iter().map(|hold| &hold.metric);
    for metric in [&report.metric].into_iter().chain(held) {
        warnings.extend(uneven_judge(&Vec::from_iter(running()), metric));
        let answered = Vec::from_iter(running().map(|arm| (arm.metrics[metric].n, arm.units)));
        if stats::same_rate_p(&answered).is_some_and(|p| p < WARNING_P) {
            let share = |arm: &ArmReport| {
                format!("{}% in {}", arm.metrics[metric].n * 100 / arm.units, arm.name)
            };
            warnings.push(format!(
                "The arms differ in how often they get feedback on {metric}: {} (p < {WARNING_P}). The means may describe different kinds of unit.",
                Vec::from_iter(running().map(share)).join(", ")
            ));
        }
    }

    for arm in running().filter(|arm| arm.fallbacks > 0 && arm.fallbacks * 100 >= arm.requests) {
        warnings.push(format!(
            "The policy of arm {} failed on {} of {} messages, which its fallback decided. The results there are the fallback's.",
            arm.name, arm.fallbacks, arm.requests
        ));
    }
    warnings
}

/// The answers that a judge fails on are seldom the average ones, so weak evidence is enough for this doubt.
fn uneven_judge(arms: &[&ArmReport], metric: &str) -> Option<String> {
    let name = metric::unjudged(metric);
    let rate =
        |arm: &&ArmReport| arm.metrics.get(&name).and_then(|it| Some((it.mean?, it.n as f64)));
    let rates = Vec::from_iter(arms.iter().filter_map(|arm| Some((&arm.name, rate(arm)?))));
    let differ = |(a, m): (f64, f64), (b, n): (f64, f64)| {
        let pooled = (a * m + b * n) / (m + n);
        (a - b).abs() > JUDGE_ERRORS * (pooled * (1.0 - pooled) * (1.0 / m + 1.0 / n)).sqrt()
    };
    rates.iter().any(|one| rates.iter().any(|other| differ(one.1, other.1))).then(|| {
        let shares = rates.iter().map(|(arm, (rate, _))| format!("{:.1}% in {arm}", rate * 100.0));
        format!(
            "The judge fails to give {metric} more often in some arms than in others: {}. The means may describe different kinds of answer.",
            Vec::from_iter(shares).join(", ")
        )
    })
}

fn notices(design: &Design, stops: &Stops, report: &Report, totals: &Totals) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(reason) = &report.stopped {
        warnings.push(format!(
            "The experiment is stopped, and everyone goes to the control: {reason}."
        ));
    }
    let stopped = if stops.has_ended { "was stopped in this phase" } else { "is stopped" };
    for arm in &report.arms {
        let is_ahead = verdict::gain(&report.comparisons, &arm.name, design.goal())
            .is_some_and(|it| it.low > 0.0);
        match (&arm.stopped, &arm.breach) {
            (Some(reason), _) => warnings.push(format!("Arm {} {stopped}: {reason}.", arm.name)),
            (None, Some(reason)) if is_ahead => {
                warnings.push(format!("Arm {} cannot win this phase: {reason}.", arm.name))
            }
            _ => {}
        }
    }
    if report.unrecorded > 0 {
        warnings.push(format!(
            "{} requests were routed but not recorded, because the store was unavailable.",
            report.unrecorded
        ));
    }
    if totals.metrics.len() > report.arms[0].metrics.len() {
        warnings.push(format!(
            "Feedback names more metrics than the {} that are reported.",
            report.arms[0].metrics.len()
        ));
    }
    for segment in report.segments.iter().filter(|segment| segment.value == OTHER) {
        let is_full = totals.segments[&segment.by].contains_key(OTHER);
        let which = if is_full { "later" } else { "smallest" };
        warnings.push(format!(
            "{} has more than {MAX_VALUES} values. The {which} ones count as {OTHER}.",
            segment.by
        ));
    }
    warnings
}
