//! Counts a batch of changes into the totals, in memory.

use std::collections::{BTreeMap, HashMap, btree_map};

use compact_str::CompactString;
use sqlx::{AnyConnection, Row};

use super::entry::Binding;
use super::latencies;
use super::ledger::{Kind, Ledger, Name, Prefix};
use super::phases;
use crate::a2a::task_state::TaskState;
use crate::experiment::{Counted, Design, Totals, Unit};
use crate::store::error::Result;
use crate::store::log::index;
use crate::store::rows;

/// What has happened to a request.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    /// It has been written, for the first time or again.
    Written,
    /// A later call has shown its task in this state, at so much more cost.
    Task(TaskState, f64),
    Rated,
    /// It comes from an earlier format's rows, which may or may not have been counted.
    Upgraded,
}

/// A piece of feedback as it was last counted: its unit, and its value's bits.
type CountedFeedback = Option<(String, u64)>;

struct Feedback {
    name: Name,
    metric: String,
    value: f64,
    at: i64,
}

/// One change, with the names of the rows that it may touch.
struct Item<'a> {
    binding: &'a Binding,
    change: Change,
    request: Name,
    unit: Name,
    task: Option<Name>,
    feedback: Vec<Feedback>,
}

/// One phase's share of a batch.
struct Phase<'a> {
    prefix: Prefix,
    design: Design,
    /// The time of its experiment's latest resume.
    resumed: i64,
    items: Vec<Item<'a>>,
}

#[derive(Default)]
pub struct Counts {
    pub ledger: Ledger,
    /// By experiment.
    pub latencies: BTreeMap<String, Vec<index::Entry>>,
    pub totals: HashMap<Prefix, Totals>,
}

impl Counts {
    /// `known` are the totals as the store has them, of any phases. `changes` are in the order in which they were made.
    pub async fn of(
        connection: &mut AnyConnection,
        changes: &[(&Binding, Change)],
        known: HashMap<Prefix, Totals>,
    ) -> Result<Self> {
        let mut counts = Self { totals: known, ..Self::default() };
        let mut phases = read_phases(connection, changes).await?;
        read_feedback(connection, &mut phases).await?;
        counts.load(connection, &phases).await?;
        counts.totals.retain(|prefix, _| phases.iter().any(|it| it.prefix == *prefix));
        for phase in &phases {
            let name = phase.prefix.name(Kind::Totals, &[]);
            let mut totals = match counts.totals.remove(&phase.prefix) {
                Some(known) => known,
                None => counts.ledger.get(&name)?.unwrap_or_else(|| Totals::new(&phase.design)),
            };
            totals.note_resume(phase.resumed);
            for item in &phase.items {
                let mut unit = counts.ledger.get(&item.unit)?;
                if item.change != Change::Rated {
                    counts.count_request(phase, item, &mut totals, &mut unit)?;
                }
                counts.count_feedback(phase, item, &mut totals, &mut unit)?;
                if let Some(unit) = &unit {
                    counts.ledger.set(item.unit.clone(), unit);
                }
            }
            counts.ledger.set(name, &totals);
            counts.totals.insert(phase.prefix, totals);
        }
        Ok(counts)
    }

