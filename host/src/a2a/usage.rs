//! The usage that an agent reports in the metadata of its task, its messages and its artifacts.
//!
//! Streams and polls repeat a figure, so each holder's counts once, at its highest. A task's own figure
//! is a running total, which includes those of its messages and artifacts.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::scanner::{Kind, Scanner, SyntaxError};

/// For one figure of one task. Those of further messages and artifacts count each time they are seen.
const MAX_HOLDERS: usize = 4096;

const MAX_FIGURE: f64 = 1e15;

/// By the figure's path in the metadata.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Usage(BTreeMap<String, Figure>);

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
struct Figure {
    price: f64,
    of_task: f64,
    /// By a hash of a message's or an artifact's id.
    of_others: BTreeMap<u64, f64>,
    sum_of_others: f64,
}

impl Figure {
    fn total(&self) -> f64 {
        self.of_task.max(self.sum_of_others)
    }

    fn is_full(&self) -> bool {
        self.of_others.len() >= MAX_HOLDERS
    }

    fn raise(&mut self, holder: Option<u64>, value: f64) {
        let Some(holder) = holder else { return self.of_task = self.of_task.max(value) };
        let known = self.of_others.get(&holder).copied();
        self.sum_of_others += (value - known.unwrap_or(0.0)).max(0.0);
        if known.map_or(self.of_others.len() < MAX_HOLDERS, |known| known < value) {
            self.of_others.insert(holder, value);
        }
    }
}

/// What one object of a reply says of itself.
#[derive(Default)]
struct Holder {
    id: Option<Bytes>,
    metadata: Option<Bytes>,
    is_message: bool,
    is_callers: bool,
    /// That of the artifact which it is an update of.
    artifact: Option<u64>,
}

impl Usage {
    /// Reads the figures that have `prices` from a reply or an event, in any protocol.
    pub fn read(json: &Bytes, prices: &BTreeMap<String, f64>) -> Option<Box<Self>> {
        let mut usage = Self::default();
        usage.read_value(&mut Scanner::trusting(json), "", prices).ok()?;
        (!usage.0.is_empty()).then(|| usage.into())
    }

    /// Takes in what the agent has said since, and gives what that adds to the cost.
    pub fn absorb(&mut self, later: &Self) -> f64 {
        let added = later.0.iter().map(|(path, later)| {
            let figure = self.0.entry(path.clone()).or_default();
            let before = figure.total();
            figure.price = later.price;
            figure.raise(None, later.of_task);
            later.of_others.iter().for_each(|(holder, value)| figure.raise(Some(*holder), *value));
            let unlisted = later.sum_of_others - later.of_others.values().sum::<f64>();
            figure.sum_of_others += if later.is_full() { unlisted } else { 0.0 };
            figure.price * (figure.total() - before)
        });
        added.sum()
    }

    /// Whether it has had more messages and artifacts than it can tell apart.
    pub fn is_full(&self) -> bool {
        self.0.values().any(Figure::is_full)
    }

    /// Reads the value of `key`. If that is a message or an artifact, it gives the hash of its id.
    fn read_value(
        &mut self,
        scanner: &mut Scanner<'_>,
        key: &str,
        prices: &BTreeMap<String, f64>,
    ) -> Result<Option<u64>, SyntaxError> {
        match scanner.kind()? {
            Kind::Array => {
                let items = scanner.array(|it| self.read_value(it, key, prices).map(drop));
                return items.map(|()| None);
            }
            Kind::Object => {}
            _ => return scanner.skip().map(|()| None),
        }
        let (mut own, start) = (Holder::default(), scanner.position());
        scanner.object(|scanner, member| {
            match &*member.name {
                "metadata" => own.metadata = Some(scanner.value()?),
                "messageId" | "message_id" | "artifactId" | "artifact_id" => {
                    own.id = Some(scanner.value()?)
                }
                "index" => _ = own.id.get_or_insert(scanner.value()?),
                "role" => {
                    let role = scanner.value()?;
                    own.is_callers = matches!(&*role, br#""user""# | br#""ROLE_USER""# | b"1");
                    own.is_message = true;
                }
                "artifact" => own.artifact = self.read_value(scanner, "artifacts", prices)?,
                name @ ("result" | "task" | "status" | "message" | "history" | "artifacts"
                | "statusUpdate" | "status_update" | "artifactUpdate"
                | "artifact_update") => {
                    self.read_value(scanner, name, prices)?;
                }
                _ => scanner.skip()?,
            }
            Ok::<(), SyntaxError>(())
        })?;
        // A message of 0.1 has no id, and is known by all that it says.
        let holder = match key {
            "artifacts" => Some(!xxh3_64(own.id.as_deref().unwrap_or(b"0"))),
            _ if own.is_message => Some(xxh3_64(&own.id.unwrap_or_else(|| scanner.since(start)))),
            _ => own.artifact,
        };
        let metadata = own.metadata.filter(|_| !own.is_callers);
        let metadata = metadata.and_then(|it| serde_json::from_slice::<Value>(&it).ok());
        for (path, price) in prices {
            if let Some(value) = metadata.as_ref().and_then(|it| number_at(it, path)) {
                let figure = self.0.entry(path.clone()).or_default();
                figure.price = *price;
                figure.raise(holder, value);
            }
        }
        Ok(holder)
    }
}

/// A key may have dots of its own, as an extension's URI has. Protobuf writes a large integer as a string.
fn number_at(value: &Value, path: &str) -> Option<f64> {
    let number = |it: &Value| it.as_f64().or_else(|| it.as_str()?.parse().ok());
    let own = value.get(path).and_then(number).filter(|it| (0.0..=MAX_FIGURE).contains(it));
    own.or_else(|| {
        let mut dots = path.match_indices('.');
        dots.find_map(|(at, _)| number_at(value.get(&path[..at])?, &path[at + 1..]))
    })
}
