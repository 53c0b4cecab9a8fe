//! The table `totals`: each phase's running totals, and what later entries may change as it was last counted.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use smallvec::SmallVec;
use sqlx::{AnyConnection, Row};

use crate::store::error::{Result, damaged};
use crate::store::rows;
use crate::store::upgrade::packing;
use crate::store::values::hash;

/// The first byte of a value in MessagePack, as an array of its fields. Earlier formats wrote JSON.
const MESSAGE_PACK: u8 = 2;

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

/// A row's name. It has room for a UUID as the key.
pub type Name = SmallVec<[u8; 48]>;

impl Prefix {
    pub fn new(experiment: &str, phase: &str) -> Self {
        Self(hash(&[experiment, "/", phase].concat()).to_be_bytes())
    }

    /// The row's key is all of `pieces`, one after the other.
    pub fn name(self, kind: Kind, pieces: &[&[u8]]) -> Name {
        let mut name = Name::from_slice(&self.0);
        name.push(kind as u8);
        if matches!(kind, Kind::Feedback | Kind::Task) {
            let digest = pieces.iter().fold(Sha256::new(), Sha256::chain_update).finalize();
            name.extend_from_slice(&digest[..12]);
        } else {
            pieces.iter().for_each(|piece| name.extend_from_slice(piece));
        }
        name
    }

    /// The names of all its rows from the `first` kind to the `last` lie between these two.
    pub fn range(self, first: Kind, last: Kind) -> [Vec<u8>; 2] {
        [first as u8, last as u8 + 1].map(|kind| [&self.0[..], &[kind]].concat())
    }

    pub fn number(self) -> i64 {
        i64::from_be_bytes(self.0)
    }
}

/// The key in a row's name.
pub fn key_in(name: &[u8]) -> String {
    String::from_utf8_lossy(&name[size_of::<Prefix>() + 1..]).into_owned()
}

pub fn decode<T: DeserializeOwned>(value: &[u8]) -> Result<T> {
    match value.split_first() {
        Some((&MESSAGE_PACK, rest)) => rmp_serde::from_slice(rest).map_err(damaged("total")),
        _ => packing::read_total(value).map_err(damaged("total")),
    }
}

/// Rows that have been read, and the changes to them.
#[derive(Default)]
pub struct Ledger {
    read: HashMap<Name, Vec<u8>>,
    changed: BTreeMap<Name, Vec<u8>>,
}

impl Ledger {
    pub async fn load(
        &mut self,
        connection: &mut AnyConnection,
        mut names: Vec<Name>,
    ) -> Result<()> {
        names.sort_unstable();
        names.dedup();
        let names = Vec::from_iter(names.iter().map(|name| name.to_vec()));
        for row in
            rows::among(connection, "SELECT name, value FROM totals WHERE name", &names).await?
        {
            self.read.insert(Name::from_slice(row.try_get(0)?), row.try_get(1)?);
        }
        Ok(())
    }

    pub fn get<T: DeserializeOwned>(&self, name: &Name) -> Result<Option<T>> {
        self.changed.get(name).or(self.read.get(name)).map(|value| decode(value)).transpose()
    }

    pub fn set(&mut self, name: Name, value: &impl Serialize) {
        let mut bytes = Vec::with_capacity(128);
        bytes.push(MESSAGE_PACK);
        rmp_serde::encode::write(&mut bytes, value).expect("it is plain data");
        if self.changed.contains_key(&name) || self.read.get(&name) != Some(&bytes) {
            self.changed.insert(name, bytes);
        }
    }

    pub async fn write(&self, connection: &mut AnyConnection) -> Result<()> {
        let (into, update) =
            ("totals (name, value)", "(name) DO UPDATE SET value = excluded.value");
        let rows = Vec::from_iter(&self.changed);
        rows::insert(connection, into, update, &rows, |query, (name, value)| {
            query.bind(&name[..]).bind(*value)
        })
        .await
    }
}
