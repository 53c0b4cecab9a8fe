//! IP addresses, of version 4 and 6.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use crate::label::{Label, Labels};

pub fn find(text: &str, label: &Labels<'_>) -> Vec<Range<usize>> {
    let (mut found, mut start) = (Vec::new(), 0);
    let is_outside = |it: char| !it.is_ascii_alphanumeric() && it != '.' && it != ':';
    for piece in text.split_inclusive(is_outside) {
        let word = piece.trim_end_matches(is_outside).trim_end_matches('.');
        let spans = version_6(word).map_or_else(|| version_4(word), |span| vec![span]);
        let spans = spans.into_iter().map(|it| start + it.start..start + it.end);
        found.extend(spans.filter(|it| label(it.start) != Some(Label::Version)));
        start += piece.len();
    }
    found
}

/// A name and a colon may stand before one, and a colon after it. `Face::add` is code, since it has no digit.
fn version_6(word: &str) -> Option<Range<usize>> {
    let after_name = word.find(':')? + 1;
    let ends = [word.len(), word.strip_suffix(':').unwrap_or(word).len()];
    let mut spans = [0, after_name].into_iter().flat_map(|start| ends.map(|end| start..end));
    spans.find(|span| {
        let address = word.get(span.clone()).unwrap_or_default();
        address.len() > 4
            && address.contains(|it: char| it.is_ascii_digit())
            && address.parse::<Ipv6Addr>().is_ok()
    })
}

/// Colons part one from its name and its port.
fn version_4(word: &str) -> Vec<Range<usize>> {
    let mut start = 0;
    let addresses = word.split(':').filter_map(|piece| {
        let span = start..start + piece.len();
        start = span.end + 1;
        piece.parse::<Ipv4Addr>().is_ok().then_some(span)
    });
    addresses.collect()
}
