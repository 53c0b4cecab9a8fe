//! Finds kinds of question by itself: a question that is unlike all earlier ones starts a topic.

use serde::{Deserialize, Serialize};

use crate::modalgate::policy::host;
use crate::summary;

/// The least cosine between a question and its topic, while there is room for another.
const ALIKE: f64 = 0.55;

/// For all kinds of message together, so that their outcomes fit in the state.
const MAX_TOPICS: usize = 64;

/// How many topics have a say in one decision.
const NEAREST: usize = 12;

/// A longer vector is folded to this length.
const DIMENSIONS: usize = 384;

#[derive(Serialize, Deserialize)]
struct Stored {
    /// The kind of message, and a number.
    name: String,
    /// That of its first question, with a character for each component.
    vector: String,
    /// When it was last used, in days since 1970.
    day: u64,
}

pub struct Topic {
    pub name: String,
    vector: Vec<f64>,
}

impl Topic {
    /// The one that all messages of a kind share if they ask nothing.
    pub fn of_kind(kind: &str) -> Self {
        Self { name: kind.into(), vector: vec![1.0] }
    }

    pub fn cosine(&self, other: &Self) -> f64 {
        self.vector.iter().zip(&other.vector).map(|(a, b)| a * b).sum()
    }

    fn unpacked(Stored { name, vector, .. }: &Stored) -> Self {
        let vector = unit(vector.bytes().map(|it| f64::from(it) - 63.0).collect());
        Self { name: name.clone(), vector }
    }
}

fn unit(vector: Vec<f64>) -> Vec<f64> {
    let length = vector.iter().map(|it| it * it).sum::<f64>().sqrt().max(1e-12);
    vector.iter().map(|it| it / length).collect()
}

/// Two wordings of one question may have little in common, but they resemble the same others. So each
/// vector becomes its likeness to all of them, which draws such families together.
fn gather_families(topics: &mut [Topic]) {
    for at in 0..topics[0].vector.len() {
        let mean = topics.iter().map(|it| it.vector[at]).sum::<f64>() / topics.len() as f64;
        topics.iter_mut().for_each(|it| it.vector[at] -= mean);
    }
    for _ in 0..2 {
        let likeness = |one: &Topic| unit(topics.iter().map(|other| one.cosine(other)).collect());
        let vectors = Vec::from_iter(topics.iter().map(likeness));
        topics.iter_mut().zip(vectors).for_each(|(topic, vector)| topic.vector = vector);
    }
}

/// The question's topic, and then the nearest others. None if it has no vector, or there is no room for any.
pub fn near(kind: &str, question: &str) -> Option<Vec<Topic>> {
    let day = wasip2::clocks::wall_clock::now().seconds / 86_400;
    let name = format!("{kind}/{:06x}", wasip2::random::random::get_random_u64() >> 40);
    let new = Stored { name, vector: packed(&host::embed(question).ok()?), day };
    let stored = host::state_get("topics").and_then(|json| serde_json::from_str(&json).ok());
    let (mut stored, asked): (Vec<Stored>, _) = (stored.unwrap_or_default(), Topic::unpacked(&new));

    let own = stored.iter().filter(|it| it.name.rsplit_once('/').is_some_and(|it| it.0 == kind));
    // Those of an earlier embedder may have another length.
    let own = own.filter(|it| it.vector.len() == new.vector.len());
    let mut topics = Vec::from_iter(own.map(Topic::unpacked));
    let is_unlike = topics.iter().all(|it| it.cosine(&asked) < ALIKE);
    topics.insert(0, asked);
    if topics.len() > 2 {
        gather_families(&mut topics);
    }
    let asked = topics.remove(0);
    topics.sort_by_cached_key(|it| (it.cosine(&asked) * -1e12) as i64);
    let stalest =
        (0..stored.len()).min_by_key(|at| stored[*at].day).filter(|at| stored[*at].day + 1 < day);
    let has_room = stored.len() < MAX_TOPICS || stalest.is_some();
    if has_room && is_unlike {
        if let Some(stalest) = stalest.filter(|_| stored.len() >= MAX_TOPICS) {
            let name = stored.remove(stalest).name;
            let _ = [summary::key(&name), name].map(|key| host::state_set(&key, None, 0));
        }
        topics.insert(0, asked);
        stored.push(Stored { day: 0, ..new });
    }
    let used =
        stored.iter_mut().find(|it| topics.first().is_some_and(|own| own.name == it.name))?;
    if std::mem::replace(&mut used.day, day) != day {
        let json = serde_json::to_string(&stored).expect("it is numbers and text");
        host::state_set("topics", Some(&json), u32::MAX).ok()?;
    }
    topics.truncate(NEAREST);
    Some(topics)
}

/// From `#` to `[`, of which JSON escapes none.
fn packed(vector: &[f32]) -> String {
    let fold = |at: usize| vector[at..].iter().step_by(DIMENSIONS).sum::<f32>();
    let folded = Vec::from_iter((0..vector.len().min(DIMENSIONS)).map(fold));
    let largest = folded.iter().fold(f32::MIN_POSITIVE, |largest, it| largest.max(it.abs()));
    folded.iter().map(|it| (63.0 + 28.0 * it / largest).round() as u8 as char).collect()
}
