//! Cuts a long message into passages, since one vector for it all would be that of its small talk.

/// A message of up to this many words is compared whole, and a longer sentence in overlapping pieces.
const WORDS: usize = 24;

/// A shorter sentence goes with the next, since a word or two would match a skill's name by chance.
const LEAST_WORDS: usize = 4;

/// Each costs a call to the embedder, and a decision may wait only 64 times.
const MOST: usize = 32;

pub fn of(text: &str) -> Vec<String> {
    let words = Vec::from_iter(text.split_whitespace());
    if words.len() <= WORDS {
        return vec![text.into()];
    }
    let (mut passages, mut start) = (Vec::new(), 0);
    for end in 1..=words.len() {
        let ends_sentence = words[end - 1].ends_with(['.', '?', '!']) && end - start >= LEAST_WORDS;
        if ends_sentence || end == words.len() {
            passages.extend(pieces(&words[start.min(end - LEAST_WORDS.min(end))..end]));
            start = end;
        }
    }
    // Of too many, questions are kept first, and then what is nearest to either end.
    let last = passages.len() - 1;
    let mut ranked = Vec::from_iter(passages.into_iter().enumerate());
    ranked
        .sort_by_key(|(at, words)| (!words[words.len() - 1].ends_with('?'), (last - at).min(*at)));
    ranked.into_iter().take(MOST).map(|(_, words)| words.join(" ")).collect()
}

fn pieces<'a>(sentence: &'a [&'a str]) -> impl Iterator<Item = &'a [&'a str]> {
    let starts = (0..sentence.len().saturating_sub(WORDS / 2).max(1)).step_by(WORDS / 2);
    starts.map(|start| &sentence[start..sentence.len().min(start + WORDS)])
}
