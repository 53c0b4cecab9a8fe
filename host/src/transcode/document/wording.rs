//! What the readers of all office formats say alike.

use std::fmt::Display;

use percent_encoding::percent_decode_str;

use crate::transcode::error::Error;

/// Whether a link's `target` lies outside the document, and is more than its `text` says.
pub fn is_worth_giving(target: &str, text: &str) -> bool {
    let rest = target.split_once(':').map_or(target.trim_start_matches(['.', '/']), |it| it.1);
    let is_said =
        text.contains(rest) || text.contains(&*percent_decode_str(rest).decode_utf8_lossy());
    !target.starts_with(['#', '[']) && !is_said
}

/// Where a cell's `formula` links to. If it calculates that, the formula stands for it.
pub fn link_in(formula: &str) -> Option<String> {
    let arguments = formula.strip_prefix("HYPERLINK(")?;
    let literal = arguments.strip_prefix('"').and_then(|it| it.split_once('"'));
    match literal {
        Some((address, rest)) if rest.starts_with([',', ';', ')']) => Some(address.into()),
        // It leads into the workbook, or the cell shows its only argument.
        _ if arguments.contains("\"#") || !arguments.contains([',', ';']) => None,
        _ => Some(format!("={formula}")),
    }
}

pub fn unreadable(cause: impl Display) -> Error {
    Error::Unreadable(format!("cannot read the document: {cause}"))
}
