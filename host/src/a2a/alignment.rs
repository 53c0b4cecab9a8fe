//! Finds where a text differs from what a guard has made of it, in linear time.
//!
//! After a difference it goes on from the nearest bytes that the two have in common. That may miss the
//! shortest diff, which takes quadratic time to find.

use std::collections::HashMap;
use std::ops::Range;

/// Fewer equal bytes than this between two changes are taken for chance.
const LEAST_COMMON: usize = 4;

/// If the texts have nothing in common within this many bytes, all the rest is one change.
const REACH: usize = 64 << 10;

/// In order, each range of `old` that differs, with the range of `new` that took its place.
pub fn changes<'a>(
    old: &'a [u8],
    new: &'a [u8],
) -> impl Iterator<Item = (Range<usize>, Range<usize>)> + 'a {
    let same_start = common(old.iter(), new.iter());
    let same_end = common(old[same_start..].iter().rev(), new[same_start..].iter().rev());
    let (old, new) = (&old[..old.len() - same_end], &new[..new.len() - same_end]);
    let (mut in_old, mut in_new) = (same_start, same_start);
    std::iter::from_fn(move || {
        let same = common(old[in_old..].iter(), new[in_new..].iter());
        let (old_start, new_start) = (in_old + same, in_new + same);
        let (removed, added) = change(&old[old_start..], &new[new_start..]);
        (in_old, in_new) = (old_start + removed, new_start + added);
        (removed + added > 0).then_some((old_start..in_old, new_start..in_new))
    })
}

fn common<'a>(one: impl Iterator<Item = &'a u8>, other: impl Iterator<Item = &'a u8>) -> usize {
    one.zip(other).take_while(|(one, other)| one == other).count()
}

/// How many bytes of each there are before they agree again.
fn change(old: &[u8], new: &[u8]) -> (usize, usize) {
    let (mut seen_in_old, mut seen_in_new) = (HashMap::new(), HashMap::new());
    for at in 0..old.len().max(new.len()).min(REACH) {
        let [from_old, from_new] = [old, new].map(|it| it.get(at..at + LEAST_COMMON));
        if let Some(bytes) = from_old {
            seen_in_old.entry(bytes).or_insert(at);
            if let Some(&added) = seen_in_new.get(bytes) {
                return (at, added);
            }
        }
        if let Some(bytes) = from_new {
            seen_in_new.entry(bytes).or_insert(at);
            if let Some(&removed) = seen_in_old.get(bytes) {
                return (removed, at);
            }
        }
    }
    (old.len(), new.len())
}
