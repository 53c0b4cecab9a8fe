//! Which arm has won, and what a report allows one to say, in a sentence or two.

use super::design::{Design, Goal, Hold};
use super::report::{ArmReport, Comparison, Report, Segment, figure};
use super::stats::{Interval, LEAST_UNITS};
use super::{guardrail, metric};

/// An arm minus the control, turned so that more is better.
pub fn gain(comparisons: &[Comparison], arm: &str, goal: Goal<'_>) -> Option<Interval> {
    let interval =
        comparisons.iter().find(|it| it.arm == arm && it.metric == goal.metric)?.interval;
    Some(if goal.lower_is_better { interval.negated() } else { interval })
}

/// A metric that the arm was to hold, and on which it is conclusively worse by more than the margin.
pub fn broken_hold<'a>(
    design: &'a Design,
    comparisons: &[Comparison],
    arm: &str,
) -> Option<(&'a Hold, Interval)> {
    let mut gains =
        design.hold.iter().filter_map(|hold| Some((hold, gain(comparisons, arm, hold.goal())?)));
    gains.find(|(hold, gain)| gain.high < -hold.margin)
}

/// A metric that the arm is to hold, and on which it may yet be worse by more than the margin.
pub fn doubtful_hold<'a>(
    design: &'a Design,
    comparisons: &[Comparison],
    arm: &str,
) -> Option<&'a Hold> {
    design
        .hold
        .iter()
        .find(|hold| gain(comparisons, arm, hold.goal()).is_none_or(|it| it.low < -hold.margin))
}

/// Why an arm cannot win, whatever it gains.
fn obstacle(design: &Design, report: &Report, arm: &ArmReport) -> Option<String> {
    if let Some(reason) = arm.stopped.as_ref().or(arm.breach.as_ref()) {
        return Some(reason.clone());
    }
    if arm.fallbacks * 2 > arm.requests {
        return Some(format!(
            "its policy failed on {}% of its messages",
            arm.fallbacks * 100 / arm.requests
        ));
    }
    let broken = broken_hold(design, &report.comparisons, &arm.name);
    broken.map(|(hold, gain)| worse_by(hold.goal(), gain, report.alpha)).or(arm.shortfall.clone())
}

/// The arms that beat the control and may win, the one furthest ahead first.
pub fn leaders<'a>(
    design: &Design,
    report: &'a Report,
    comparisons: &[Comparison],
) -> Vec<(&'a ArmReport, Interval)> {
    let mut leaders = contenders(design, report, comparisons);
    leaders.retain(|(arm, gain)| gain.low > 0.0 && obstacle(design, report, arm).is_none());
    leaders
}

fn challengers(report: &Report) -> impl Iterator<Item = &ArmReport> {
    report.arms[1..].iter().filter(|arm| arm.weight > 0.0)
}

/// The arms that still run or, if all are stopped, those.
fn running(report: &Report) -> Vec<&ArmReport> {
    let is_any_running = challengers(report).any(|arm| arm.stopped.is_none());
    challengers(report).filter(|arm| arm.stopped.is_none() || !is_any_running).collect()
}

/// Those of [`running`] that can be compared, the one furthest ahead first.
fn contenders<'a>(
    design: &Design,
    report: &'a Report,
    comparisons: &[Comparison],
) -> Vec<(&'a ArmReport, Interval)> {
    let gains = running(report)
        .into_iter()
        .filter_map(|arm| Some((arm, gain(comparisons, &arm.name, design.goal())?)));
    let mut gains = Vec::from_iter(gains);
    gains.sort_by(|a, b| b.1.difference.total_cmp(&a.1.difference));
    gains
}

/// The winner, the arm that it has beaten, and by how much.
///
/// An arm wins by beating the control; of several, the one furthest ahead. The control wins by
/// beating every arm that still runs.
fn outcome<'a>(
    design: &Design,
    report: &'a Report,
    comparisons: &[Comparison],
) -> Option<(&'a ArmReport, &'a ArmReport, Interval)> {
    let (control, contenders) = (&report.arms[0], contenders(design, report, comparisons));
    if let Some(&(arm, gain)) = leaders(design, report, comparisons).first() {
        return Some((arm, control, gain));
    }
    let (closest, gain) = *contenders.first()?;
    let beaten = contenders.iter().filter(|(_, gain)| gain.high < 0.0).count();
    (beaten == running(report).len() && control.shortfall.is_none())
        .then(|| (control, closest, gain.negated()))
}

pub fn segment_winner(design: &Design, report: &Report, segment: &Segment) -> Option<String> {
    outcome(design, report, &segment.comparisons).map(|(winner, ..)| winner.name.clone())
}

