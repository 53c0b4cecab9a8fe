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
    /// Letter case, the amount of white space and a closing full stop make no difference. None if the
    /// answer lacks the field.
    pub fn accepts(&self, answer: &str, expected: &[String]) -> Option<bool> {
        let answer = plain(&self.field_of(answer)?);
        Some(expected.iter().map(|it| plain(it)).any(|expected| match self.matching {
            Matching::Exact => answer == expected || is_same_json(&answer, &expected),
            Matching::Contains => answer.match_indices(&expected).any(|(at, found)| {
                let (before, after) = (&answer[..at], &answer[at + found.len()..]);
                let is_negated =
                    before.ends_with('-') && found.starts_with(|it: char| it.is_ascii_digit());
                !is_negated
                    && !runs_on(found.chars().next(), before.chars().rev())
                    && !runs_on(found.chars().next_back(), after.chars())
            }),
        }))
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
    composed(
        &Some(words.trim_end_matches(['.', '。']))
            .filter(|it| !it.is_empty())
            .unwrap_or(&words)
            .to_lowercase(),
    )
}

/// The order of keys, and whether 7 is written 7.0, make no difference.
fn is_same_json(a: &str, b: &str) -> bool {
    match (a.parse(), b.parse()) {
        (Ok(Value::Number(a)), Ok(Value::Number(b))) if a.is_f64() != b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Ok(a), Ok(b)) => a == b,
        _ => false,
    }
}

/// Whether the word or number that ends in `edge` goes on into the text `beyond` it.
fn runs_on(edge: Option<char>, mut beyond: impl Iterator<Item = char>) -> bool {
    // Chinese, Japanese and Thai put nothing between words.
    let is_unspaced = |it: char| matches!(it, '\u{e00}'..='\u{e7f}' | '\u{3000}'..='\u{9fff}');
    let is_letter = |it: char| (it.is_alphanumeric() || it == '_') && !is_unspaced(it);
    match (edge.filter(|it| is_letter(*it)), beyond.next(), beyond.next()) {
        (Some(_), Some('-'), Some(next)) => is_letter(next),
        (Some(edge), Some('.' | ','), Some(next)) => edge.is_ascii_digit() && next.is_ascii_digit(),
        (Some(_), Some(next), _) => is_letter(next),
        _ => false,
    }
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
            (Contains, None, "-5, 3.5 or 5,000", "5", false),
            (Contains, None, "It is 5.", "5", true),
            (Contains, None, "not-approved", "approved", false),
            (Contains, None, "答案是退款。", "退款", true),
            (Exact, None, "7.0", "7", true),
            (Exact, None, r#"{"a": 1, "b": 2}"#, r#"{"b":2,"a":1}"#, true),
        ] {
            let grading = Grading { matching, field: field.map(String::from) };
            assert_eq!(grading.accepts(answer, &[expected.into()]), Some(is_right), "{answer}");
        }
        let grading = Grading { matching: Exact, field: Some("a".into()) };
        assert_eq!(grading.accepts("7", &["7".into()]), None);
    }
}
