//! Finds lists of figures that are written in a text, such as `["4111", "1111", "1111", "1111"]`.

use std::ops::Range;

/// In bytes. A longer item is no mere group of a number.
pub const MAX_GROUP: usize = 10;

/// In bytes, with the indentation of a list that has an item on each line.
const MAX_JOINT: usize = 64;

#[derive(Default)]
pub struct Lists {
    /// Where each one's items lie.
    pub found: Vec<Vec<Range<usize>>>,
    last: Option<Range<usize>>,
}

impl Lists {
    /// Takes in the next number of `text`.
    pub fn push(&mut self, text: &str, number: Range<usize>) {
        let item = Some(number).filter(|it| it.len() <= MAX_GROUP);
        let last = std::mem::replace(&mut self.last, item.clone());
        let Some((last, item)) = last.zip(item) else { return };
        if !is_joint(&text[last.end..item.start]) {
            return;
        }
        match self.found.last_mut().filter(|list| list.last() == Some(&last)) {
            Some(list) => list.push(item),
            None => self.found.push(vec![last, item]),
        }
    }
}

/// A comma, with any quotes and white space around it.
fn is_joint(gap: &str) -> bool {
    let is_padding = |it: char| it.is_whitespace() || matches!(it, '"' | '\'' | '\\');
    gap.len() <= MAX_JOINT && gap.trim_matches(is_padding) == ","
}
