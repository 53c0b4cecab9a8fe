//! The keys that an agent's table and a group's share: who may call, and how messages are routed.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::guard::{GuardConfig, Stage};
use super::judge::JudgeConfig;
use super::names::unpinned;
use super::policies::Policies;
use crate::a2a::media::Modality;

pub(super) const DEFAULT_POLICY: &str = "capability-only";

#[derive(Debug, Clone)]
pub struct RoutingConfig {
    /// None lets in every caller.
    pub allow: Option<Vec<String>>,
    pub policy: String,
    pub settings: toml::Table,
    pub policy_timeout: Option<Duration>,
    pub fallback: Option<String>,
    pub shadow: Option<String>,
    pub shadow_settings: toml::Table,
    pub transcoders: BTreeMap<Modality, String>,
    /// Whether records keep messages' content, for replay.
    pub capture: bool,
    pub guards: Vec<GuardConfig>,
    pub judge: Option<JudgeConfig>,
    pub site: Arc<Site>,
}

/// What `validate` may know of a place. Outside a configuration, nothing is known.
#[derive(Debug, Default)]
pub struct Site {
    /// Those that may be offered there.
    pub agents: Option<Vec<String>>,
    /// Whether there is an `[auth]` table.
    pub authenticates: Option<bool>,
    pub has_prices: Option<bool>,
}

/// Declares a table with these keys beside its own. Serde's `flatten` would lose the line numbers
/// of errors, and let unknown keys through.
macro_rules! routed_table {
    ($name:ident { $($own:tt)* }) => {
        /// Where messages go, who may send them, and the policies that route and check them.
        #[derive(Debug, Clone, PartialEq, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($own)*
            /// The callers that may call this agent or group. Requires `[auth]`. Default: every caller.
            pub allow: Option<Vec<String>>,
            /// The routing policy, as `NAME` or, to pin a version, `NAME@DIGEST`. Default: "capability-only".
            policy: Option<String>,
            /// A table passed to the routing policy as a JSON object.
            #[serde(default)]
            #[schemars(with = "crate::config::schema::Settings")]
            settings: toml::Table,
            /// The time limit for the policy, arms, fallbacks, guards and shadow here. Default: `policies.timeout`.
            #[serde(default, with = "humantime_serde")]
            #[schemars(with = "Option<crate::config::schema::Duration>")]
            policy_timeout: Option<std::time::Duration>,
            /// The policy that decides when the routing policy fails.
            fallback: Option<String>,
            /// A second policy whose decisions are only recorded for comparison.
            shadow: Option<String>,
            /// The shadow's settings. Requires `shadow`, which does not inherit `settings`.
            #[serde(default)]
            #[schemars(with = "crate::config::schema::Settings")]
            shadow_settings: toml::Table,
            /// The name of the transcoder to use for `audio`, `image`, `video`, `file` or `data` parts.
            #[serde(default)]
            #[schemars(with = "crate::config::schema::TranscoderByModality")]
            transcoders: std::collections::BTreeMap<crate::a2a::media::Modality, String>,
            /// Whether to store the content of messages for replay.
            #[serde(default)]
            capture: bool,
            /// Policies that check every message that reaches this agent or group, and its replies.
            #[serde(default)]
            guards: Vec<super::guard::GuardConfig>,
            /// An agent that rates a share of the answers here, after their callers have them.
            judge: Option<super::judge::JudgeConfig>,
        }

        impl $name {
            pub(super) fn routing(&self, site: std::sync::Arc<super::routing::Site>) -> super::routing::RoutingConfig {
                let table = self.clone();
                super::routing::RoutingConfig {
                    allow: table.allow,
                    policy: table.policy.unwrap_or(super::routing::DEFAULT_POLICY.into()),
                    settings: table.settings,
                    policy_timeout: table.policy_timeout,
                    fallback: table.fallback,
                    shadow: table.shadow,
                    shadow_settings: table.shadow_settings,
                    transcoders: table.transcoders,
                    capture: table.capture,
                    guards: table.guards,
                    judge: table.judge,
                    site,
                }
            }
        }
    };
}
pub(super) use routed_table;

pub struct Uses {
    pub policy: PolicyUse,
    pub fallback: Option<PolicyUse>,
    pub shadow: Option<PolicyUse>,
}

/// One place where a policy runs, and what it is given there.
#[derive(Debug, Clone)]
pub struct PolicyUse {
    /// The key that names the policy, such as `agents.desk.fallback`.
    pub place: String,
    pub policy: String,
    pub stage: Stage,
    /// Whose state it has, such as `agents.desk/guards/rate-limit`.
    pub scope: Arc<str>,
    /// A JSON object.
    pub settings: Arc<str>,
    pub timeout: Duration,
    /// Whether a guard's entry has set it, so that it holds for a message of any size.
    pub is_timeout_fixed: bool,
    pub memory: u64,
    pub site: Arc<Site>,
}

