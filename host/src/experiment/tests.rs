use fastrand::Rng;

use super::report::Report;
use super::segment::Key;
use super::stats::{self, Moments};
use super::*;

pub fn design(weights: &[f64]) -> Design {
    let arm = |(name, &weight): (char, &f64)| Arm {
        name: name.into(),
        weight,
        policy: String::new(),
        members: None,
    };
    Design {
        name: "trial".into(),
        phase: String::new(),
        agents: Vec::new(),
        arms: ('a'..).zip(weights).map(arm).collect(),
        metric: "resolved".into(),
        lower_is_better: false,
        alpha: 0.05,
        planned_units: 5000,
        guardrail: true,
        versions: ('a'..).zip(weights).map(|(name, _)| (name.into(), "1".into())).collect(),
        segments: Vec::new(),
        hold: Vec::new(),
        rollout: None,
    }
}

/// Counts a unit with one request, and this feedback.
pub fn add_unit(
    totals: &mut Totals,
    design: &Design,
    (arm, enrolment): (usize, Enrolment),
    modality: &str,
    outcome: Outcome,
    feedback: impl IntoIterator<Item = (String, f64)>,
) {
    let segments =
        design.segments.iter().map(|key| (key.to_string().into(), modality.into())).collect();
    let (arm, mut unit) = (design.arms[arm].name.as_str().into(), None);
    let request = Request { arm, at: totals.units, enrolment, segments, outcome: Some(outcome) };
    totals.count_request(design, &request, None, &mut unit);
    for (metric, value) in feedback {
        let metric = totals.admit_metric(design, &metric, 0).unwrap();
        totals.count_feedback(unit.as_mut().unwrap(), metric, value, 1);
    }
}

/// By Welford's method, which is quicker than the exact sums.
fn add(Moments { n, mean, squares }: &mut Moments, value: f64) {
    let deviation = value - *mean;
    *n += 1;
    *mean += deviation / *n as f64;
    *squares += deviation * (value - *mean);
}

fn draws(design: &Design) -> Vec<usize> {
    (0..20_000).map(|unit| design.draw(&format!("unit-{unit}"))).collect()
}

/// The share of runs in which some look names an arm better or worse than the control. That is at
/// least the share that name a winner.
fn share_decided(weights: &[f64], units: usize, value: impl Fn(usize, &mut Rng) -> f64) -> f64 {
    const RUNS: u64 = 400;
    let (design, total) = (design(weights), weights.iter().sum::<f64>());
    let decides = |seed: &u64| {
        let (mut random, mut arms) =
            (Rng::with_seed(*seed), vec![Moments::default(); weights.len()]);
        (0..units / 20).any(|_| {
            for _ in 0..20 {
                let mut ticket = random.f64() * total;
                let arm = weights
                    .iter()
                    .position(|weight| (ticket -= weight, ticket < 0.0).1)
                    .unwrap_or(0);
                add(&mut arms[arm], value(arm, &mut random));
            }
            let mut intervals =
                arms[1..].iter().filter_map(|arm| design.plain_interval(arms[0], *arm, 1));
            intervals.any(|it| it.low > 0.0 || it.high < 0.0)
        })
    };
    let share = (0..RUNS).filter(decides).count() as f64 / RUNS as f64;
    println!("{weights:?}: {share}");
    share
}

const SPLITS: [&[f64]; 4] = [&[50.0, 50.0], &[90.0, 10.0], &[95.0, 5.0], &[1.0, 1.0, 1.0, 1.0]];

#[test]
fn equal_rates_name_a_winner_in_at_most_five_percent_of_runs() {
    for rate in [0.5, 0.01, 0.99] {
        println!("rate {rate}");
        for weights in SPLITS {
            assert!(
                share_decided(weights, 10_000, |_, random| (random.f64() < rate).into()) <= 0.05
            );
        }
    }
}

#[test]
fn equal_log_normal_latencies_name_a_winner_in_at_most_five_percent_of_runs() {
    let latency = |_, random: &mut Rng| {
        let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt()
            * (std::f64::consts::TAU * random.f64()).cos();
        200.0 * normal.exp()
    };
    for weights in SPLITS {
        assert!(share_decided(weights, 10_000, latency) <= 0.05);
    }
}

#[test]
fn fifty_two_percent_against_thirty_two_is_found_by_a_thousand_units() {
    assert!(
        share_decided(SPLITS[0], 1000, |arm, random| (random.f64() < [0.32, 0.52][arm]).into())
            >= 0.95
    );
}

#[test]
fn the_half_width_has_its_reference_value() {
    assert!((stats::half_width(0.009f64.sqrt(), 2000, 5000, 0.05) - 0.296_347_705).abs() < 1e-9);
}

#[test]
fn chi_squared_has_its_textbook_values() {
    // Statistics of 4 and 8 on one degree of freedom.
    assert!((stats::ratio_p(&[(60, 1.0), (40, 1.0)]).unwrap() - 0.045_500).abs() < 1e-6);
    assert!((stats::same_rate_p(&[(60, 100), (40, 100)]).unwrap() - 0.004_678).abs() < 1e-6);
    assert_eq!(stats::ratio_p(&[(1, 99.0), (1, 1.0)]), None);
}

