//! The table `totals`: each phase's running totals, and all that they count as it was last counted.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use sqlx::{AnyConnection, AnyPool, Row};

use super::database::{Error, Result};
use super::packing::Dictionary;
use super::rows;
use super::values::hash;

/// What a row holds.
#[derive(Clone, Copy)]
pub enum Kind {
    Totals = b'a' as isize,
    Feedback = b'f' as isize,
    Request = b'r' as isize,
    Task = b't' as isize,
    Unit = b'u' as isize,
}

/// What the names of a phase's rows start with.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Prefix([u8; 8]);

impl Prefix {
    pub fn new(experiment: &str, phase: &str) -> Self {
        Self(hash(&[experiment, "/", phase].concat()).to_be_bytes())
    }

    pub fn name(self, kind: Kind, key: &str) -> Vec<u8> {
        match kind {
            Kind::Feedback | Kind::Task => {
                [&self.0[..], &[kind as u8], &Sha256::digest(key)[..12]].concat()
            }
            _ => [&self.0[..], &[kind as u8], key.as_bytes()].concat(),
        }
    }

    /// The names of all its rows from the `first` kind to the `last` lie between these two.
    pub fn range(self, first: Kind, last: Kind) -> [Vec<u8>; 2] {
        [first as u8, last as u8 + 1].map(|kind| [&self.0[..], &[kind]].concat())
    }

    pub fn series(self, arm: usize) -> i64 {
        i64::from_be_bytes(self.0).wrapping_add(arm as i64)
    }
}

/// The key in a row's name.
pub fn key_in(name: &[u8]) -> String {
    String::from_utf8_lossy(&name[size_of::<Prefix>() + 1..]).into_owned()
}

/// Only the large values are worth packing.
pub fn encode(kind: Kind, value: &impl Serialize) -> Vec<u8> {
    match kind {
        Kind::Totals | Kind::Unit => Dictionary::of_unit().pack(value),
        _ => serde_json::to_vec(value).expect("it is plain data"),
    }
}

pub fn decode<T: DeserializeOwned>(value: &[u8]) -> Result<T> {
    let unpacked = Dictionary::of_unit().unpack(value);
    let json = unpacked.as_ref().map_or(value, String::as_bytes);
    serde_json::from_slice(json)
        .map_err(|error| Error(format!("a row of `totals` is damaged: {error}")))
}

/// A value, with its series and latency if it has those.
type Change = (Vec<u8>, Option<(i64, i64)>);

/// Rows that have been read, and the changes to them.
#[derive(Default)]
pub struct Ledger {
    read: HashMap<Vec<u8>, Vec<u8>>,
    changed: BTreeMap<Vec<u8>, Change>,
}

impl Ledger {
    pub async fn load(&mut self, pool: &AnyPool, mut names: Vec<Vec<u8>>) -> Result<()> {
        names.sort();
        names.dedup();
        for row in rows::among(
            &mut *pool.acquire().await?,
            "SELECT name, value FROM totals WHERE name",
            &names,
        )
        .await?
        {
            self.read.insert(row.try_get(0)?, row.try_get(1)?);
        }
        Ok(())
    }

    pub fn get<T: DeserializeOwned>(&self, name: &[u8]) -> Result<Option<T>> {
        let value = self.changed.get(name).map(|(value, _)| value).or(self.read.get(name));
        value.map(|value| decode(value)).transpose()
    }

    pub fn set(&mut self, name: Vec<u8>, value: Vec<u8>, latency: Option<(i64, i64)>) {
        if self.changed.contains_key(&name) || self.read.get(&name) != Some(&value) {
            self.changed.insert(name, (value, latency));
        }
    }

    pub async fn write(&self, connection: &mut AnyConnection) -> Result<()> {
        let update = "(name) DO UPDATE SET value = excluded.value, series = excluded.series, latency_us = excluded.latency_us";
        let rows = Vec::from_iter(&self.changed);
        rows::insert(
            connection,
            "totals (name, value, series, latency_us)",
            update,
            &rows,
            |query, (name, (value, latency))| {
                let (series, latency_us) = latency.unzip();
                query.bind(*name).bind(value).bind(series).bind(latency_us)
            },
        )
        .await
    }
}
