//! Whole rollouts on the real rules, with a look after every few units.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::design::Goal;
use super::rollout::{self, State};
use super::segment::Key;
use super::tests::{add_unit, design};
use super::*;

const UNITS: i64 = 9000;
const LOOK_EVERY: i64 = 50;

fn rollout(weights: &[f64]) -> Design {
    let rollout =
        Rollout { steps: vec![5.0, 25.0, 50.0], units: 100, time: Duration::ZERO, promote: true };
    Design { rollout: Some(rollout), segments: vec![Key::Modality], ..design(weights) }
}

/// `gain` is an arm's over the control, by the arm, the modality and the metric. The base rate moves with each step.
fn run(
    design: &Arc<Design>,
    seed: u64,
    gain: impl Fn(usize, &str, &str) -> f64,
) -> rollout::Progress {
    let (mut random, mut history) = (Rng::with_seed(seed), History::default());
    let (mut running, mut totals, mut base) = (history.running(design), Totals::new(design), 0.5);
    for unit in 0..UNITS {
        let mut ticket = random.f64() * 100.0;
        let arm = running
            .design
            .arms
            .iter()
            .position(|arm| (ticket -= arm.weight, ticket < 0.0).1)
            .unwrap_or(0);
        let modality = ["audio", "audio", "image"][random.usize(..3)];
        let value = |goal: Goal<'_>| {
            (
                goal.metric.to_owned(),
                f64::from(random.f64() < base + gain(arm, modality, goal.metric)),
            )
        };
        let enrolment =
            if running.stops.arms.is_empty() { Enrolment::Full } else { Enrolment::Partial };
        if !running.stops.arms.contains_key(&design.arms[arm].name) {
            add_unit(
                &mut totals,
                &running.design,
                (arm, enrolment),
                modality,
                Outcome::default(),
                design.goals().map(value),
            );
        }
        let events = if unit % LOOK_EVERY == 0 {
            rollout::look(&running, &totals, unit)
        } else {
            Vec::new()
        };
        if !events.is_empty() {
            history.events.extend(events);
            let before = std::mem::replace(&mut running, history.running(design));
            if running.is_settled() {
                break;
            }
            if running.design.phase != before.design.phase {
                (totals, base) = (Totals::new(design), 0.3 + 0.4 * random.f64());
            }
        }
    }
    rollout::progress(&running, &history, &totals, UNITS).unwrap()
}

/// How many of the runs end promoted, and how many rolled back.
fn ends(design: Design, runs: u64, gain: impl Fn(usize, &str, &str) -> f64) -> [usize; 2] {
    let design = Arc::new(design);
    let states = Vec::from_iter((0..runs).map(|seed| run(&design, seed, &gain).state));
    let ends = [State::Promoted, State::RolledBack]
        .map(|end| states.iter().filter(|it| **it == end).count());
    println!("of {runs} rollouts, {ends:?} were promoted and rolled back");
    ends
}

#[test]
fn equal_arms_are_seldom_promoted_or_rolled_back() {
    let [promoted, rolled_back] = ends(rollout(&[1.0, 1.0]), 200, |_, _, _| 0.0);
    assert!(promoted <= 5 && rolled_back <= 5);
}

#[test]
fn an_arm_twenty_points_worse_is_always_rolled_back_and_one_as_much_better_promoted() {
    assert_eq!(ends(rollout(&[1.0, 1.0]), 40, |arm, _, _| -0.2 * arm as f64), [0, 40]);
    assert_eq!(ends(rollout(&[1.0, 1.0]), 40, |arm, _, _| 0.2 * arm as f64), [40, 0]);
}

