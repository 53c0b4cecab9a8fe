//! One phase of an experiment, and how it assigns units to arms.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Kept in the store as JSON, so that a phase can be reported after its configuration is gone.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Design {
    pub name: String,
    /// A hash of everything that decides what a unit experiences.
    pub phase: String,
    pub agents: Vec<String>,
    /// The first is the control.
    pub arms: Vec<Arm>,
    pub metric: String,
    pub lower_is_better: bool,
    pub alpha: f64,
    pub planned_units: u64,
    pub guardrail: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Arm {
    pub name: String,
    pub weight: f64,
    /// `NAME@DIGEST`; several, if the arm inherits different ones from its agents.
    pub policy: String,
}

/// Why an experiment, or some of its arms, are stopped.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Stops {
    pub whole: Option<String>,
    pub arms: BTreeMap<String, String>,
}

/// How a request counts in its experiment.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Enrolment {
    /// Every arm was open.
    Full,
    /// Its own arm was open and another was stopped, so it says nothing of the sample ratio.
    Partial,
    /// A stop sent it to the control. It is not measured, or the control would gain units that
    /// chance did not give it.
    Diverted,
}

impl Enrolment {
    pub fn name(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Partial => "partial",
            Self::Diverted => "diverted",
        }
    }

    pub fn named(name: &str) -> Self {
        [Self::Full, Self::Partial]
            .into_iter()
            .find(|it| it.name() == name)
            .unwrap_or(Self::Diverted)
    }
}

impl Design {
    /// The index of the unit's arm, by weighted rendezvous hashing.
    ///
    /// Each arm draws a waiting time for the unit, and the shortest wins. A larger weight shortens
    /// only that arm's time, so raising it moves units into that arm and nowhere else. Changing
    /// this function would move live conversations between arms.
    pub fn draw(&self, unit: &str) -> usize {
        let wait = |arm: &Arm| {
            let digest = Sha256::digest([&self.name, "/", &arm.name, "/", unit].concat());
            let bits = u64::from_be_bytes(std::array::from_fn(|at| digest[at])) >> 12;
            -((bits as f64 + 0.5) / (1u64 << 52) as f64).ln() / arm.weight
        };
        let waits = self.arms.iter().enumerate().filter(|(_, arm)| arm.weight > 0.0);
        let waits = waits.map(|(index, arm)| (index, wait(arm)));
        waits.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(index, _)| index)
    }

    /// The arm that serves the unit while these stops are in force.
    pub fn assign(&self, unit: &str, stops: &Stops) -> (usize, Enrolment) {
        let drawn = self.draw(unit);
        let is_stopped = |arm: &Arm| stops.arms.contains_key(&arm.name);
        let stopped = self.challengers().filter(|(_, arm)| is_stopped(arm)).count();
        let none_left = stopped > 0 && stopped == self.challengers().count();
        match stopped {
            _ if stops.whole.is_some()
                || none_left
                || (drawn > 0 && is_stopped(&self.arms[drawn])) =>
            {
                (0, Enrolment::Diverted)
            }
            0 => (drawn, Enrolment::Full),
            _ => (drawn, Enrolment::Partial),
        }
    }

    /// The arms that are compared with the control, with their indices.
    pub fn challengers(&self) -> impl Iterator<Item = (usize, &Arm)> {
        self.arms.iter().enumerate().skip(1).filter(|(_, arm)| arm.weight > 0.0)
    }

    /// The error rate of each comparison, so that all of them together stay within `alpha`.
    pub(super) fn alpha_each(&self) -> f64 {
        self.alpha / self.challengers().count().max(1) as f64
    }
}
