//! Joins adjacent text parts for a guard, and shares the guard's text out among them again.

use std::ops::Range;

use super::alignment::changes;
use super::part::{Content, Part};

/// The parts as a guard sees them, each with the range of `parts` that it stands for.
pub fn joined(parts: &[Part]) -> Vec<(Range<usize>, Part)> {
    let mut start = 0;
    let join = |run: &[Part]| {
        start += run.len();
        let part = match run {
            [only] => only.clone(),
            _ => {
                let texts = run.iter().filter_map(quoted).map(|it| &it[1..it.len() - 1]);
                let pieces = [&b"\""[..]].into_iter().chain(texts).chain([&b"\""[..]]);
                run[0].with_quoted(&Vec::from_iter(pieces).concat())
            }
        };
        (start - run.len()..start, part)
    };
    runs(parts).map(join).collect()
}

/// For each of `parts`, the index of the joined part that it is in.
pub fn indexes(parts: &[Part]) -> impl Iterator<Item = usize> {
    runs(parts).enumerate().flat_map(|(index, run)| std::iter::repeat_n(index, run.len()))
}

fn runs(parts: &[Part]) -> impl Iterator<Item = &[Part]> {
    parts.chunk_by(|one, next| quoted(one).and(quoted(next)).is_some())
}

fn quoted(part: &Part) -> Option<&[u8]> {
    if let Content::Text(quoted) = &part.content { Some(quoted) } else { None }
}

/// What becomes of each of these text parts when their joined text becomes `text`: each keeps what
/// did not change, so that separate messages stay separate. None is for a part that loses all its text.
pub fn split(parts: &[Part], text: &str) -> Vec<Option<Part>> {
    let own = Vec::from_iter(parts.iter().map(|part| part.text().unwrap_or_default()));
    let share = |((part, own), share): ((&Part, &String), &str)| match share {
        _ if share == own => Some(part.clone()),
        "" if !text.is_empty() => None,
        _ => Some(part.with_text(share)),
    };
    parts.iter().zip(&own).zip(shares(&own, text)).map(share).collect()
}

/// Cuts `text` into one slice for each of `pieces`. A change goes to the piece in which it ends.
fn shares<'a>(pieces: &[String], text: &'a str) -> Vec<&'a str> {
    if pieces.len() == 1 {
        return vec![text];
    }
    let whole = pieces.concat();
    let mut changes = changes(whole.as_bytes(), text.as_bytes()).peekable();
    // Where the piece ends in `whole`, where its share starts in `text`, and where the last change ended in each.
    let (mut end, mut start, mut passed) = (0, 0, (0, 0));
    let mut shares = Vec::with_capacity(pieces.len());
    for piece in &pieces[..pieces.len() - 1] {
        end += piece.len();
        while let Some((old, new)) = changes.next_if(|(old, _)| old.end <= end) {
            passed = (old.end, new.end);
        }
        let cut = match changes.peek() {
            Some((old, new)) if old.start < end => new.start,
            _ => passed.1 + end - passed.0,
        };
        let cut = text.floor_char_boundary(cut);
        shares.push(&text[std::mem::replace(&mut start, cut)..cut]);
    }
    shares.push(&text[start..]);
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_piece_keeps_what_did_not_change() {
        let pieces = ["Your card is 41", "11 11", "11.", "So: card 4111 1111 was charged."];
        let masked = "Your card is [number].So: card [number] was charged.";
        let expected = ["Your card is ", "", "[number].", "So: card [number] was charged."];
        assert_eq!(shares(&pieces.map(String::from), masked), expected);
        assert_eq!(shares(&["one ", "two"].map(String::from), "Withheld."), ["", "Withheld."]);
    }

    #[test]
    fn the_lines_of_a_long_log_stay_in_their_pieces() {
        let lines = |address: &dyn Fn(usize) -> String| {
            Vec::from_iter(
                (0..20_000).map(|it| format!("12:00:{it} login by {} ok\n", address(it))),
            )
        };
        let (old, new) =
            (lines(&|it| format!("user{it}@mail.example")), lines(&|_| "[e-mail address]".into()));
        assert!(shares(&old, &new.concat()) == new);
    }

    #[test]
    fn the_shares_always_add_up_to_the_new_text() {
        let mut random = fastrand::Rng::with_seed(12);
        let mut text = |most| {
            let length = random.usize(..most);
            String::from_iter((0..length).filter_map(|_| random.choice(['a', 'b', 'é', '😀'])))
        };
        for _ in 0..2000 {
            let (pieces, new) = ([text(9), text(9), text(3), text(9)], text(30));
            assert_eq!(shares(&pieces, &new).concat(), new);
            assert_eq!(shares(&pieces, &pieces.concat()), pieces);
        }
    }
}
