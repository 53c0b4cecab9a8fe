//! Values and counts, in forms that replicas can merge in any order and any number of times.
//!
//! Of two values the later stands. A count is the sum of one running total for each replica.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

/// Times are in microseconds since 1970.
pub(super) const SECOND: i64 = 1_000_000;

/// About what the maps take for an entry, beside its text.
const ENTRY_BYTES: usize = 192;

/// How long a forgotten key is remembered, so that other replicas forget it too.
const TOMBSTONE: i64 = 10 * SECOND;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub name: String,
    /// A count's window, or 0 for a value.
    pub seconds: u32,
}

/// A value, or one replica's share of a count, as the store has it.
#[derive(Debug, Clone)]
pub struct Row {
    pub key: Key,
    /// 0 for a value.
    pub replica: i64,
    pub value: Option<String>,
    pub is_secret: bool,
    pub amount: f64,
    pub changed: i64,
    /// For a count, the end of its window.
    pub expires: i64,
}

pub(super) struct Full;

#[derive(Default)]
pub(super) struct Entries {
    map: HashMap<Key, Entry>,
    unsaved: HashSet<Key>,
    pub bytes: usize,
    purged_at: i64,
}

#[derive(Clone, Default)]
struct Entry {
    value: Option<String>,
    is_secret: bool,
    /// This replica's share of a count, and each other's.
    own: f64,
    others: Vec<(i64, f64)>,
    changed: i64,
    expires: i64,
}

impl Entry {
    fn total(&self) -> f64 {
        self.others.iter().fold(self.own, |total, (_, share)| total + share)
    }

    fn bytes(&self, key: &Key) -> usize {
        let value = self.value.as_ref().map_or(0, String::len);
        ENTRY_BYTES + key.name.len() + value + size_of_val(&self.others[..])
    }
}

impl Entries {
    pub fn get(&self, key: &Key, now: i64) -> Option<String> {
        self.map.get(key).filter(|entry| entry.expires > now)?.value.clone()
    }

    pub fn is_secret(&self, key: &Key) -> bool {
        self.map.get(key).is_some_and(|entry| entry.is_secret)
    }

    /// Makes the value that has just been set a secret.
    pub fn hide(&mut self, key: &Key) {
        self.map.get_mut(key).into_iter().for_each(|entry| entry.is_secret = entry.value.is_some());
    }

    /// `value` comes with the seconds for which it lasts.
    pub fn set(
        &mut self,
        name: &str,
        value: Option<(String, u32)>,
        now: i64,
        limit: usize,
    ) -> Result<(), Full> {
        let key = Key { name: name.into(), seconds: 0 };
        let changed = now.max(self.map.get(&key).map_or(0, |it| it.changed + 1));
        let (value, lasts) = value.map_or((None, TOMBSTONE), |(value, seconds)| {
            (Some(value), i64::from(seconds) * SECOND)
        });
        let is_forgetting = value.is_none();
        match self.put(
            key.clone(),
            Entry { value, changed, expires: now + lasts, ..Entry::default() },
            now,
            limit,
        ) {
            // It needs room only if there is nothing here to forget.
            Err(Full) if is_forgetting => return Ok(()),
            put => put?,
        }
        self.unsaved.insert(key);
        Ok(())
    }

    /// The new total, or none if that would not be finite.
    pub fn add(
        &mut self,
        key: Key,
        amount: f64,
        now: i64,
        limit: usize,
    ) -> Result<Option<f64>, Full> {
        let window = i64::from(key.seconds) * SECOND;
        let total = match self.map.get_mut(&key).filter(|entry| entry.expires > now) {
            Some(entry)
                if (entry.total() + amount).is_finite() && (entry.own + amount).is_finite() =>
            {
                (entry.own, entry.changed) = (entry.own + amount, now.max(entry.changed + 1));
                entry.total()
            }
            None if amount == 0.0 => 0.0,
            None if amount.is_finite() => {
                let expires = (now / window + 1) * window;
                self.put(
                    key.clone(),
                    Entry { own: amount, changed: now, expires, ..Entry::default() },
                    now,
                    limit,
                )?;
                amount
            }
            _ => return Ok(None),
        };
        if amount != 0.0 {
            self.unsaved.insert(key);
        }
        Ok(Some(total))
    }

