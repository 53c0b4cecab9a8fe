//! Whether an answer is one that a task expects.

use serde::Serialize;
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

#[derive(Debug, Clone, Copy, Default, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Matching {
    /// The whole answer
    #[default]
    Exact,
    /// Any whole word or words in it
    Contains,
}

#[derive(Debug, Serialize)]
pub struct Grading {
    pub matching: Matching,
    /// For answers that are JSON, the path of the value that counts, such as `decision.action`.
    pub field: Option<String>,
}

impl Grading {
    /// Letter case, the amount of white space and a closing full stop make no difference.
    pub fn accepts(&self, answer: &str, expected: &[String]) -> bool {
        let Some(answer) = self.field_of(answer).as_deref().map(plain) else { return false };
        let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        expected.iter().map(|it| plain(it)).any(|expected| match self.matching {
            Matching::Exact => answer == expected,
            Matching::Contains => answer.match_indices(&expected).any(|(at, _)| {
                !answer[..at].ends_with(is_in_word)
                    && !answer[at + expected.len()..].starts_with(is_in_word)
            }),
        })
    }

    /// The JSON may be the whole answer or, as when a data part follows some text, a line of it.
    fn field_of(&self, answer: &str) -> Option<String> {
        let Some(field) = &self.field else { return Some(answer.to_owned()) };
        let pointer = format!("/{}", field.replace('.', "/"));
        let find = |json: &str| Some(text_of(json.parse::<Value>().ok()?.pointer(&pointer)?));
        [answer].into_iter().chain(answer.lines()).find_map(find)
    }
}

pub fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// An accent is one character or two, depending on where it was typed.
pub fn composed(text: &str) -> String {
    text.nfc().collect()
}

fn plain(text: &str) -> String {
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    composed(&words.trim_end_matches('.').to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_are_graded_by_their_words() {
        use Matching::{Contains, Exact};
        for (matching, field, answer, expected, is_right) in [
            (Exact, None, " Order_Part.\n", "order_part", true),
            (Exact, None, "cafe\u{301}", "Café", true),
            (Exact, None, "do order_part", "order_part", false),
            (Contains, None, "I would order_part, today", "order_part", true),
            (Contains, None, "reorder_part", "order_part", false),
            (Contains, None, "142", "42", false),
            (Exact, Some("a.b"), "Here:\n{\"a\": {\"b\": 7}}", "7", true),
            (Exact, Some("a"), "7", "7", false),
        ] {
            let grading = Grading { matching, field: field.map(String::from) };
            assert_eq!(grading.accepts(answer, &[expected.into()]), is_right, "{answer}");
        }
    }
}