/// A guard reads all of a message and has no fallback. For each step of this many bytes, it gets
/// this much more time and memory.
const STEP_BYTES: usize = 100_000;
const STEP_TIME: Duration = Duration::from_millis(100);
const STEP_MEMORY: u64 = 1 << 20;

impl PolicyUse {
    /// With its limits for a message of so many bytes.
    pub fn for_size(&self, bytes: impl FnOnce() -> usize) -> Cow<'_, Self> {
        let steps = if self.stage.is_route() { 0 } else { (bytes() / STEP_BYTES) as u32 };
        if steps == 0 {
            return Cow::Borrowed(self);
        }
        let more_time = if self.is_timeout_fixed { Duration::ZERO } else { STEP_TIME * steps };
        Cow::Owned(Self {
            timeout: self.timeout.saturating_add(more_time),
            memory: self.memory.saturating_add(STEP_MEMORY * u64::from(steps)),
            ..self.clone()
        })
    }

    /// The same place with another policy, which has its own state there and none of these settings.
    pub fn given_to(self, policy: &str) -> Self {
        if unpinned(policy).0 == unpinned(&self.policy).0 {
            return Self { policy: policy.into(), ..self };
        }
        let table = self.scope.rsplit_once('/').map_or("", |(table, _)| table);
        Self {
            policy: policy.into(),
            scope: scope(&[table], policy),
            settings: "{}".into(),
            ..self
        }
    }
}

impl RoutingConfig {
    /// `table` is where these keys are written, such as `agents.desk`.
    pub fn policies(&self, table: &str, limits: &Policies) -> Uses {
        let at = |key: &str, policy: &str, settings: &toml::Table| PolicyUse {
            place: format!("{table}.{key}"),
            policy: policy.to_owned(),
            stage: Stage::Route,
            scope: scope(&[table, if key == "shadow" { key } else { "" }], policy),
            settings: to_json(&settings.clone().into()).to_string().into(),
            timeout: self.policy_timeout.unwrap_or(limits.timeout),
            is_timeout_fixed: false,
            memory: limits.memory.0,
            site: self.site.clone(),
        };
        Uses {
            policy: at("policy", &self.policy, &self.settings),
            fallback: self.fallback.as_ref().map(|it| at("fallback", it, &toml::Table::new())),
            shadow: self.shadow.as_ref().map(|it| at("shadow", it, &self.shadow_settings)),
        }
    }

    pub fn guard_uses(&self, table: &str, limits: &Policies) -> Vec<(GuardConfig, PolicyUse)> {
        guard_uses(table, &self.guards, self.policy_timeout, limits, &self.site)
    }

    /// Whether it has a rule that calls to a group's members must not go round.
    pub fn protects(&self) -> bool {
        self.allow.is_some()
            || self.guards.iter().any(|it| it.enforce)
            || is_protective(&self.policy)
    }

    /// Whether the table names a policy other than the default one.
    pub fn names_policy(&self) -> bool {
        self.policy != DEFAULT_POLICY
    }
}

/// Whether it is a bundled policy whose whole use is that every message passes it.
pub fn is_protective(policy: &str) -> bool {
    matches!(unpinned(policy).0, "redact" | "rate-limit")
}

/// Each guard at each of its stages. `table` is empty for the top level.
pub(super) fn guard_uses(
    table: &str,
    guards: &[GuardConfig],
    timeout: Option<Duration>,
    limits: &Policies,
    site: &Arc<Site>,
) -> Vec<(GuardConfig, PolicyUse)> {
    let at = |index: usize, guard: &GuardConfig, stage: Stage| PolicyUse {
        place: format!("{table}.guards[{index}]").trim_start_matches('.').into(),
        scope: scope(
            &[
                table,
                "guards",
                guard.name.as_deref().unwrap_or_default(),
                if guard.enforce { "" } else { "monitored" },
            ],
            &guard.policy,
        ),
        policy: guard.policy.clone(),
        stage,
        settings: to_json(&guard.settings.clone().into()).to_string().into(),
        timeout: guard.timeout.or(timeout).unwrap_or(limits.timeout),
        is_timeout_fixed: guard.timeout.is_some(),
        memory: limits.memory.0,
        site: site.clone(),
    };
    let uses = guards.iter().enumerate().flat_map(|(index, guard)| {
        guard.on.iter().map(move |stage| (guard.clone(), at(index, guard, *stage)))
    });
    uses.collect()
}

/// No name holds a slash, so two places never share one. Every version of a policy has the same.
pub(super) fn scope(place: &[&str], policy: &str) -> Arc<str> {
    let names = place.iter().copied().filter(|name| !name.is_empty());
    Vec::from_iter(names.chain([unpinned(policy).0])).join("/").into()
}

/// JSON has no dates, so they become strings.
pub fn to_json(value: &toml::Value) -> Value {
    match value {
        toml::Value::Datetime(date) => date.to_string().into(),
        toml::Value::Array(items) => items.iter().map(to_json).collect(),
        toml::Value::Table(table) => table.iter().map(|(key, it)| (key, to_json(it))).collect(),
        scalar => serde_json::json!(scalar),
    }
}
