//! Changes some ranges of a text, and leaves the rest byte for byte.

use std::ops::Range;

use bytes::Bytes;

/// A range, and what takes its place.
pub type Patch = (Range<usize>, Bytes);

/// No two of `patches` may overlap.
pub fn patched(bytes: &[u8], mut patches: Vec<Patch>) -> Bytes {
    patches.sort_by_key(|(span, _)| span.start);
    let (mut patched, mut copied) = (Vec::with_capacity(bytes.len()), 0);
    for (span, new) in patches {
        patched.extend_from_slice(&bytes[copied..span.start]);
        patched.extend_from_slice(&new);
        copied = span.end;
    }
    patched.extend_from_slice(&bytes[copied..]);
    patched.into()
}