    pub fn merge(
        &mut self,
        Row { key, replica, value, is_secret, amount, changed, expires }: Row,
        now: i64,
        limit: usize,
    ) -> Result<(), Full> {
        let others = Vec::from_iter((key.seconds > 0).then_some((replica, amount)));
        match self.map.get_mut(&key) {
            None if expires <= now => {}
            Some(ours) if key.seconds == 0 && (ours.changed, &ours.value) >= (changed, &value) => {}
            Some(ours) if key.seconds > 0 && ours.expires > expires => {}
            Some(ours) if key.seconds > 0 && ours.expires == expires => {
                self.bytes -= ours.bytes(&key);
                ours.others.retain(|(other, _)| *other != replica);
                ours.others.extend(others);
                self.bytes += ours.bytes(&key);
            }
            _ => {
                self.unsaved.remove(&key);
                self.put(
                    key,
                    Entry { value, is_secret, own: 0.0, others, changed, expires },
                    now,
                    limit,
                )?;
            }
        }
        Ok(())
    }

    pub fn copy_missing(&mut self, key: Key, from: &Self) {
        if let Some(entry) = from.map.get(&key).filter(|_| !self.map.contains_key(&key)) {
            self.bytes += entry.bytes(&key);
            self.map.insert(key, entry.clone());
        }
    }

    fn put(&mut self, key: Key, entry: Entry, now: i64, limit: usize) -> Result<(), Full> {
        let after = |it: &Self| {
            it.bytes - it.map.get(&key).map_or(0, |old| old.bytes(&key)) + entry.bytes(&key)
        };
        // A purge looks at every entry, so a full scope makes one a second at most.
        if after(self) > limit && now - self.purged_at > SECOND {
            self.purge(now);
        }
        let bytes = after(self);
        if bytes > limit.max(self.bytes) {
            return Err(Full);
        }
        self.bytes = bytes;
        self.map.insert(key, entry);
        Ok(())
    }

    pub fn has_changes(&self) -> bool {
        !self.unsaved.is_empty()
    }

    pub fn take_changes(&mut self, replica: i64) -> Vec<Row> {
        let row = |key: Key| {
            let Entry { value, is_secret, own, changed, expires, .. } = self.map.get(&key)?;
            let replica = if key.seconds == 0 { 0 } else { replica };
            Some(Row {
                key,
                replica,
                value: value.clone(),
                is_secret: *is_secret,
                amount: *own,
                changed: *changed,
                expires: *expires,
            })
        };
        std::mem::take(&mut self.unsaved).into_iter().filter_map(row).collect()
    }

    pub fn restore(&mut self, rows: Vec<Row>) {
        self.unsaved.extend(rows.into_iter().map(|row| row.key));
    }

    pub fn clear(&mut self, name: Option<&str>) {
        self.retain(|key, _| name.is_some_and(|name| name != key.name));
    }

    pub fn purge(&mut self, now: i64) {
        // An unsaved value stays, since it has yet to replace the one that the store holds.
        let unsaved = std::mem::take(&mut self.unsaved);
        self.retain(|key, entry| entry.expires > now || key.seconds == 0 && unsaved.contains(key));
        self.unsaved = unsaved.into_iter().filter(|key| self.map.contains_key(key)).collect();
        self.purged_at = now;
    }

    fn retain(&mut self, keeps: impl Fn(&Key, &Entry) -> bool) {
        self.bytes -= self
            .map
            .extract_if(|key, entry| !keeps(key, entry))
            .map(|(key, entry)| entry.bytes(&key))
            .sum::<usize>();
        self.unsaved.retain(|key| self.map.contains_key(key));
        self.map.shrink_to(self.map.len() * 2);
    }

    pub fn live(&self, now: i64) -> impl Iterator<Item = &Key> {
        let live = self
            .map
            .iter()
            .filter(move |(key, it)| it.expires > now && (key.seconds > 0 || it.value.is_some()));
        live.map(|(key, _)| key)
    }

