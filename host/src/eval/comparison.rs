//! Two policies' results on the same tasks, side by side.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use serde::Serialize;

use super::lines::{self, quoted, some_of};
use super::outcome::{Outcome, Results};
use super::stats;
use super::summary::{Grid, Summary, percent, points, seconds};
use crate::experiment::report::figure;

/// What to do about a task that is not in every file.
#[derive(Clone, Copy, PartialEq)]
pub enum Pairing {
    Refuse,
    LeaveOut,
}

impl Pairing {
    /// Leaves each file with the same tasks, and gives a sentence on each that lacked some.
    pub(super) fn align(self, all: &mut [Results]) -> Result<Vec<String>> {
        let ids =
            BTreeSet::from_iter(all.iter().flat_map(|it| &it.outcomes).map(|it| it.id.clone()));
        let gaps = Vec::from_iter(all.iter().filter_map(|results| {
            let lacking = ids.iter().filter(|id| results.get(id).is_none()).map(|id| quoted(id));
            let lacking = Some(some_of(lacking, ", ")).filter(|it| !it.is_empty())?;
            Some(format!("{} lacks {lacking}", results.file))
        }));
        ensure!(
            gaps.is_empty() || self == Self::LeaveOut,
            "the files have different tasks; --common leaves out those that are unmatched\n  {}",
            gaps.join("\n  ")
        );
        let common =
            BTreeSet::from_iter(ids.iter().filter(|id| all.iter().all(|it| it.get(id).is_some())));
        ensure!(!common.is_empty(), "the files have no task in common");
        all.iter_mut().for_each(|it| it.outcomes.retain(|it| common.contains(&it.id)));
        for other in &all[1..] {
            let changed =
                all[0].outcomes.iter().zip(&other.outcomes).filter(|(a, b)| !is_same_task(a, b));
            let changed = some_of(changed.map(|(it, _)| quoted(&it.id)), ", ");
            ensure!(
                changed.is_empty(),
                "these tasks have another category or content in {} than in {}: {changed}",
                other.file,
                all[0].file
            );
        }
        let gradings =
            all.iter().map(|it| &it.outcomes[0].details.grading).filter(|it| !it.is_null());
        let is_mixed = BTreeSet::from_iter(gradings.map(|it| it.to_string())).len() > 1;
        let mixed =
            is_mixed.then(|| "The files were graded with different --match or --field.".into());
        Ok(gaps.into_iter().map(|gap| format!("Left out, since {gap}.")).chain(mixed).collect())
    }
}

fn is_same_task(a: &Outcome, b: &Outcome) -> bool {
    let is_ours = |it: &Outcome| it.details.setup.is_string();
    let lacks_category = [a, b].iter().any(|it| it.category == lines::no_category());
    (a.category == b.category || lacks_category)
        && (a.details.task == b.details.task || !is_ours(a) || !is_ours(b))
}

/// Every difference is A minus B, and every accuracy a fraction.
#[derive(Serialize)]
pub struct Comparison {
    pub tasks: usize,
    pub accuracy_a: f64,
    pub accuracy_b: f64,
    pub difference: f64,
    /// The tasks that only this side got right.
    pub only_a: usize,
    pub only_b: usize,
    pub mcnemar_p: f64,
    pub ci_low: f64,
    pub ci_high: f64,
    pub seed: u64,
    pub resamples: usize,
    pub latency_difference_s: f64,
    pub latency_t: Option<f64>,
    pub latency_p: Option<f64>,
    pub a: Summary,
    pub b: Summary,
    pub categories: Vec<Category>,
    pub discordant: Vec<Discordant>,
    pub warnings: Vec<String>,
    /// Each task's latency under A and under B.
    #[serde(skip)]
    pub latencies: Vec<(f64, f64)>,
}

#[derive(Serialize)]
pub struct Category {
    pub category: String,
    pub tasks: usize,
    pub accuracy_a: f64,
    pub accuracy_b: f64,
    pub mean_latency_a_s: f64,
    pub mean_latency_b_s: f64,
}

#[derive(Serialize)]
pub struct Discordant {
    pub id: String,
    /// The side that got it right: `a` or `b`.
    pub right: char,
}

impl Comparison {
    pub fn new(mut both: [Results; 2], pairing: Pairing, seed: u64) -> Result<Self> {
        let mut warnings = pairing.align(&mut both)?;
        Results::tell_apart(&mut both);
        let [a, b] = both.each_ref().map(|it| Summary::of(&it.name, &it.outcomes));
        warnings.extend([&a, &b].into_iter().filter(|it| it.errors > 0).map(|it| {
            format!("{} of {}'s tasks ended in an error, and not in an answer.", it.errors, it.name)
        }));

        let pairs = Vec::from_iter(both[0].outcomes.iter().zip(&both[1].outcomes));
        let discordant = pairs.iter().filter(|(a, b)| a.correct != b.correct);
        let discordant = Vec::from_iter(discordant.map(|(a, _)| Discordant {
            id: a.id.clone(),
            right: if a.correct { 'a' } else { 'b' },
        }));
        let only_a = discordant.iter().filter(|it| it.right == 'a').count();
        let (tasks, only_b) = (pairs.len(), discordant.len() - only_a);
        let (ci_low, ci_high) = stats::bootstrap(tasks, only_a, only_b, seed);
        let latencies = Vec::from_iter(pairs.iter().map(|(a, b)| (a.latency_s, b.latency_s)));
        let (latency_t, latency_p) =
            stats::paired_t(&Vec::from_iter(latencies.iter().map(|(a, b)| a - b))).unzip();
        Ok(Self {
            tasks,
            accuracy_a: a.accuracy,
            accuracy_b: b.accuracy,
            difference: (only_a as f64 - only_b as f64) / tasks as f64,
            only_a,
            only_b,
            mcnemar_p: stats::mcnemar(only_a, only_b),
            ci_low,
            ci_high,
            seed,
            resamples: stats::resamples(tasks),
            latency_difference_s: a.mean_latency_s - b.mean_latency_s,
            latency_t,
            latency_p,
            categories: categories(&pairs),
            a,
            b,
            discordant,
            warnings,
            latencies,
        })
    }