#[test]
fn units_follow_the_weights_and_experiments_are_independent() {
    let first = draws(&design(&[70.0, 0.0, 25.0, 5.0]));
    let count = |arm: usize| first.iter().filter(|it| **it == arm).count() as u64;
    assert_eq!(count(1), 0);
    assert!(stats::ratio_p(&[(count(0), 70.0), (count(2), 25.0), (count(3), 5.0)]).unwrap() > 0.01);

    let second = draws(&Design { name: "other".into(), ..design(&[70.0, 0.0, 25.0, 5.0]) });
    let in_control =
        |arm: usize| first.iter().zip(&second).filter(|pair| *pair == (&arm, &0)).count() as u64;
    assert!(
        stats::same_rate_p(&[0, 2, 3].map(|arm| (in_control(arm), count(arm)))).unwrap() > 0.01
    );
}

#[test]
fn ramping_moves_units_only_into_the_growing_arm() {
    let ramps: [&[&[f64]]; 2] = [
        &[&[95.0, 5.0], &[50.0, 50.0], &[0.0, 100.0]],
        &[&[60.0, 5.0, 30.0], &[30.0, 55.0, 15.0], &[0.0, 1.0, 0.0]],
    ];
    for steps in ramps.into_iter().flat_map(|ramp| ramp.windows(2)) {
        let (before, after) = (draws(&design(steps[0])), draws(&design(steps[1])));
        assert!(
            before != after
                && before.iter().zip(after).all(|(before, after)| *before == after || after == 1)
        );
    }
}

#[test]
fn the_draw_never_changes_between_releases() {
    assert_eq!(
        draws(&design(&[1.0, 1.0, 1.0]))[..16],
        [0, 0, 1, 2, 1, 1, 1, 2, 2, 1, 2, 0, 0, 1, 1, 1]
    );
}

#[test]
fn a_stop_diverts_only_the_stopped_arms_units() {
    let design = design(&[1.0, 1.0, 1.0]);
    let stops = Stops { arms: [("b".into(), String::new())].into(), ..Stops::default() };
    for unit in (0..100).map(|unit| unit.to_string()) {
        let expected = match design.draw(&unit) {
            1 => (0, Enrolment::Diverted),
            arm => (arm, Enrolment::Partial),
        };
        assert_eq!(design.assign(&unit, &stops), expected);
    }
}

/// Each arm as its units, how many of them get feedback, and how many of those are resolved.
fn report(design: Design, arms: &[(u32, u32, u32)]) -> Report {
    totals(&design, arms, |_, _| Outcome::default()).report(&design, &Stops::default(), 0)
}

/// `outcome` takes the arm and the unit's number in it.
fn totals(
    design: &Design,
    arms: &[(u32, u32, u32)],
    outcome: impl Fn(usize, u32) -> Outcome,
) -> Totals {
    let mut totals = Totals::new(design);
    for (arm, &(units, answered, resolved)) in arms.iter().enumerate() {
        for index in 0..units {
            let outcome = Outcome {
                latency_us: if arm == 0 { 10_000 } else { 250_000 },
                ..outcome(arm, index)
            };
            let feedback =
                (index < answered).then(|| ("resolved".into(), (index < resolved).into()));
            add_unit(&mut totals, design, (arm, Enrolment::Full), "text", outcome, feedback);
        }
    }
    totals
}

#[test]
fn the_verdict_names_the_winner_and_its_cost() {
    let even = || design(&[1.0, 1.0]);
    let clear = [(500, 500, 160), (500, 500, 260)];
    let cases = [
        (
            even(),
            &clear[..],
            Some("b"),
            "b beats a on resolved by 0.200 (95% interval 0.0949 to 0.305), and is 240 ms slower on average.",
        ),
        (Design { lower_is_better: true, ..even() }, &clear, Some("a"), "240 ms faster"),
        (even(), &[(500, 500, 250), (500, 500, 260)], None, "No winner yet"),
        (
            even(),
            &[(500, 500, 0), (500, 29, 29)],
            None,
            "each arm needs 30 units with resolved, and a has 500, b has 29",
        ),
        (even(), &[(500, 500, 500), (500, 500, 500)], None, "is 0 (95% interval 0 to 0)"),
        (
            design(&[1.0; 3]),
            &[(500, 500, 260), (500, 500, 100), (500, 500, 250)],
            None,
            "c minus a",
        ),
        (design(&[0.0, 1.0]), &[(0, 0, 0), (500, 500, 500)], None, "Nothing is compared"),
    ];
    for (design, arms, winner, sentence) in cases {
        let report = report(design, arms);
        assert_eq!(report.winner.as_deref(), winner);
        assert!(report.verdict.contains(sentence), "{}", report.verdict);
    }
}

#[test]
fn a_skewed_split_or_uneven_feedback_is_warned_of() {
    let warnings = |arms| report(design(&[1.0, 1.0]), arms).warnings.concat();
    assert_eq!(warnings(&[(520, 260, 0), (480, 250, 0)]), "");
    assert!(
        warnings(&[(600, 600, 0), (400, 400, 0)])
            .starts_with("Sample ratio mismatch: units split 600:400")
    );
    assert!(warnings(&[(500, 400, 0), (500, 250, 0)]).contains("80% in a, 50% in b"));
}

