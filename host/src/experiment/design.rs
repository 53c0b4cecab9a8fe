//! One phase of an experiment, and how it assigns units to arms.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::metric;
use super::segment;
use super::stats::{Interval, Moments};

/// Kept in the store as JSON, so that a phase can be reported after its configuration is gone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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
    /// By arm, a hash of its name and of all that its units experience.
    #[serde(default)]
    pub versions: BTreeMap<String, String>,
    #[serde(default)]
    pub segments: Vec<segment::Key>,
    #[serde(default)]
    pub hold: Vec<Hold>,
    pub rollout: Option<Rollout>,
}

/// A metric that may not get worse by more than a margin.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub metric: String,
    pub margin: f64,
    pub lower_is_better: bool,
}

/// A metric that arms are judged by.
#[derive(Clone, Copy)]
pub struct Goal<'a> {
    pub metric: &'a str,
    pub lower_is_better: bool,
}

impl Hold {
    pub fn goal(&self) -> Goal<'_> {
        Goal { metric: &self.metric, lower_is_better: self.lower_is_better }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rollout {
    /// Rising percentages. There is at least one.
    pub steps: Vec<f64>,
    /// What each step must have had.
    pub units: u64,
    pub time: Duration,
    pub promote: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Arm {
    pub name: String,
    pub weight: f64,
    /// `NAME@DIGEST`; several, if the arm inherits different ones from its agents.
    pub policy: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub members: Option<Vec<String>>,
}

/// Why an experiment, or some of its arms, are stopped.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Stops {
    pub whole: Option<String>,
    pub arms: BTreeMap<String, String>,
    /// Whether they are those of a phase that has ended, whose arms may since have been resumed.
    pub has_ended: bool,
}

/// The name of a phase, or of an arm's version. A release that changed it would split running experiments.
pub fn fingerprint(facts: serde_json::Value) -> String {
    hex::encode(&Sha256::digest(facts.to_string())[..6])
}

/// How a request counts in its experiment.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Enrolment {
    /// Every arm was open.
    Full,
    /// Its own arm was open and another was stopped, so it says nothing of the sample ratio.
    Partial,
    /// A stop sent it to the control. It is not measured, or the control would gain units that
    /// chance did not give it.
    Diverted,
    /// Its conversation is with a member of a group that this phase did not choose, so it is not measured.
    CarriedOver,
}

impl Enrolment {
    pub fn name(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Partial => "partial",
            Self::Diverted => "diverted",
            Self::CarriedOver => "carried-over",
        }
    }

    pub fn is_measured(self) -> bool {
        matches!(self, Self::Full | Self::Partial)
    }

    pub fn named(name: &str) -> Self {
        [Self::Full, Self::Partial, Self::CarriedOver]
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
            let digest = [&self.name, "/", &arm.name, "/", unit]
                .iter()
                .fold(Sha256::new(), Sha256::chain_update)
                .finalize();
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

    pub fn compares(&self) -> bool {
        self.arms[0].weight > 0.0 && self.challengers().next().is_some()
    }

    /// The index of the arm in which a request is measured, if it is.
    pub fn measured_arm(&self, enrolment: Enrolment, arm: &str) -> Option<usize> {
        self.arms.iter().position(|it| it.name == arm).filter(|_| enrolment.is_measured())
    }

    /// The one that decides the verdict.
    pub fn goal(&self) -> Goal<'_> {
        Goal { metric: &self.metric, lower_is_better: self.lower_is_better }
    }

    /// That, and those to hold.
    pub fn goals(&self) -> impl Iterator<Item = Goal<'_>> {
        [self.goal()].into_iter().chain(self.hold.iter().map(Hold::goal))
    }

    /// `alpha` is shared among the arms, and among this many sets of such intervals.
    pub(super) fn plain_interval(
        &self,
        control: Moments,
        arm: Moments,
        shares: usize,
    ) -> Option<Interval> {
        let alpha = self.alpha / (self.challengers().count() * shares).max(1) as f64;
        Interval::between(control, arm, self.planned_units, alpha)
    }

    /// With no failure yet, the interval of a metric to hold would have no width, so it has at least
    /// that of the rule of three. A currency has no natural unit, so there a message's cost stands for 1.
    pub(super) fn interval(
        &self,
        metric: &str,
        control: Moments,
        arm: Moments,
        shares: usize,
    ) -> Option<Interval> {
        let Interval { difference, low, high } = self.plain_interval(control, arm, shares)?;
        let is_held = self.hold.iter().any(|hold| hold.metric == metric);
        let unit = if metric == metric::COST { control.mean.max(arm.mean) } else { 1.0 };
        let least = if is_held { 3.0 * unit / control.n.min(arm.n) as f64 } else { 0.0 };
        Some(Interval {
            difference,
            low: low.min(difference - least),
            high: high.max(difference + least),
        })
    }
}