    async fn load(&mut self, connection: &mut AnyConnection, phases: &[Phase<'_>]) -> Result<()> {
        let mut names = Vec::new();
        for Phase { prefix, items, .. } in phases {
            names.extend(
                (!self.totals.contains_key(prefix)).then(|| prefix.name(Kind::Totals, &[])),
            );
            for item in items {
                // Nothing before a request's only entry can have named it, or a unit that is named after it.
                names.extend((!item.is_new()).then(|| item.request.clone()));
                names.extend(
                    (!item.is_new() || item.binding.unit.is_some()).then(|| item.unit.clone()),
                );
                names.extend(
                    item.task.iter().chain(item.feedback.iter().map(|it| &it.name)).cloned(),
                );
            }
        }
        self.ledger.load(connection, names).await?;
        // Repeated feedback may move to a later request, of another unit.
        let mut earlier_units = Vec::new();
        for Phase { prefix, items, .. } in phases {
            for feedback in items.iter().flat_map(|it| &it.feedback) {
                let counted = self.ledger.get::<CountedFeedback>(&feedback.name)?.flatten();
                earlier_units
                    .extend(counted.map(|(unit, _)| prefix.name(Kind::Unit, &[unit.as_bytes()])));
            }
        }
        self.ledger.load(connection, earlier_units).await
    }

    fn count_request(
        &mut self,
        Phase { prefix, design, .. }: &Phase<'_>,
        item: &Item<'_>,
        totals: &mut Totals,
        unit: &mut Option<Unit>,
    ) -> Result<()> {
        let Item { binding, change, .. } = item;
        let mut before: Option<Counted> = self.ledger.get(&item.request)?;
        let updated;
        let request = match change {
            Change::Task(state, cost) => {
                // A request with one entry has no row until something changes it.
                let counted = before.get_or_insert_with(|| totals.as_counted(&binding.request));
                updated = binding.request.with_state(
                    state.name(),
                    *state == TaskState::Failed,
                    *cost,
                    counted,
                );
                &updated
            }
            _ => &binding.request,
        };
        let counted = totals.count_request(design, request, before.as_ref(), unit);
        if !item.is_new() {
            self.ledger.set(item.request.clone(), &counted);
        }

        let Some(arm) = design.measured_arm(request.enrolment, &request.arm) else { return Ok(()) };
        // An earlier format had its latencies elsewhere.
        let old = before.and_then(|it| it.latency_us()).filter(|_| *change != Change::Upgraded);
        if old != counted.latency_us() {
            let values = old
                .map(|it| (it, true))
                .into_iter()
                .chain(counted.latency_us().map(|it| (it, false)));
            let entries =
                values.map(|(it, is_removal)| latencies::entry(*prefix, arm, it, is_removal));
            match self.latencies.get_mut(&design.name) {
                Some(known) => known.extend(entries),
                None => _ = self.latencies.insert(design.name.clone(), entries.collect()),
            }
        }
        let state = request.outcome.as_ref().and_then(|it| it.state.as_ref());
        if let Some((name, state)) = item.task.as_ref().zip(state) {
            let mut task = self.ledger.get(name)?;
            totals.count_task(arm, request.at, state, &mut task);
            self.ledger.set(name.clone(), &task);
        }
        Ok(())
    }

    fn count_feedback(
        &mut self,
        Phase { prefix, design, .. }: &Phase<'_>,
        item: &Item<'_>,
        totals: &mut Totals,
        unit: &mut Option<Unit>,
    ) -> Result<()> {
        let request = &item.binding.request;
        let is_measured = design.measured_arm(request.enrolment, &request.arm).is_some();
        for Feedback { name, metric, value, at } in &item.feedback {
            let before = self.ledger.get::<CountedFeedback>(name)?.flatten();
            let now = is_measured.then(|| (item.binding.unit(), value.to_bits()));
            let metric = (before != now).then(|| totals.admit_metric(design, metric, *at));
            let Some(metric) = metric.flatten() else { continue };
            let values = before.iter().map(|it| (it, -1)).chain(now.iter().map(|it| (it, 1)));
            for ((key, bits), sign) in values {
                let (name, value) =
                    (prefix.name(Kind::Unit, &[key.as_bytes()]), f64::from_bits(*bits));
                if name != item.unit {
                    if let Some(mut other) = self.ledger.get::<Unit>(&name)? {
                        totals.count_feedback(&mut other, metric, value, sign);
                        self.ledger.set(name, &other);
                    }
                } else if let Some(unit) = unit {
                    totals.count_feedback(unit, metric, value, sign);
                }
            }
            self.ledger.set(name.clone(), &now);
        }
        Ok(())
    }
}

impl<'a> Item<'a> {
    fn new(prefix: Prefix, binding: &'a Binding, change: Change) -> Self {
        let Binding { id, agent, task, unit, request, .. } = binding;
        let id = id.text();
        let task = task.as_ref().filter(|_| change != Change::Rated).map(|task| {
            prefix.name(Kind::Task, &[&*request.arm, "/", agent, "/", task].map(str::as_bytes))
        });
        Self {
            binding,
            change,
            request: prefix.name(Kind::Request, &[&id]),
            unit: prefix.name(Kind::Unit, &[unit.as_ref().map_or(&id, |it| it.as_bytes())]),
            task,
            feedback: Vec::new(),
        }
    }

    fn is_new(&self) -> bool {
        self.change == Change::Written && self.binding.is_only
    }
}

/// The changes of a phase that has expired are left out.
async fn read_phases<'a>(
    connection: &mut AnyConnection,
    changes: &[(&'a Binding, Change)],
) -> Result<Vec<Phase<'a>>> {
    let mut phases = BTreeMap::<(&CompactString, &CompactString), Option<Phase>>::new();
    for (binding, change) in changes {
        let key @ (experiment, phase) = (&binding.experiment, &binding.phase);
        if let btree_map::Entry::Vacant(place) = phases.entry(key) {
            let read = phases::read(connection, experiment, phase).await?;
            let read = read.map(|(design, resumed)| Phase {
                prefix: Prefix::new(experiment, phase),
                design,
                resumed,
                items: Vec::new(),
            });
            place.insert(read);
        }
        if let Some(Some(phase)) = phases.get_mut(&key) {
            phase.items.push(Item::new(phase.prefix, binding, *change));
        }
    }
    Ok(phases.into_values().flatten().collect())
}

/// Gives each rated request its feedback as the store has it now. A request that is rated twice needs it once.
async fn read_feedback(connection: &mut AnyConnection, phases: &mut [Phase<'_>]) -> Result<()> {
    let mut rated = HashMap::new();
    for Phase { prefix, items, .. } in phases {
        for item in
            items.iter_mut().filter(|it| matches!(it.change, Change::Rated | Change::Upgraded))
        {
            rated.entry(item.binding.id.to_string()).or_insert((*prefix, &mut item.feedback));
        }
    }
    let sql = "SELECT request, subject, metric, value, at FROM feedback WHERE experiment <> '' AND request";
    let found = rows::among(connection, sql, &Vec::from_iter(rated.keys().cloned())).await?;
    for row in found {
        let (request, subject, metric): (&str, &str, String) =
            (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
        if let Some((prefix, feedback)) = rated.get_mut(request) {
            let name = prefix.name(Kind::Feedback, &[subject.as_bytes(), metric.as_bytes()]);
            feedback.push(Feedback { name, metric, value: row.try_get(3)?, at: row.try_get(4)? });
        }
    }
    Ok(())
}