#[test]
fn an_arm_that_harms_a_segment_is_not_promoted_once_that_can_be_seen() {
    let mut design = rollout(&[1.0, 1.0]);
    design.rollout.as_mut().unwrap().steps = vec![50.0];
    design.rollout.as_mut().unwrap().units = 2000;
    let gain = |arm: usize, modality: &str, _: &str| {
        arm as f64 * if modality == "audio" { 0.3 } else { -0.25 }
    };
    assert_eq!(ends(design.clone(), 10, gain), [0, 0]);
    assert!(
        run(&design.into(), 0, gain)
            .waiting
            .unwrap()
            .starts_with(r#"where modality is "image", b is worse"#)
    );
}

#[test]
fn the_arm_that_holds_is_promoted_and_a_better_one_that_does_not_is_stopped() {
    let hold = vec![Hold { metric: "polite".into(), margin: 0.1, lower_is_better: false }];
    let mut design = Design { hold, ..rollout(&[1.0, 1.0, 1.0]) };
    design.rollout.as_mut().unwrap().steps = vec![25.0, 50.0];
    let gain = |arm: usize, _: &str, metric: &str| {
        if metric == "polite" { [0.0, -0.3, 0.0][arm] } else { [0.0, 0.3, 0.2][arm] }
    };
    let progress = run(&design.into(), 1, gain);
    assert_eq!((progress.state, progress.arm.as_deref()), (State::Promoted, Some("c")));
    let stop = progress.events.iter().find(|it| it.what == What::Stopped).unwrap();
    assert!(
        stop.arm.as_deref() == Some("b") && stop.why.contains("worse than the control on polite"),
        "{stop:?}"
    );
}

#[test]
fn a_promotion_and_a_stop_outlast_every_change_but_one_to_the_arms_in_question() {
    let three = Arc::new(rollout(&[1.0, 1.0, 1.0]));
    let running = History::default().running(&three);
    let events = vec![
        running.event(1, What::Stopped, Some("c"), ""),
        running.event(2, What::Promoted, Some("b"), ""),
    ];
    let history = History { events, ..History::default() };
    let after = |change: fn(&mut Design)| {
        let mut design = Design::clone(&three);
        change(&mut design);
        let running = history.running(&design.into());
        (running.promoted.is_some(), running.stops.arms.contains_key("c"))
    };
    assert_eq!(after(|it| it.rollout = None), (true, true));
    assert_eq!(after(|it| _ = (it.arms.pop(), it.versions.remove("c"))), (true, false));
    assert_eq!(after(|it| _ = it.versions.insert("b".into(), "2".into())), (false, true));
    assert_eq!(after(|it| _ = it.versions.insert("c".into(), "2".into())), (false, false));
}

#[test]
fn other_steps_or_another_arm_begin_a_step_of_their_own() {
    let (design, totals) = (rollout(&[1.0, 1.0, 0.0]), Totals::new(&rollout(&[1.0; 3])));
    let step = History::default().running(&design.clone().into()).event(1, What::Ramped, None, "");
    let history =
        History { events: vec![Event { percent: Some(25.0), ..step }], ..History::default() };
    let next = |design: Design| {
        rollout::look(&history.running(&design.into()), &totals, 2).pop().map(|it| it.percent)
    };
    assert_eq!(next(design.clone()), None);
    assert_eq!(next(rollout(&[1.0; 3])), Some(Some(5.0)));
    let steps = design.rollout.clone().map(|it| Rollout { steps: vec![60.0], ..it });
    assert_eq!(next(Design { rollout: steps, ..design }), Some(Some(60.0)));
}

#[test]
fn an_arm_that_does_not_hold_in_one_segment_is_not_promoted() {
    let hold = vec![Hold { metric: "polite".into(), margin: 0.15, lower_is_better: false }];
    let mut design = Design { hold, ..rollout(&[1.0, 1.0]) };
    design.rollout = design.rollout.map(|it| Rollout { steps: vec![50.0], units: 2000, ..it });
    let gain = |arm: usize, modality: &str, metric: &str| {
        arm as f64 * if (modality, metric) == ("image", "polite") { -0.5 } else { 0.3 }
    };
    let waiting = run(&design.into(), 0, gain).waiting.unwrap();
    assert!(waiting.starts_with(r#"where modality is "image", b is worse on polite"#), "{waiting}");
}

/// The report and the rollout's next step, after `strays` values with a unit each and then 4,000 units.
/// The new arm is better, but with `harm` it does badly for a quarter of the units.
fn after_strays(strays: usize, harm: f64) -> (report::Report, Vec<Event>) {
    let steps = Rollout { steps: vec![50.0], units: 100, time: Duration::ZERO, promote: true };
    let design = Arc::new(Design { rollout: Some(steps), ..rollout(&[1.0, 1.0]) });
    let (mut random, mut totals, mut history) =
        (Rng::with_seed(23), Totals::new(&design), History::default());
    history.events = rollout::look(&history.running(&design), &totals, 0);
    let running = history.running(&design);
    let usual = ["free", "pro", "pro", "pro"].into_iter().cycle().take(4000).map(String::from);
    for value in (0..strays).map(|it| it.to_string()).chain(usual) {
        let arm = random.usize(..2);
        let rate = if value == "free" { [0.95, 0.95 - harm] } else { [0.4, 0.9] };
        let feedback = [("resolved".to_owned(), f64::from(random.f64() < rate[arm]))];
        add_unit(
            &mut totals,
            &running.design,
            (arm, Enrolment::Full),
            &value,
            Outcome::default(),
            feedback,
        );
    }
    (totals.report(&running.design, &running.stops, 0), rollout::look(&running, &totals, 1))
}

#[test]
fn stray_values_hide_no_segment_from_a_promotion() {
    let (report, steps) = after_strays(20, 0.8);
    assert!(
        report.verdict.contains(r#"where modality is "free", b is worse"#),
        "{}",
        report.verdict
    );
    assert_eq!((report.segments.len(), steps.len()), (segment::MAX_VALUES + 1, 0));
    assert_eq!(after_strays(1000, 0.8).1, []);
    assert_eq!(after_strays(20, 0.0).1[0].what, What::Promoted);
}

#[test]
fn uneven_feedback_withholds_the_verdict() {
    let (design, mut random) = (design(&[1.0, 1.0]), Rng::with_seed(23));
    let mut totals = Totals::new(&design);
    for unit in 0..2000 {
        // The arms are equal, but in the second only the satisfied answer.
        let (arm, is_resolved) = (unit % 2, random.bool());
        let feedback = (arm == 0 || is_resolved).then(|| ("resolved".into(), is_resolved.into()));
        add_unit(
            &mut totals,
            &design,
            (arm, Enrolment::Full),
            "text",
            Outcome::default(),
            feedback,
        );
    }
    let report = totals.report(&design, &Stops::default(), 0);
    assert_eq!(report.winner, None);
    assert!(report.verdict.starts_with("No winner while a warning stands. The arms differ"));
}
