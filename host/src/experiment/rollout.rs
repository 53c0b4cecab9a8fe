//! The rules by which arms are stopped, and a rollout ramps and promotes.

use serde::{Deserialize, Serialize};

use super::design::{Design, Rollout};
use super::history::{Event, History, Running, Told, What};
use super::report::{Comparison, Report, Segment, figure};
use super::segment::OTHER;
use super::totals::Totals;
use super::{guardrail, metric, verdict, warnings};

/// A rollout as the API gives it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Progress {
    pub state: State,
    /// The share of units for the arms other than the control.
    pub percent: f64,
    /// That share in each step, as it is configured.
    #[serde(default)]
    pub steps: Vec<f64>,
    /// The one that is promoted.
    pub arm: Option<String>,
    /// What it is waiting for.
    pub waiting: Option<String>,
    pub events: Vec<Told>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Ramping,
    Measuring,
    Promoted,
    RolledBack,
}

/// What the running phase's results call for now, if anything.
pub fn look(running: &Running, totals: &Totals, now_ms: i64) -> Vec<Event> {
    let design = &*running.design;
    if running.is_settled() {
        return Vec::new();
    }
    if let Some((percent, None)) = running.step {
        let why = "the arms or the steps are new";
        return vec![Event {
            percent: Some(percent),
            ..running.event(now_ms, What::Started, None, why)
        }];
    }
    let stop = |(arm, why): (usize, String)| {
        running.event(now_ms, What::Stopped, Some(&design.arms[arm].name), why)
    };
    let mut events = Vec::from_iter(harmful_arms(running, totals).into_iter().map(stop));
    match &design.rollout {
        Some(rollout) if events.is_empty() => {
            events.extend(advance(running, rollout, totals, now_ms).ok())
        }
        Some(_) if events.len() == open_arms(running).count() => {
            let why = Vec::from_iter(
                events
                    .iter()
                    .map(|it| format!("{}: {}", it.arm.as_deref().unwrap_or_default(), it.why)),
            );
            events.push(running.event(
                now_ms,
                What::RolledBack,
                None,
                format!("every arm is stopped; {}", why.join("; ")),
            ));
        }
        _ => {}
    }
    events
}

/// None unless the experiment has a rollout or a promotion.
pub fn progress(
    running: &Running,
    history: &History,
    totals: &Totals,
    now_ms: i64,
) -> Option<Progress> {
    let design = &running.design;
    let last = design.rollout.as_ref().and_then(|it| it.steps.last());
    let (state, percent) = match (&running.promoted, running.step) {
        (None, None) => return None,
        _ if running.is_rolled_back() => (State::RolledBack, 0.0),
        (Some(_), _) => (State::Promoted, 100.0 - design.arms[0].weight),
        (None, Some((percent, _))) if last == Some(&percent) => (State::Measuring, percent),
        (None, Some((percent, _))) => (State::Ramping, percent),
    };
    let rollout =
        design.rollout.as_ref().filter(|_| matches!(state, State::Ramping | State::Measuring));
    Some(Progress {
        state,
        percent,
        steps: design.rollout.iter().flat_map(|it| it.steps.clone()).collect(),
        arm: running.promoted.clone().filter(|_| state == State::Promoted),
        waiting: rollout.and_then(|it| advance(running, it, totals, now_ms).err()),
        events: history.events.iter().map(Event::told).collect(),
    })
}

/// The indexes of the arms, other than the control, that still run.
fn open_arms(running: &Running) -> impl Iterator<Item = usize> {
    let open =
        running.design.challengers().filter(|(_, arm)| !running.stops.arms.contains_key(&arm.name));
    open.map(|(index, _)| index)
}

/// Outside a rollout, only the guardrail stops an arm.
fn harmful_arms(running: &Running, totals: &Totals) -> Vec<(usize, String)> {
    let design = &*running.design;
    let breaches = guardrail::breaches(design, &totals.errors_since(running.resumed));
    let metrics =
        Vec::from_iter(design.goals().map(|goal| goal.metric).filter(|_| design.rollout.is_some()));
    let comparisons = totals.comparisons(design, &totals.groups(), &metrics, metrics.len());
    let reason = |index: usize| {
        let (arm, breach) = (&design.arms[index].name, breaches.iter().find(|it| it.0 == index));
        let worse = verdict::gain(&comparisons, arm, design.goal()).filter(|gain| gain.high < 0.0);
        let broken =
            verdict::broken_hold(design, &comparisons, arm).map(|(hold, gain)| (hold.goal(), gain));
        let worse = worse.map(|gain| (design.goal(), gain)).or(broken);
        breach
            .map(|it| it.1.clone())
            .or(worse.map(|(goal, gain)| verdict::worse_by(goal, gain, design.alpha)))
            .or_else(|| design.rollout.as_ref().and_then(|_| totals.gives_up(design, index)))
    };
    open_arms(running).filter_map(|index| Some((index, reason(index)?))).collect()
}