/// A sentence for each segment in which the `winner` is conclusively worse than the arm that it has beaten.
pub fn worse_segments(
    design: &Design,
    report: &Report,
    winner: &ArmReport,
    loser: &ArmReport,
) -> Vec<String> {
    let worse = |segment: &Segment| {
        let gain = match winner.name == report.arms[0].name {
            true => gain(&segment.comparisons, &loser.name, design.goal())?.negated(),
            false => gain(&segment.comparisons, &winner.name, design.goal())?,
        };
        let by = describe(gain.negated(), report.alpha);
        (gain.high < 0.0).then(|| {
            format!("where {} is {:?}, {} is worse by {by}", segment.by, segment.value, winner.name)
        })
    };
    let unheld = |segment: &Segment| {
        let ((hold, gain), Segment { by, value, .. }) =
            (broken_hold(design, &segment.comparisons, &winner.name)?, segment);
        let loss = describe(gain.negated(), report.alpha);
        Some(format!(
            "where {by} is {value:?}, {} is worse on {} by {loss}",
            winner.name, hold.metric
        ))
    };
    report
        .segments
        .iter()
        .filter_map(|segment| worse(segment).or_else(|| unheld(segment)))
        .collect()
}

/// The winner, and the verdict. While any of the `doubts` stands, there is no winner.
pub fn judge(design: &Design, report: &Report, doubts: &[String]) -> (Option<String>, String) {
    if !design.compares() {
        let why =
            "Nothing is compared in this phase: that takes traffic in the control and another arm.";
        return (None, why.into());
    }
    let Some((winner, loser, gain)) = outcome(design, report, &report.comparisons) else {
        return (None, undecided(design, report));
    };
    if let Some(doubt) = doubts.first() {
        return (None, format!("No winner while a warning stands. {doubt}"));
    }
    let mut verdict = beats(report, winner, loser, gain);
    let worse = worse_segments(design, report, winner, loser);
    if !worse.is_empty() {
        verdict += &format!(" But {}.", worse.join("; and "));
    }
    if let Some(hold) = doubtful_hold(design, &report.comparisons, &winner.name)
        .filter(|_| loser.name == report.arms[0].name)
    {
        verdict += &format!(" It is not yet known to hold {} within {}.", hold.metric, hold.margin);
    }
    (Some(winner.name.clone()), verdict)
}

fn undecided(design: &Design, report: &Report) -> String {
    let (control, metric) = (&report.arms[0].name, &report.metric);
    if challengers(report).all(|arm| arm.stopped.is_some()) {
        let is_guardrail = challengers(report)
            .flat_map(|arm| &arm.stopped)
            .all(|it| it.starts_with(guardrail::REASON));
        let by = if is_guardrail { "the guardrail" } else { "the rollout" };
        return format!("No winner: {by} has stopped every arm but {control}.");
    }
    let contenders = contenders(design, report, &report.comparisons);
    let Some(&(arm, gain)) = contenders.first() else {
        let arms = [&report.arms[0]].into_iter().chain(challengers(report));
        let counts =
            Vec::from_iter(arms.map(|arm| format!("{} has {}", arm.name, arm.metrics[metric].n)));
        return format!(
            "Too early to say: each arm needs {LEAST_UNITS} units with {metric}, and {}.",
            counts.join(", ")
        );
    };
    if let Some(why) = report.arms[0].shortfall.as_ref().filter(|_| gain.high < 0.0) {
        return format!("No winner: {control} is ahead of {} on {metric}, but {why}.", arm.name);
    }
    match obstacle(design, report, arm).filter(|_| gain.low > 0.0) {
        Some(why) => {
            format!("No winner: {} is ahead of {control} on {metric}, but {why}.", arm.name)
        }
        None => {
            let interval =
                describe(if report.lower_is_better { gain.negated() } else { gain }, report.alpha);
            format!("No winner yet: on {metric}, {} minus {control} is {interval}.", arm.name)
        }
    }
}

pub fn beats(report: &Report, winner: &ArmReport, loser: &ArmReport, gain: Interval) -> String {
    let latency = |arm: &ArmReport| arm.metrics[metric::LATENCY].mean;
    let is_sure = [winner, loser]
        .iter()
        .filter_map(|arm| report.interval(&arm.name, metric::LATENCY))
        .any(|it| it.low > 0.0 || it.high < 0.0);
    let delay = match latency(winner).zip(latency(loser)).map(|(winner, loser)| winner - loser) {
        _ if report.metric == metric::LATENCY => String::new(),
        Some(extra) if is_sure => {
            format!(
                ", and is {} ms {} on average",
                figure(extra.abs()),
                if extra > 0.0 { "slower" } else { "faster" }
            )
        }
        _ => ", with no clear difference in latency".into(),
    };
    let cost = |arm: &ArmReport| arm.metrics.get(metric::COST)?.mean;
    let costs = cost(winner).zip(cost(loser)).filter(|_| report.metric != metric::COST);
    let costs = costs.map(|(winner, loser)| {
        format!(" A message costs {} against {}.", figure(winner), figure(loser))
    });
    let costs = costs.unwrap_or_default();
    format!(
        "{} beats {} on {} by {}{delay}.{costs}",
        winner.name,
        loser.name,
        report.metric,
        describe(gain, report.alpha)
    )
}

pub fn worse_by(goal: Goal<'_>, gain: Interval, alpha: f64) -> String {
    format!(
        "it is worse than the control on {} by {}",
        goal.metric,
        describe(gain.negated(), alpha)
    )
}

fn describe(Interval { difference, low, high }: Interval, alpha: f64) -> String {
    let level = ((1.0 - alpha) * 1e6).round() / 1e4;
    format!("{} ({level}% interval {} to {})", figure(difference), figure(low), figure(high))
}
