//! JSON Lines files in which each line has an id.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::a2a::error::excerpt;

/// How many of a kind an error names, before it only counts the rest.
const NAMED: usize = 20;

pub trait Line: DeserializeOwned {
    fn id(&self) -> &str;
}

pub fn read_text(file: &Path) -> Result<String> {
    std::fs::read_to_string(file)
        .with_context(|| format!("cannot read {} as UTF-8 text", file.display()))
}

/// Reads the lines that are not blank. The error names each one that is bad or repeats an id.
pub fn parse<T: Line>(
    file: &Path,
    text: &str,
    mut check: impl FnMut(&mut T) -> Result<()>,
) -> Result<Vec<T>> {
    let (mut items, mut problems, mut seen) = (Vec::new(), Vec::new(), HashMap::new());
    // Files that were joined have a byte-order mark at the start of each.
    let lines = (1..).zip(text.lines().map(|line| line.trim_start_matches('\u{feff}')));
    for (number, line) in lines.filter(|(_, line)| !line.trim().is_empty()) {
        let item = parse_line::<T>(line).and_then(|mut item| {
            let first = *seen.entry(item.id().to_owned()).or_insert(number);
            anyhow::ensure!(
                first == number,
                "the id {} is also on line {first}",
                quoted(item.id())
            );
            check(&mut item).map(|()| item)
        });
        match item {
            Ok(item) => items.push(item),
            Err(problem) => problems.push(format!("line {number}: {problem:#}")),
        }
    }
    if !problems.is_empty() {
        bail!("{} has bad lines:\n  {}", file.display(), some_of(problems, "\n  "));
    }
    Ok(items)
}

fn parse_line<T: Line>(line: &str) -> Result<T> {
    anyhow::ensure!(
        line.trim_start().starts_with('{'),
        "it is not a JSON object; write one on each line"
    );
    serde_json::from_str(line).map_err(|error| {
        let cause = error.to_string().replace(" at line 1 column ", " at column ");
        anyhow::anyhow!(excerpt(&cause, 300))
    })
}

pub fn some_of(items: impl IntoIterator<Item = String>, separator: &str) -> String {
    let mut items = items.into_iter();
    let mut named = Vec::from_iter(items.by_ref().take(NAMED));
    named.extend(
        Some(items.count()).filter(|rest| *rest > 0).map(|rest| format!("and {rest} more")),
    );
    named.join(separator)
}

pub fn quoted(id: &str) -> String {
    format!("{:?}", excerpt(id, 80))
}

/// Text that may be written as a number, as ids and categories often are.
pub fn name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(text) if !text.trim().is_empty() => Ok(super::grading::composed(&text)),
        Value::Number(number) => Ok(number.to_string()),
        _ => {
            Err(D::Error::custom("an id or a category must be a number, or text that is not empty"))
        }
    }
}

pub fn no_category() -> String {
    "uncategorised".into()
}