/// The next step or the promotion, or else what that waits for.
fn advance(
    running: &Running,
    rollout: &Rollout,
    totals: &Totals,
    now_ms: i64,
) -> Result<Event, String> {
    let (design, (percent, began)) = (&*running.design, running.step.unwrap_or_default());
    let Rollout { units, time, .. } = *rollout;
    for (arm, goal) in
        open_arms(running).flat_map(|arm| design.goals().map(move |goal| (arm, goal)))
    {
        let has = totals.arms[arm].all.moments(totals.index_of(goal.metric)).n;
        if has < units {
            return Err(format!(
                "arm {} has {has} of {units} units with {}",
                design.arms[arm].name, goal.metric
            ));
        }
    }
    let lasted = std::time::Duration::from_millis((now_ms - began.unwrap_or(now_ms)).max(0) as u64);
    let least = humantime::format_duration(time);
    if lasted < time {
        return Err(format!("the step has lasted {} s of {least}", lasted.as_secs()));
    }
    let shortfall = |arm: usize| {
        Some(format!(
            "arm {} is behind: {}",
            design.arms[arm].name,
            totals.shortfall(design, arm, 0)?
        ))
    };
    let shortfalls: Option<Vec<_>> = open_arms(running).map(shortfall).collect();
    if let Some(why) = shortfalls.and_then(|all| all.into_iter().next()) {
        return Err(why);
    }
    if let Some(&next) = rollout.steps.iter().find(|step| **step > percent) {
        let why = format!("the step of {percent}% has had its {units} units and its {least}");
        return Ok(Event { percent: Some(next), ..running.event(now_ms, What::Ramped, None, why) });
    }
    if !rollout.promote {
        return Err("`promote` is not set, so the choice is an operator's".into());
    }
    let (arm, why) = promotion(design, &totals.report(design, &running.stops, 0), totals)?;
    Ok(running.event(now_ms, What::Promoted, Some(&arm), why))
}

/// The arm to promote and why, or else why none is.
fn promotion(
    design: &Design,
    report: &Report,
    totals: &Totals,
) -> Result<(String, String), String> {
    let (control, mut obstacles) = (&report.arms[0], Vec::new());
    if let Some(doubt) = warnings::doubts(report, totals).first() {
        return Err(format!("a warning stands: {}", doubt.trim_end_matches('.')));
    }
    if let Some(key) = report.segments.iter().find(|it| is_too_mixed(report, it)).map(|it| &it.by) {
        return Err(format!(
            "over a tenth of the units count as {OTHER} for {key}, where harm could hide; give `segments` a key with fewer values"
        ));
    }
    for (arm, gain) in verdict::leaders(design, report, &report.comparisons) {
        let hold = verdict::doubtful_hold(design, &report.comparisons, &arm.name);
        let hold = hold.map(|it| {
            format!("{} is not yet known to hold {} within {}", arm.name, it.metric, it.margin)
        });
        let worse = verdict::worse_segments(design, report, arm, control).into_iter().next();
        match worse.or(hold).or_else(|| unjudged_metric(design, totals, &arm.name)) {
            Some(obstacle) => obstacles.push(obstacle),
            None => {
                return Ok((
                    arm.name.clone(),
                    verdict::beats(report, arm, control, gain).trim_end_matches('.').into(),
                ));
            }
        }
    }
    Err(obstacles
        .into_iter()
        .next()
        .unwrap_or_else(|| format!("no arm beats {} on {}", control.name, design.metric)))
}

fn is_too_mixed(report: &Report, segment: &Segment) -> bool {
    let units: u64 = report.arms.iter().map(|arm| arm.units).sum();
    segment.value == OTHER && segment.arms.iter().map(|arm| arm.units).sum::<u64>() * 10 > units
}

/// Names a feedback metric on which the arm differs conclusively, though nobody has said which way is better.
fn unjudged_metric(design: &Design, totals: &Totals, arm: &str) -> Option<String> {
    let is_judged = |name: &str| metric::is_own(name) || design.goals().any(|it| it.metric == name);
    let metrics = Vec::from_iter(totals.metrics().filter(|name| !is_judged(name)));
    let comparisons = totals.comparisons(design, &totals.groups(), &metrics, 1);
    let Comparison { metric, interval, .. } = comparisons
        .into_iter()
        .find(|it| it.arm == arm && (it.interval.low > 0.0 || it.interval.high < 0.0))?;
    Some(format!(
        "{arm} differs from the control on {metric} by {}, and nothing says which way is better; list {metric} in `hold`",
        figure(interval.difference)
    ))
}