#[test]
fn the_verdict_names_a_segment_in_which_the_winner_is_worse() {
    let design = Design { segments: vec![Key::Modality], ..design(&[1.0, 1.0]) };
    let mut totals = Totals::new(&design);
    for (modality, rates) in [("audio", [46, 90]), ("image", [71, 55])] {
        for (arm, unit) in (0..2000).map(|unit| (unit % 2, unit / 2)) {
            let feedback = [("resolved".into(), f64::from(unit % 100 < rates[arm]))];
            add_unit(
                &mut totals,
                &design,
                (arm, Enrolment::Full),
                modality,
                Outcome::default(),
                feedback,
            );
        }
    }
    let report = totals.report(&design, &Stops::default(), 0);
    assert!(report.verdict.starts_with("b beats a on resolved by 0.140"), "{}", report.verdict);
    assert!(
        report.verdict.contains(r#"But where modality is "image", b is worse by 0.160"#),
        "{}",
        report.verdict
    );
    assert_eq!(
        Vec::from_iter(report.segments.iter().map(|it| it.winner.as_deref())),
        [Some("b"), Some("a")]
    );
}

#[test]
fn callers_cannot_add_segments_without_end() {
    let design = Design { segments: vec![Key::Header("X-Plan".into())], ..design(&[1.0, 1.0]) };
    let mut totals = Totals::new(&design);
    for unit in 0..100 {
        add_unit(
            &mut totals,
            &design,
            (0, Enrolment::Full),
            &unit.to_string(),
            Outcome::default(),
            [("resolved".into(), 1.0)],
        );
    }
    let report = totals.report(&design, &Stops::default(), 0);
    assert_eq!(
        (report.segments.len(), &*report.segments[0].value, report.segments[0].arms[0].units),
        (21, "(other)", 80)
    );
    assert!(report.warnings.concat().contains("header:X-Plan has more than 20 values"));
}

#[test]
fn an_arm_that_fails_or_falls_back_does_not_win_and_a_stopped_one_is_not_quoted() {
    let (even, clear) = (design(&[1.0, 1.0]), [(500, 500, 160), (500, 500, 260)]);
    let failing = totals(&even, &clear, |arm, unit| Outcome {
        failed: arm == 1 && unit % 5 < 2,
        ..Outcome::default()
    });
    let trapping =
        totals(&even, &clear, |arm, _| Outcome { used_fallback: arm == 1, ..Outcome::default() });
    for (totals, why, warning) in [
        (failing, "error rate of 40.0%", "cannot win"),
        (trapping, "failed on 100%", "its fallback"),
    ] {
        let report = totals.report(&even, &Stops::default(), 0);
        assert!(report.winner.is_none() && report.verdict.contains(why), "{}", report.verdict);
        assert!(report.warnings.concat().contains(warning), "{:?}", report.warnings);
    }

    let (three, stops) = (
        design(&[1.0; 3]),
        Stops { arms: [("b".into(), "why".into())].into(), ..Stops::default() },
    );
    let totals = totals(&three, &[(500, 500, 250), (500, 500, 400), (500, 500, 255)], |_, _| {
        Outcome::default()
    });
    assert!(
        totals
            .report(&three, &stops, 0)
            .verdict
            .starts_with("No winner yet: on resolved, c minus a")
    );
}

#[test]
fn a_metric_to_hold_that_has_never_failed_is_not_taken_for_certain() {
    let hold =
        vec![Hold { metric: metric::ERROR_RATE.into(), margin: 0.005, lower_is_better: true }];
    let report =
        report(Design { hold, ..design(&[1.0, 1.0]) }, &[(500, 500, 160), (500, 500, 260)]);
    assert_eq!(report.interval("b", metric::ERROR_RATE).unwrap().high, 3.0 / 500.0);
    assert!(
        report.verdict.ends_with("It is not yet known to hold modalgate.error_rate within 0.005.")
    );
}

#[test]
fn a_timeline_ends_at_the_comparison_however_many_units_there_are() {
    let design = design(&[1.0, 1.0]);
    let mut totals = Totals::new(&design);
    for unit in 0..12_345 {
        add_unit(
            &mut totals,
            &design,
            (unit % 2, Enrolment::Full),
            "",
            Outcome::default(),
            [("resolved".into(), (unit % 3) as f64)],
        );
    }
    let comparison = totals.report(&design, &Stops::default(), 0).comparisons.pop().unwrap();
    let last = comparison.timeline.last().unwrap();
    assert!((50..=80).contains(&comparison.timeline.len()));
    assert_eq!((last.units, last.interval), (12_345, comparison.interval));
}

#[test]
fn large_figures_are_grouped_in_thousands() {
    let figures = [0.12345, 9999.0, 10_000.0, -123_456.7, 1_500_000.0].map(super::report::figure);
    assert_eq!(figures, ["0.123", "9999", "10,000", "-123,457", "1,500,000"]);
}