    pub fn list(&self, prefix: &str, most: usize, now: i64) -> Vec<Value> {
        let mut keys = Vec::from_iter(self.live(now).filter(|key| key.name.starts_with(prefix)));
        if keys.len() > most {
            keys.select_nth_unstable(most);
            keys.truncate(most);
        }
        keys.sort_unstable();
        let describe = |key: &Key| {
            let (entry, name) = (&self.map[key], &key.name);
            match key.seconds {
                0 if entry.is_secret => {
                    json!({ "key": name, "secret": true, "expires_ms": entry.expires / 1000 })
                }
                0 => {
                    json!({ "key": name, "value": entry.value, "expires_ms": entry.expires / 1000 })
                }
                seconds => {
                    json!({ "key": name, "seconds": seconds, "total": entry.total(), "expires_ms": entry.expires / 1000 })
                }
            }
        };
        keys.into_iter().map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(seconds: u32) -> Key {
        Key { name: "k".into(), seconds }
    }

    fn add(entries: &mut Entries, amount: f64, now: i64) -> Option<f64> {
        entries.add(key(60), amount, now, usize::MAX).ok()?
    }

    #[test]
    fn windows_follow_each_other_from_1970() {
        let entries = &mut Entries::default();
        let totals = [59, 60, 119, 120].map(|second| add(entries, 2.0, second * SECOND));
        assert_eq!(totals, [2.0, 2.0, 4.0, 2.0].map(Some));
        let totals = [f64::MAX, f64::MAX, f64::NAN, 0.0].map(|it| add(entries, it, 120 * SECOND));
        assert_eq!(totals, [Some(f64::MAX), None, None, Some(f64::MAX)]);
    }

    #[test]
    fn expired_and_forgotten_entries_make_room_once_they_are_saved() {
        let (mut entries, limit) = (Entries::default(), ENTRY_BYTES + 10);
        let mut set = |name, seconds: Option<u32>, now, saves: bool| {
            let is_kept = entries
                .set(name, seconds.map(|it| ("value".into(), it)), now * SECOND, limit)
                .is_ok();
            saves.then(|| entries.take_changes(1));
            is_kept
        };
        assert!(set("a", Some(5), 10, false) && set("unknown", None, 11, false));
        assert!(!set("b", Some(u32::MAX), 20, true) && set("b", Some(u32::MAX), 22, true));
        assert!(
            set("b", None, 23, true) && !set("c", Some(5), 25, true) && set("c", Some(5), 34, true)
        );
    }

    #[test]
    fn replicas_agree_however_often_they_exchange_their_rows() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut replicas, mut total, mut value) = (<[Entries; 3]>::default(), 0.0, None);
            let share = |replicas: &mut [Entries; 3], from: usize, now: i64, again: bool| {
                let rows = replicas[from].take_changes(from as i64 + 1);
                for (to, row) in (0..3)
                    .filter(|to| *to != from)
                    .flat_map(|to| rows.iter().map(move |row| (to, row)))
                {
                    assert!(replicas[to].merge(row.clone(), now, usize::MAX).is_ok());
                }
                replicas[from].restore(if again { rows } else { Vec::new() });
            };
            for now in 1..50 {
                let at = random.usize(..3);
                match random.u8(..3) {
                    0 => total += add(&mut replicas[at], 1.0, now).map_or(0.0, |_| 1.0),
                    1 => {
                        value = random.bool().then(|| now.to_string());
                        assert!(
                            replicas[at]
                                .set("k", value.clone().map(|it| (it, 60)), now, usize::MAX)
                                .is_ok()
                        );
                    }
                    _ => share(&mut replicas, at, now, random.bool()),
                }
            }
            (0..3).for_each(|from| share(&mut replicas, from, 50, false));
            for mut replica in replicas {
                assert_eq!(
                    (add(&mut replica, 0.0, 50), replica.get(&key(0), 50)),
                    (Some(total), value.clone()),
                    "seed {seed}"
                );
                replica.clear(None);
                assert_eq!(replica.bytes, 0);
            }
        }
    }
}
