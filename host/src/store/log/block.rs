//! A block: records in MessagePack, each after its length, compressed together with LZ4.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::index::Key;
use crate::store::error::{Result, damaged};
use crate::store::values::RequestUuid;

/// What a log holds.
pub trait Record: Serialize + DeserializeOwned {
    const LOG: &str;
    /// A block is full at this size before compression. A lookup reads the whole of one.
    const BLOCK_BYTES: usize;

    /// In milliseconds since 1970.
    fn at_ms(&self) -> i64;
    /// Empty outside one. An experiment's records have blocks of their own, since they expire together.
    fn experiment(&self) -> &str;
    /// Adds those that it is found by.
    fn keys(&self, keys: &mut Vec<Key>);
    fn encode(&self, out: &mut Vec<u8>) -> std::result::Result<(), rmp_serde::encode::Error>;
    /// The tally that it counts in, if any.
    fn tally(&self) -> Option<(String, RequestUuid)> {
        None
    }
}

/// By the name of each, how many records count in it, and the latest of them.
pub type Tallies = BTreeMap<String, (i64, RequestUuid)>;

#[derive(Default)]
pub struct Block {
    pub experiment: String,
    /// In milliseconds since 1970.
    pub oldest: i64,
    pub newest: i64,
    pub count: u64,
    pub keys: Vec<Key>,
    tallies: Tallies,
    records: Vec<u8>,
}

impl Block {
    /// Gives the number of bytes that it has grown by.
    pub fn push(&mut self, record: &impl Record) -> usize {
        let (start, at) = (self.records.len(), record.at_ms());
        self.records.extend([0; 4]);
        record.encode(&mut self.records).expect("a record is plain data");
        let length = (self.records.len() - start - 4) as u32;
        self.records[start..start + 4].copy_from_slice(&length.to_le_bytes());

        self.oldest = if self.count == 0 { at } else { self.oldest.min(at) };
        self.newest = self.newest.max(at);
        self.count += 1;
        record.keys(&mut self.keys);
        if let Some((name, request)) = record.tally() {
            let (count, latest) = self.tallies.entry(name).or_insert((0, request));
            (*count, *latest) = (*count + 1, request.max(*latest));
        }
        self.records.len() - start
    }

    /// Its size before compression.
    pub fn bytes(&self) -> usize {
        self.records.len()
    }

    pub fn compressed(&self) -> Vec<u8> {
        lz4_flex::compress_prepend_size(&self.records)
    }

    /// As JSON, if it has any.
    pub fn tallies(&self) -> Option<String> {
        (!self.tallies.is_empty()).then(|| serde_json::json!(self.tallies).to_string())
    }
}

/// Records on their way into blocks.
#[derive(Default)]
pub struct Blocks {
    pub full: Vec<Block>,
    /// At most one for each experiment.
    pub filling: Vec<Block>,
}

impl Blocks {
    pub fn of<'a, R: Record + 'a>(records: impl IntoIterator<Item = &'a R>) -> Vec<Block> {
        let mut blocks = Self::default();
        for record in records {
            blocks.push(record);
        }
        blocks.full.into_iter().chain(blocks.filling).collect()
    }

    /// Gives the number of bytes that they have grown by.
    pub fn push<R: Record>(&mut self, record: &R) -> usize {
        let known = self.filling.iter().position(|it| it.experiment == record.experiment());
        let index = known.unwrap_or_else(|| {
            // Under load the next block will be full too, and growing it would copy it.
            let room = if self.full.is_empty() { 0 } else { R::BLOCK_BYTES + R::BLOCK_BYTES / 8 };
            let (experiment, records) = (record.experiment().into(), Vec::with_capacity(room));
            self.filling.push(Block { experiment, records, ..Block::default() });
            self.filling.len() - 1
        });
        let bytes = self.filling[index].push(record);
        if self.filling[index].bytes() >= R::BLOCK_BYTES {
            self.full.push(self.filling.swap_remove(index));
        }
        bytes
    }
}

pub fn decode<R: Record>(compressed: &[u8]) -> Result<Vec<R>> {
    decode_with(compressed, b"")
}

/// Only the records whose bytes hold `needle`. A string is in them as it is, so this saves decoding the rest.
pub fn decode_with<R: Record>(compressed: &[u8], needle: &[u8]) -> Result<Vec<R>> {
    let bytes = lz4_flex::decompress_size_prepended(compressed).map_err(damaged("block"))?;
    let (mut rest, mut records, finder) =
        (&bytes[..], Vec::new(), memchr::memmem::Finder::new(needle));
    while let Some((length, after)) = rest.split_first_chunk() {
        let split = after.split_at_checked(u32::from_le_bytes(*length) as usize);
        let (record, after) = split.ok_or("it is cut short").map_err(damaged("block"))?;
        if finder.find(record).is_some() {
            records.push(rmp_serde::from_slice(record).map_err(damaged("block"))?);
        }
        rest = after;
    }
    Ok(records)
}
