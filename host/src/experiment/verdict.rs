//! What a report allows one to say, in a sentence, and the reasons to doubt it.

use super::design::Enrolment;
use super::metric;
use super::report::figure;
use super::report::{ArmReport, Report};
use super::stats::{self, Interval, LEAST_UNITS};
use super::tally::Tally;

const WARNING_P: f64 = 0.001;

/// The winner, and the sentence.
///
/// An arm wins by beating the control; of several, the one furthest ahead. The control wins by
/// beating every other arm. An arm that the guardrail has stopped never wins.
pub fn judge(report: &Report) -> (Option<String>, String) {
    let (control, metric) = (&report.arms[0], &report.metric);
    let challengers: Vec<&ArmReport> =
        report.arms[1..].iter().filter(|arm| arm.weight > 0.0).collect();
    if challengers.is_empty() || control.weight == 0.0 {
        return (
            None,
            "Nothing is compared in this phase: that takes traffic in the control and another arm."
                .into(),
        );
    }
    // Turned so that more is better.
    let gain = |arm: &ArmReport| {
        let interval = report.interval(&arm.name, metric)?;
        Some(if report.lower_is_better { interval.negated() } else { interval })
    };
    let gains = || challengers.iter().filter_map(|&arm| Some((arm, gain(arm)?)));
    let leading = |a: &(&ArmReport, Interval), b: &(&ArmReport, Interval)| {
        a.1.difference.total_cmp(&b.1.difference)
    };

    if let Some((arm, gain)) =
        gains().filter(|(arm, gain)| gain.low > 0.0 && arm.stopped.is_none()).max_by(leading)
    {
        return (Some(arm.name.clone()), beats(report, arm, control, gain));
    }
    let closest = gains().max_by(leading);
    if let Some((arm, gain)) = closest
        && gains().filter(|(_, gain)| gain.high < 0.0).count() == challengers.len()
    {
        return (Some(control.name.clone()), beats(report, control, arm, gain.negated()));
    }
    let sentence = match closest {
        _ if challengers.iter().all(|arm| arm.stopped.is_some()) => {
            format!("No winner: the guardrail has stopped every arm but {}.", control.name)
        }
        Some((arm, _)) => {
            let interval = report
                .interval(&arm.name, metric)
                .map(|it| describe(it, report.alpha))
                .unwrap_or_default();
            format!(
                "No winner yet: on {metric}, {} minus {} is {interval}.",
                arm.name, control.name
            )
        }
        None => {
            let arms = [control].into_iter().chain(challengers);
            let counts: Vec<String> =
                arms.map(|arm| format!("{} has {}", arm.name, arm.metrics[metric].n)).collect();
            format!(
                "Too early to say: each arm needs {LEAST_UNITS} units with {metric}, and {}.",
                counts.join(", ")
            )
        }
    };
    (None, sentence)
}

fn beats(report: &Report, winner: &ArmReport, loser: &ArmReport, gain: Interval) -> String {
    let latency = |arm: &ArmReport| arm.metrics[metric::LATENCY].mean;
    let is_sure = [winner, loser]
        .iter()
        .filter_map(|arm| report.interval(&arm.name, metric::LATENCY))
        .any(|it| it.low > 0.0 || it.high < 0.0);
    let cost = match latency(winner).zip(latency(loser)).map(|(winner, loser)| winner - loser) {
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
    format!(
        "{} beats {} on {} by {}{cost}.",
        winner.name,
        loser.name,
        report.metric,
        describe(gain, report.alpha)
    )
}

fn describe(Interval { difference, low, high }: Interval, alpha: f64) -> String {
    let level = ((1.0 - alpha) * 1e6).round() / 1e4;
    format!("{} ({level}% interval {} to {})", figure(difference), figure(low), figure(high))
}

impl Interval {
    fn negated(self) -> Self {
        Self { difference: -self.difference, low: -self.high, high: -self.low }
    }
}

pub fn warnings(report: &Report, tally: &Tally) -> Vec<String> {
    let open = || report.arms.iter().enumerate().filter(|(_, arm)| arm.weight > 0.0);
    let mut warnings = Vec::new();

    let enrolled = |arm: usize| {
        tally.units.iter().filter(|it| it.arm == arm && it.enrolment == Enrolment::Full).count()
    };
    let ratio: Vec<_> = open().map(|(index, arm)| (enrolled(index) as u64, arm.weight)).collect();
    if stats::ratio_p(&ratio).is_some_and(|p| p < WARNING_P) {
        let (units, weights): (Vec<_>, Vec<_>) =
            ratio.iter().map(|(n, weight)| (n.to_string(), weight.to_string())).unzip();
        warnings.push(format!(
            "Sample ratio mismatch: units split {} under weights {} (p < {WARNING_P}). Find the cause before trusting the verdict.",
            units.join(":"),
            weights.join(":")
        ));
    }

    let metric = &report.metric;
    let answered: Vec<_> = open().map(|(_, arm)| (arm.metrics[metric].n, arm.units)).collect();
    if stats::same_rate_p(&answered).is_some_and(|p| p < WARNING_P) {
        let share = |(_, arm): (usize, &ArmReport)| {
            format!("{}% in {}", arm.metrics[metric].n * 100 / arm.units, arm.name)
        };
        warnings.push(format!(
            "The arms differ in how often they get feedback on {metric}: {} (p < {WARNING_P}). The means may describe different kinds of unit.",
            open().map(share).collect::<Vec<_>>().join(", ")
        ));
    }

    if let Some(reason) = &report.stopped {
        warnings.push(format!(
            "The experiment is stopped, and everyone goes to the control: {reason}."
        ));
    }
    for arm in &report.arms {
        warnings.extend(
            arm.stopped.iter().map(|reason| format!("Arm {} is stopped: {reason}.", arm.name)),
        );
    }
    if report.unrecorded > 0 {
        warnings.push(format!(
            "{} requests were routed but not recorded, because the store was unavailable.",
            report.unrecorded
        ));
    }
    if tally.has_more_metrics {
        warnings.push(format!(
            "Feedback names more metrics than the {} that are reported.",
            tally.metrics.len()
        ));
    }
    warnings
}
