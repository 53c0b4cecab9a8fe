//! Whether an arm completes fewer tasks than another. An agent that gives up is quick, and has no errors.

use super::design::Design;
use super::stats::Moments;
use super::totals::{ArmTotals, Totals};

/// An arm may complete this much smaller a share of its tasks, and still win.
const TOLERANCE: f64 = 0.01;

/// The states in which an agent has given a task up without calling that a failure.
const GIVEN_UP: [&str; 3] = ["rejected", "canceled", "auth_required"];

impl ArmTotals {
    fn tasks_in(&self, state: &str) -> i64 {
        self.states.get(state).copied().unwrap_or_default()
    }

    /// How many tasks it has been given, and how many of those it has not completed. An error that
    /// made no task counts as one, and an answer that needed none as completed.
    fn incomplete(&self) -> (f64, f64) {
        let tasks: i64 = self.states.values().sum();
        let errors = (self.errors - self.tasks_in("failed")).max(0);
        let given = if tasks == 0 { self.requests } else { self.all.units.max(tasks + errors) };
        (given.max(1) as f64, (tasks + errors - self.tasks_in("completed")) as f64)
    }

    fn completed_share(&self) -> f64 {
        let (given, incomplete) = self.incomplete();
        1.0 - incomplete / given
    }

    /// One unit's tasks are not independent, so no more of them count than there are units.
    fn given_up(&self) -> Moments {
        let count: i64 = GIVEN_UP.iter().map(|state| self.tasks_in(state)).sum();
        let (n, mean) = (self.all.units.max(0) as u64, count as f64 / self.incomplete().0);
        Moments { n, mean, squares: n as f64 * mean * (1.0 - mean) }
    }
}

impl Totals {
    /// Why the arm at `index` cannot beat the `other`, if it completes fewer of its tasks.
    ///
    /// The shares are taken as they are. Waiting until the difference is conclusive would let a clear
    /// gain in latency win first.
    pub(super) fn shortfall(&self, design: &Design, index: usize, other: usize) -> Option<String> {
        let [own, others] = [index, other].map(|arm| self.arms[arm].completed_share());
        (others - own > TOLERANCE).then(|| {
            let (own, others, name) = (own * 100.0, others * 100.0, &design.arms[other].name);
            format!("it completes {own:.1}% of its tasks, and {name} {others:.1}%")
        })
    }

    /// Why the arm must stop, if it conclusively gives up more tasks than the control.
    pub(super) fn gives_up(&self, design: &Design, index: usize) -> Option<String> {
        let [control, own] = [0, index].map(|arm| self.arms[arm].given_up());
        design.plain_interval(control, own, 1).filter(|it| it.low > 0.0).map(|_| {
            format!(
                "{:.1}% of its tasks are rejected, canceled or ask for credentials, against the control's {:.1}%",
                own.mean * 100.0,
                control.mean * 100.0
            )
        })
    }
}
