//! What is served under one name, and how its messages are decided.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use crate::config::{GroupConfig, GuardConfig, PolicyUse, RoutingConfig, Stage, is_protective};
use crate::experiment::Design;
use crate::policy::{Policy, PolicySet};
use crate::telemetry::{PolicySeries, RouteSeries};
use crate::transcode::Choice;
use crate::upstream::Agent;

/// All that is served under `/agents/NAME`.
pub struct Route {
    pub name: String,
    /// Never empty. Outside a group, the agent itself.
    pub members: Vec<Arc<Agent>>,
    pub group: Option<GroupConfig>,
    pub config: RoutingConfig,
    /// Outside an experiment.
    pub policies: Arc<PolicyConfig>,
    /// For a call with no message, on which no routing policy runs.
    pub policy_as_guard: Option<Arc<Guard>>,
    pub shadow: Option<BoundPolicy>,
    pub experiment: Option<RouteExperiment>,
    /// Its own. Each is here once for each of its stages.
    pub guards: Vec<Arc<Guard>>,
    /// Whether a call here may meet any guard: the top level's, its own or a member's.
    pub is_guarded: bool,
    pub protection: Protection,
    /// Counts offers, so that members that are equally busy take turns.
    pub turn: AtomicUsize,
    pub series: Arc<RouteSeries>,
}

/// What follows for a route from the policies that protect it.
#[derive(Default)]
pub struct Protection {
    /// The groups through which alone its agent is served.
    pub closed_by: Vec<String>,
    /// Whether such a policy may mask fields, so that records must not hold file names as they came.
    pub masks_fields: bool,
    /// One of which this replica cannot tell whether it has the right version.
    pub unconfirmed: Option<String>,
}

impl Protection {
    /// `names` are those of its guards' policies, and of any other that every message must pass.
    pub(super) fn of<'a>(
        names: impl Iterator<Item = &'a String>,
        policies: &PolicySet,
        closed_by: Vec<String>,
    ) -> Self {
        let mut protection = Self { closed_by, ..Self::default() };
        for (name, status) in names.filter_map(|name| policies.get_key_value(name)) {
            protection.masks_fields |= status.serving.iter().any(|it| it.imports(&["fields"]));
            if status.is_unconfirmed {
                protection.unconfirmed = Some(name.clone());
            }
        }
        protection
    }
}

/// An agent's part in an experiment.
pub struct RouteExperiment {
    /// As it is configured. A rollout or a promotion gives the arms other weights.
    pub design: Arc<Design>,
    /// One for each of the design's arms, in place of the agent's own.
    pub arms: Vec<Arc<PolicyConfig>>,
}

/// How messages are decided and transcoded.
#[derive(Clone)]
pub struct PolicyConfig {
    pub policy: BoundPolicy,
    pub fallback: Option<BoundPolicy>,
    pub transcoders: Choice,
    /// In an arm, the only members of a group that a new conversation may go to.
    pub members: Option<Vec<String>>,
}

/// A guard at one of its stages.
pub struct Guard {
    pub policy: BoundPolicy,
    pub config: GuardConfig,
    /// Whether its policy may ask for a message's fields.
    pub reads_fields: bool,
    /// Whether it may ask if a text is unfinished, and so is shown such text.
    pub reads_unfinished: bool,
}

impl Route {
    /// Whether it is a group that leaves out members which are sick.
    pub fn fails_over(&self) -> bool {
        self.group.as_ref().is_some_and(GroupConfig::fails_over)
    }
}

impl PolicyConfig {
    /// Its policy as a guard, if that masks fields.
    pub(super) fn as_guard(&self) -> Option<Arc<Guard>> {
        let mut policy = self.policy.clone();
        policy.at.stage = Stage::Forward;
        let config = GuardConfig::of(&policy.at.policy);
        (is_protective(&config.policy) && policy.version.imports(&["fields"]))
            .then(|| Guard { policy, config, reads_fields: true, reads_unfinished: false }.into())
    }
}

/// A version of a policy, at a place where it has been validated.
#[derive(Clone)]
pub struct BoundPolicy {
    pub version: Arc<Policy>,
    pub at: PolicyUse,
    pub series: Arc<PolicySeries>,
}
