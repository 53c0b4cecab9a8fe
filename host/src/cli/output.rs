//! Printing for people, where some of the text is not ours.

use std::io::Write;

use comfy_table::{Table, presets};

/// Prints a line of a command's result. A reader that has left, such as `head`, is no error.
pub fn say(text: impl AsRef<str>) {
    let _ = writeln!(std::io::stdout(), "{}", printable(text.as_ref()));
}

pub fn say_json(json: &serde_json::Value) {
    let _ = writeln!(std::io::stdout(), "{json:#}");
}

/// Escapes what a terminal would take as a command.
pub fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for letter in text.replace("\r\n", "\n").chars() {
        match letter {
            _ if letter.is_control() && !"\n\t".contains(letter) => {
                printable.extend(letter.escape_default())
            }
            _ => printable.push(letter),
        }
    }
    printable
}

pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}
