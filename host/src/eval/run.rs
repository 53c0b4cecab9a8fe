//! Sends every task through every arm, so that neither order nor warmth favours one.

use std::collections::HashSet;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::grading::Grading;
use super::ledger::Ledger;
use super::outcome::{Details, Outcome, Profile};
use super::task::Task;
use crate::a2a::error::excerpt;
use crate::proxy::{EvalArm, EvalResult};

/// How much of an answer a results file keeps.
const ANSWER_BYTES: usize = 4096;

pub struct Arm {
    pub client: EvalArm,
    pub ledger: Ledger,
    /// In a sweep.
    pub threshold: Option<f64>,
}

/// The grades that policies get as they go, so that they can learn.
#[derive(Serialize)]
pub struct Feedback {
    pub metric: String,
    pub share: f64,
}

impl Feedback {
    /// It is the same for every arm, and in every run.
    fn is_given_on(&self, task: &Task) -> bool {
        (xxh3_64(task.id.as_bytes()) >> 11) as f64 / ((1u64 << 53) as f64) < self.share
    }
}

/// Works on `jobs` tasks at a time. One task's arms follow each other, so that they meet the same load.
pub async fn run(
    tasks: &[Task],
    arms: &[Arm],
    grading: &Grading,
    feedback: Option<&Feedback>,
    (jobs, largest_file): (usize, ByteSize),
    progress: &ProgressBar,
) -> Result<()> {
    let lacking = |task| arms.iter().filter(move |arm| !arm.ledger.has(task));
    let pending = Vec::from_iter(
        places(tasks).into_iter().zip(tasks).filter(|(_, it)| lacking(it).next().is_some()),
    );
    let has_results = |arm: &Arm| tasks.iter().any(|task| arm.ledger.has(task));
    let is_half_done =
        |arm: &Arm| has_results(arm) && tasks.iter().any(|task| !arm.ledger.has(task));
    if feedback.is_some() && arms.iter().any(is_half_done) {
        bail!(
            "a run with --feedback cannot resume, since what its policies learnt is gone; give --restart"
        );
    }
    let total = (tasks.len() * arms.len()) as u64;
    progress.set_length(total);
    progress
        .set_position(total - pending.iter().flat_map(|(_, task)| lacking(task)).count() as u64);

    progress.set_message("loading models");
    let mut kinds = HashSet::new();
    for (_, task) in &pending {
        let priority = task.priority_header();
        if kinds.insert((&task.media_types, priority.clone())) {
            let message = task.message(largest_file)?;
            for arm in arms {
                arm.client.warm_up(&message, priority.as_ref()).await?;
            }
        }
    }

    progress.reset_eta();
    let run_task = async |(place, task): (usize, &Task)| {
        let (message, priority) = (task.message(largest_file)?, task.priority_header());
        progress.set_message(excerpt(&task.id, 40).escape_debug().to_string());
        let turns = order(place, arms.len()).map(|index| &arms[index]);
        for arm in turns.filter(|arm| !arm.ledger.has(task)) {
            let tried = arm.client.send(&message, priority.as_ref()).await;
            if let (true, Err(problem)) = (tried.is_down, &tried.answer) {
                bail!("{problem}; the same command resumes the run");
            }
            let outcome = outcome(task, arm, grading, &tried);
            if let Some(feedback) = feedback.filter(|it| it.is_given_on(task)) {
                arm.client.give_feedback(&tried, &feedback.metric, outcome.correct.into());
            }
            arm.ledger.add(outcome)?;
            progress.inc(1);
        }
        Ok(())
    };
    stream::iter(pending).map(run_task).buffer_unordered(jobs).try_collect().await
}

/// Each task's place were the file sorted by category. Where categories take turns in the file, its
/// line number would put one arm first in the whole of a category.
fn places(tasks: &[Task]) -> Vec<usize> {
    let mut sorted = Vec::from_iter(0..tasks.len());
    sorted.sort_by_key(|&number| &tasks[number].category);
    let mut places = vec![0; tasks.len()];
    sorted.into_iter().enumerate().for_each(|(place, number)| places[number] = place);
    places
}

/// A row of a Williams square. Over successive tasks, each arm goes at each place equally often,
/// and follows each other arm equally often, so an agent's own cache serves them all alike.
fn order(task: usize, arms: usize) -> impl Iterator<Item = usize> {
    let is_mirrored = arms % 2 == 1 && (task / arms) % 2 == 1;
    (0..arms).map(move |place| {
        let place = if is_mirrored { arms - 1 - place } else { place };
        let offset = if place % 2 == 1 { place.div_ceil(2) } else { arms - place / 2 };
        (task + offset) % arms
    })
}

fn outcome(
    task: &Task,
    arm: &Arm,
    grading: &Grading,
    EvalResult { answer, decision, .. }: &EvalResult,
) -> Outcome {
    let mut profile = Profile::new();
    for (modality, action) in decision.profile() {
        *profile
            .entry(modality.name().into())
            .or_default()
            .entry(action.name().into())
            .or_default() += 1;
    }
    let graded = answer.as_ref().ok().map(|answer| grading.accepts(answer, &task.answers()));
    let error = match (&answer, graded) {
        (Err(message), _) => {
            json!({ "reason": decision.error.as_ref().map(|it| &it.reason), "message": message })
        }
        (_, Some(None)) => {
            json!({ "reason": "NO_SUCH_FIELD", "message": "the answer has no JSON with that --field" })
        }
        _ => Value::Null,
    };
    Outcome {
        id: task.id.clone(),
        category: task.category.clone(),
        correct: graded == Some(Some(true)),
        latency_s: decision.latency_ms / 1000.0,
        details: Details {
            answer: json!(answer.as_ref().ok().map(|answer| excerpt(answer, ANSWER_BYTES))),
            expected: json!(task.answers()),
            error,
            grading: json!(grading),
            transcoding_s: Some(decision.transcoding_ms / 1000.0),
            bytes: Some(decision.bytes_forwarded()),
            profile: Some(profile),
            cost: decision.cost,
            policy: arm.client.policy().into(),
            threshold: arm.threshold,
            task: task.digest.as_str().into(),
            setup: arm.ledger.setup.as_str().into(),
        },
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    #[test]
    fn each_arm_takes_each_place_and_follows_each_other_equally_often() {
        for arms in 2..=7 {
            let (mut places, mut pairs) = (BTreeMap::new(), BTreeMap::new());
            for task in 0..2 * arms {
                let order = Vec::from_iter(super::order(task, arms));
                order
                    .iter()
                    .enumerate()
                    .for_each(|(at, &arm)| *places.entry((at, arm)).or_insert(0) += 1);
                order
                    .windows(2)
                    .for_each(|pair| *pairs.entry((pair[0], pair[1])).or_insert(0) += 1);
            }
            assert_eq!((places.len(), pairs.len()), (arms * arms, arms * (arms - 1)));
            assert!(places.values().chain(pairs.values()).all(|count| *count == 2));
        }
    }
}