    pub fn overall(&self) -> Grid {
        let mut rows = Vec::new();
        let mut row = |name: &str, cell: &dyn Fn(&Summary) -> Option<String>| {
            if let cells @ ([Some(_), _] | [_, Some(_)]) = [&self.a, &self.b].map(cell) {
                rows.push(
                    [name.to_owned()]
                        .into_iter()
                        .chain(cells.map(|it| it.unwrap_or("-".into())))
                        .collect(),
                );
            }
        };
        row("accuracy", &|it| {
            Some(format!("{} ({} of {})", percent(it.accuracy), it.correct, it.tasks))
        });
        row("errors", &|it| (it.errors > 0).then(|| it.errors.to_string()));
        row("mean latency", &|it| Some(seconds(it.mean_latency_s)));
        row("median latency", &|it| Some(seconds(it.median_latency_s)));
        row("cost, a task", &|it| it.mean_cost.map(figure));
        row("sent to agents, a task", &|it| {
            Some(ByteSize(it.mean_bytes? as u64).display().si().to_string())
        });
        let profiles = self.a.profile.iter().chain(&self.b.profile);
        for modality in BTreeSet::from_iter(profiles.flat_map(|profile| profile.keys())) {
            row(&format!("{modality} parts"), &|it| it.routing_of(modality));
        }
        Grid {
            header: vec![
                String::new(),
                format!("A: {}", self.a.name),
                format!("B: {}", self.b.name),
            ],
            rows,
        }
    }

    pub fn by_category(&self) -> Grid {
        let header = ["Category", "Tasks", "A", "B", "A - B", "Latency A", "Latency B"];
        let row = |it: &Category| {
            let shares = [
                percent(it.accuracy_a),
                percent(it.accuracy_b),
                points(it.accuracy_a - it.accuracy_b),
            ];
            let latencies = [it.mean_latency_a_s, it.mean_latency_b_s].map(seconds);
            [&[it.category.clone(), it.tasks.to_string()][..], &shares, &latencies].concat()
        };
        Grid {
            header: header.map(String::from).into(),
            rows: self.categories.iter().map(row).collect(),
        }
    }

    /// The tests, in sentences.
    pub fn findings(&self) -> [String; 3] {
        let Self { only_a, only_b, a, b, .. } = self;
        let [difference, low, high] = [self.difference, self.ci_low, self.ci_high].map(points);
        let verdict = match (self.mcnemar_p < 0.05, only_a > only_b) {
            (true, true) => format!("{} is the more accurate", a.name),
            (true, false) => format!("{} is the more accurate", b.name),
            (false, _) => "these tasks do not show that either is the more accurate".into(),
        };
        let test = match self.latency_t.zip(self.latency_p) {
            Some((t, p)) => format!("paired t = {t:.2}, {}", p_value(p)),
            None => "there is no spread for a t-test".into(),
        };
        [
            format!(
                "Accuracy, A - B: {difference} points, with a 95% bootstrap interval of {low} to {high}."
            ),
            format!(
                "Only A got {only_a} right, and only B {only_b}: by McNemar's exact test {}, so {verdict}.",
                p_value(self.mcnemar_p)
            ),
            format!("Latency, A - B: {}; {test}.", seconds(self.latency_difference_s)),
        ]
    }
}

fn categories(pairs: &[(&Outcome, &Outcome)]) -> Vec<Category> {
    let mut grouped = BTreeMap::<&str, (Vec<_>, Vec<_>)>::new();
    for &(a, b) in pairs {
        let category = if a.category == lines::no_category() { &b.category } else { &a.category };
        grouped.entry(category).or_default().extend([(a, b)]);
    }
    let category = |(name, (a, b))| {
        let (a, b) = (Summary::of(name, a), Summary::of(name, b));
        Category {
            category: a.name,
            tasks: a.tasks,
            accuracy_a: a.accuracy,
            accuracy_b: b.accuracy,
            mean_latency_a_s: a.mean_latency_s,
            mean_latency_b_s: b.mean_latency_s,
        }
    };
    grouped.into_iter().map(category).collect()
}

fn p_value(p: f64) -> String {
    match p {
        ..0.0001 => "p < 0.0001".into(),
        ..0.01 => format!("p = {p:.5}"),
        _ => format!("p = {p:.3}"),
    }
}
