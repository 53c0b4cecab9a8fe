//! Finds decisions in the log, newest first.

use std::collections::BTreeMap;

use super::block::{self, Record};
use super::event::{ANY, DecisionRecord, Event, GuardResult, NONE};
use super::index::{Field, Key};
use super::tables::{self, Scan};
use crate::store::error::Result;
use crate::store::handle::Store;
use crate::store::values::{RequestUuid, key};

/// All that is given must hold.
pub struct Search {
    /// A request's, a message's, a task's or a context's id, or a unit.
    pub id: Option<String>,
    pub agent: Option<String>,
    pub caller: Option<String>,
    /// `NAME`, or that with `@` and the start of a digest.
    pub policy: Option<String>,
    pub experiment: Option<String>,
    pub arm: Option<String>,
    pub error: Option<ErrorFilter>,
    /// These four have no index, so they are looked for among what the others leave.
    pub member: Option<String>,
    pub guard: Option<String>,
    pub phase: Option<String>,
    pub fell_back: Option<bool>,
    /// That request, and older ones.
    pub from: Option<String>,
    /// In milliseconds since 1970, both included.
    pub since: Option<i64>,
    pub until: Option<i64>,
    pub most: u32,
}

pub enum ErrorFilter {
    Any,
    None,
    /// In upper case.
    Reason(String),
}

/// Which events are wanted.
pub(super) struct Query<'a> {
    /// Those that each of them has.
    pub keys: Vec<Key>,
    /// Text that each of them holds, if any is known.
    pub needle: &'a str,
    /// In milliseconds since 1970, both included.
    pub times: (i64, i64),
    pub most: usize,
}

impl Store {
    pub async fn decisions(&self, search: &Search) -> Result<Vec<DecisionRecord>> {
        let id = search.id.as_deref().map(key);
        let until = search.until.into_iter().chain(search.from.as_deref().map(latest_time)).min();
        let error = search.error.as_ref().map(|error| match error {
            ErrorFilter::Any => ANY,
            ErrorFilter::None => NONE,
            ErrorFilter::Reason(reason) => reason,
        });
        let policy = search.policy.as_deref().map(|policy| match policy.split_once('@') {
            Some((name, digest)) if digest.len() < 12 => name,
            _ => policy,
        });
        let filters = [
            (Field::Id, id.as_deref()),
            (Field::Caller, search.caller.as_deref()),
            (Field::Error, error),
            (Field::Policy, policy),
            (Field::Arm, search.arm.as_deref()),
            (Field::Agent, search.agent.as_deref()),
            (Field::Experiment, search.experiment.as_deref()),
        ];
        let filters =
            Vec::from_iter(filters.into_iter().filter_map(|(it, value)| Some((it, value?))));
        // A request's id is stored as bytes.
        let needle = filters.iter().find_map(|(field, value)| match field {
            Field::Id if value.parse::<RequestUuid>().is_ok() => None,
            Field::Error if *value == ANY => None,
            _ => Some(*value),
        });
        let unindexed = [&search.phase, &search.member, &search.guard];
        let needle = unindexed.into_iter().find_map(Option::as_deref).or(needle);
        let query = Query {
            keys: filters.iter().map(|(field, value)| Key::of(*field, value)).collect(),
            needle: needle.unwrap_or_default(),
            times: (search.since.unwrap_or(0), until.unwrap_or(i64::MAX)),
            most: search.most as usize,
        };
        let events = self.events(&query, |it| search.matches(id.as_deref(), &it.decision)).await?;
        Ok(events.into_iter().map(|event| event.decision).collect())
    }

    /// The newest of those that `matches` takes, newest first.
    pub(super) async fn events(
        &self,
        query: &Query<'_>,
        matches: impl Fn(&Event) -> bool,
    ) -> Result<Vec<Event>> {
        self.decisions.flush().await;
        self.database.upgrade_decisions().await?;
        let mut connection = self.database.reports().await?.acquire().await?;
        let (mut found, (since, until)) = (BTreeMap::new(), query.times);
        let add = |found: &mut BTreeMap<RequestUuid, Event>, events: Vec<Event>| {
            for event in events {
                if (since..=until).contains(&event.at_ms()) && matches(&event) {
                    found.insert(event.decision.request_id, event);
                }
                if found.len() > query.most {
                    found.pop_first();
                }
            }
        };
        add(&mut found, tables::read_open(&mut connection, None).await?);
        let mut scan = Scan::new(&mut connection, Event::LOG, &query.keys, query.times).await?;
        while (found.len() < query.most
            || found.keys().next().is_some_and(|oldest| oldest.at_ms() <= scan.remaining))
            && let Some(blocks) = scan.next(&mut connection).await?
        {
            for block in blocks {
                add(&mut found, block::decode_with(&block, query.needle.as_bytes())?);
            }
        }
        Ok(found.into_values().rev().collect())
    }
}

impl Search {
    /// `id` is its own, as the store keeps it.
    fn matches(&self, id: Option<&str>, decision: &DecisionRecord) -> bool {
        let is = |wanted: &Option<String>, value: Option<&str>| {
            wanted.is_none() || wanted.as_deref() == value
        };
        let request = decision.request_id.text();
        let is_policy = |wanted: &str, label: &str| {
            label.strip_prefix(wanted).is_some_and(|it| wanted.contains('@') || it.starts_with('@'))
        };
        let was_tried = |wanted: &String| {
            decision.member.as_ref().unwrap_or(&decision.agent) == wanted
                || decision.attempts.iter().any(|it| it.agent == wanted)
        };
        let has_acted = |wanted: &String| {
            let mut guards =
                decision.attempts.iter().flat_map(|it| &it.guards).chain(&decision.guards);
            guards.any(|it| it.result != GuardResult::Pass && is_policy(wanted, &it.policy))
        };
        id.is_none_or(|id| request == id.as_bytes() || decision.ids().any(|it| it == id))
            && is(&self.agent, Some(&decision.agent))
            && is(&self.caller, decision.caller.as_deref())
            && is(&self.experiment, decision.experiment.as_deref())
            && is(&self.arm, decision.arm.as_deref())
            && is(&self.phase, decision.phase.as_deref())
            && self
                .policy
                .as_ref()
                .is_none_or(|it| is_policy(it, decision.policy.as_deref().unwrap_or_default()))
            && self.member.as_ref().is_none_or(was_tried)
            && self.guard.as_ref().is_none_or(has_acted)
            && self.fell_back.is_none_or(|it| it == decision.fell_back.is_some())
            && self.from.as_ref().is_none_or(|from| request[..] <= *from.as_bytes())
            && match (&self.error, &decision.error) {
                (Some(ErrorFilter::Reason(reason)), Some(error)) => error.reason == *reason,
                (None, _) | (Some(ErrorFilter::Any), Some(_)) | (Some(ErrorFilter::None), None) => {
                    true
                }
                _ => false,
            }
    }
}

/// No request whose id sorts up to this text is later, in milliseconds since 1970.
pub(super) fn latest_time(request: &str) -> i64 {
    request.parse().map_or(i64::MAX, RequestUuid::at_ms)
}
