//! Reads the numbers in a text, as people type them and as transcripts spell them in English.

use std::ops::Range;

/// The longest gap, in characters, within one number.
const MAX_GAP: usize = 6;

/// A long run, such as a table of figures, is read in windows of this many groups.
const WINDOW: usize = 1024;

/// A window has this many groups on each side that are there only as the others' surroundings.
const MARGIN: usize = 48;

/// Digits with nothing between them, or the words for them.
pub struct Group {
    pub span: Range<usize>,
    pub digits: Vec<u8>,
    pub is_spelled: bool,
}

impl Group {
    /// Whether it is a digit or two of a number that is being read out.
    pub fn is_dictated(&self) -> bool {
        self.digits.len() == 1
            || self.is_spelled && (self.digits.len() == 2 || self.digits[0] == self.digits[1])
    }

    pub fn value(&self) -> i64 {
        self.digits.iter().take(18).fold(0, |value, digit| value * 10 + i64::from(*digit))
    }
}

pub fn length(groups: &[Group]) -> usize {
    groups.iter().map(|group| group.digits.len()).sum()
}

pub fn digits(groups: &[Group]) -> Vec<u8> {
    groups.iter().flat_map(|group| &group.digits).copied().collect()
}

pub fn span(groups: &[Group]) -> Range<usize> {
    groups[0].span.start..groups[groups.len() - 1].span.end
}

pub fn gap<'a>(text: &'a str, one: &Group, next: &Group) -> &'a str {
    &text[one.span.end..next.span.start]
}

/// Whether only one mark stands between two groups, as in `12-34`.
pub fn are_tied(text: &str, one: &Group, next: &Group) -> bool {
    matches!(gap(text, one, next), "-" | "." | "," | "/" | "_")
}

/// `run` with its typed groups cut in two at each of the `seams` that lies within one.
pub fn cut_at(text: &str, run: &[Group], seams: &[usize]) -> Vec<Group> {
    let mut cut = Vec::with_capacity(run.len());
    for Group { span, digits, is_spelled } in run {
        let within = seams[seams.partition_point(|at| *at <= span.start)..]
            .iter()
            .take_while(|at| **at < span.end && !is_spelled);
        let (mut start, mut rest) = (span.start, &digits[..]);
        for &end in within {
            let taken;
            (taken, rest) = rest.split_at(text[start..end].chars().count());
            cut.push(Group { span: start..end, digits: taken.into(), is_spelled: false });
            start = end;
        }
        cut.push(Group { span: start..span.end, digits: rest.into(), is_spelled: *is_spelled });
    }
    cut
}

/// Calls `found` with each run of groups that only separators keep apart, and with the part of the text in
/// which that call's finds may start. The windows of a long run overlap, and those parts do not.
pub fn each_run(text: &str, mut found: impl FnMut(&[Group], Range<usize>)) {
    // `joint` is where the gap after the run begins, and `repeat` is a "double" or a "triple".
    let (mut run, mut joint, mut repeat) = (Vec::<Group>::new(), 0, None);
    let (mut end, mut from) = (0, 0);
    while let Some(span) = next_word(
        text,
        if run.is_empty() && repeat.is_none() { next_start(text, end) } else { end },
    ) {
        end = span.end;
        let (word, gap) = (&text[span.clone()], &text[joint..span.start]);
        let is_pause = matches!(word, "and" | "then") && run.last().is_some_and(Group::is_dictated);
        let read = if is_pause { Some(Word::Filler) } else { read(word) };
        if (!run.is_empty() || repeat.is_some()) && (read.is_none() || !is_separator(gap)) {
            if !run.is_empty() {
                found(&run, from..text.len());
            }
            run.clear();
            repeat = None;
        } else if run.len() == WINDOW {
            let to = run[WINDOW - MARGIN].span.start;
            found(&run, std::mem::replace(&mut from, to)..to);
            run.drain(..WINDOW - 2 * MARGIN);
        }
        joint = span.end;
        let last = run.last_mut().filter(|last| last.is_spelled && matches!(gap, " " | "-"));
        match (read, repeat.take(), last) {
            (None | Some(Word::Filler), ..) => {}
            (Some(Word::Repeat(times)), ..) => repeat = Some((span.start, times)),
            (Some(Word::Spelled(digit @ 0..10)), Some((start, times)), _) => run.push(Group {
                span: start..span.end,
                digits: vec![digit; times],
                is_spelled: true,
            }),
            (Some(Word::Spelled(unit @ 1..10)), _, Some(last))
                if matches!(last.digits[..], [2..10, 0]) =>
            {
                (last.span.end, last.digits[1]) = (span.end, unit)
            }
            (Some(Word::Zeros(zeros)), _, Some(last)) => {
                last.digits.resize(last.digits.len() + zeros, 0);
                last.span.end = span.end;
            }
            (Some(Word::Zeros(_)), ..) => {}
            (Some(Word::Spelled(value)), ..) => {
                let digits = if value < 10 { vec![value] } else { vec![value / 10, value % 10] };
                run.push(Group { span, digits, is_spelled: true });
            }
            (Some(Word::Typed), ..) => run.push(Group {
                span,
                digits: word.chars().filter_map(digit).collect(),
                is_spelled: false,
            }),
        }
    }
    if !run.is_empty() {
        found(&run, from..text.len());
    }
}

/// The stretches of a run that are left without its dates and amounts. Counting leaves none.
pub fn without_dates_and_amounts<'a>(text: &str, run: &'a [Group]) -> Vec<&'a [Group]> {
    let step = |pair: &[Group]| pair[1].value() - pair[0].value();
    if run.len() > 4 && step(run) != 0 && run.windows(2).all(|pair| step(pair) == step(run)) {
        return Vec::new();
    }
    let (mut stretches, mut start, mut end) = (Vec::new(), 0, 0);
    for tied in run.chunk_by(|one, next| are_tied(text, one, next)) {
        if is_date(text, tied) || is_amount(text, tied) {
            stretches.push(&run[start..end]);
            start = end + tied.len();
        }
        end += tied.len();
    }
    stretches.push(&run[start..]);
    stretches.retain(|stretch| !stretch.is_empty());
    stretches
}

fn is_date(text: &str, tied: &[Group]) -> bool {
    let is_day = |it: &Group| it.digits.len() <= 2 && (1..=31).contains(&it.value());
    let is_year = |it: &Group| it.digits.len() == 2 || (1900..2200).contains(&it.value());
    let has_month = |one: &Group, other: &Group| {
        is_day(one) && is_day(other) && one.value().min(other.value()) <= 12
    };
    match tied {
        _ if tied.iter().any(|group| group.is_spelled) => false,
        [one, two, three] if gap(text, one, two) != "," => {
            has_month(one, two) && is_year(three)
                || one.digits.len() == 4 && is_year(one) && has_month(two, three)
        }
        [month, year] => gap(text, month, year) == "/" && has_month(month, month) && is_year(year),
        _ => false,
    }
}

fn is_amount(text: &str, tied: &[Group]) -> bool {
    let [.., whole, fraction] = tied else { return false };
    let point = gap(text, whole, fraction);
    if point == "," && tied[0].digits.len() <= 3 && tied[1..].iter().all(|it| it.digits.len() == 3)
    {
        return true;
    }
    (point == "." && whole.digits.len() != fraction.digits.len() || fraction.digits.len() == 2)
        && matches!(point, "." | ",")
        && length(tied) - fraction.digits.len() < 13
        && (tied.len() == 2 || gap(text, &tied[0], &tied[1]) != point)
}

pub enum Word {
    Typed,
    Spelled(u8),
    /// "Hundred" and "thousand".
    Zeros(usize),
    Repeat(usize),
    /// What people say between groups.
    Filler,
}

/// `word` is one of [`words`].
pub fn read(word: &str) -> Option<Word> {
    if word.starts_with(|first| digit(first).is_some()) {
        return Some(Word::Typed);
    }
    let mut lower = [0; 9];
    let lower = lower.get_mut(..word.len())?;
    lower.iter_mut().zip(word.bytes()).for_each(|(to, from)| *to = from.to_ascii_lowercase());
    Some(Word::Spelled(match &*lower {
        b"zero" | b"oh" | b"o" | b"nought" => 0,
        b"one" => 1,
        b"two" => 2,
        b"three" => 3,
        b"four" => 4,
        b"five" => 5,
        b"six" => 6,
        b"seven" => 7,
        b"eight" => 8,
        b"nine" => 9,
        b"ten" => 10,
        b"eleven" => 11,
        b"twelve" => 12,
        b"thirteen" => 13,
        b"fourteen" => 14,
        b"fifteen" => 15,
        b"sixteen" => 16,
        b"seventeen" => 17,
        b"eighteen" => 18,
        b"nineteen" => 19,
        b"twenty" => 20,
        b"thirty" => 30,
        b"forty" => 40,
        b"fifty" => 50,
        b"sixty" => 60,
        b"seventy" => 70,
        b"eighty" => 80,
        b"ninety" => 90,
        b"hundred" => return Some(Word::Zeros(2)),
        b"thousand" => return Some(Word::Zeros(3)),
        b"double" => return Some(Word::Repeat(2)),
        b"triple" | b"treble" => return Some(Word::Repeat(3)),
        b"quadruple" => return Some(Word::Repeat(4)),
        b"dash" | b"hyphen" | b"space" | b"er" | b"uh" | b"um" => return Some(Word::Filler),
        _ => return None,
    }))
}

/// Where each run of ASCII letters lies, and each run of digits.
pub fn words(text: &str) -> impl Iterator<Item = Range<usize>> {
    std::iter::successors(next_word(text, 0), |last| next_word(text, last.end))
}

fn next_word(text: &str, mut from: usize) -> Option<Range<usize>> {
    let bytes = text.as_bytes();
    loop {
        let start =
            from + bytes[from..].iter().position(|it| it.is_ascii_alphanumeric() || *it >= 0xc0)?;
        let rest = &text[start..];
        let length = match bytes[start].is_ascii_alphabetic() {
            true => rest.bytes().position(|it| !it.is_ascii_alphabetic()),
            false => rest.find(|it| digit(it).is_none()),
        };
        match length.unwrap_or(rest.len()) {
            0 => from = start + 1,
            length => return Some(start..start + length),
        }
    }
}

/// Skips to the first place at which a number could start. Most of a text is passed over here.
fn next_start(text: &str, from: usize) -> usize {
    /// For each first letter, a bit for each second one that a number's word has. A lone "o" has bit 0.
    const SECOND: [u32; 32] = {
        let (pairs, mut table, mut at) =
            (b"do ei el fi fo ni no o` oh on qu se si te th tr tw ze ", [0; 32], 0);
        while at < pairs.len() {
            table[pairs[at] as usize % 32] |= 1 << (pairs[at + 1] % 32);
            at += 3;
        }
        table
    };
    let (bytes, mut at) = (text.as_bytes(), from);
    let letter =
        |at: usize| bytes.get(at).filter(|it| it.is_ascii_alphabetic()).map_or(0, |it| it % 32);
    while let Some(&byte) = bytes.get(at) {
        if byte.is_ascii_alphabetic() {
            if SECOND[usize::from(byte % 32)] >> letter(at + 1) & 1 == 1 {
                break;
            }
            at += 1;
            while bytes.get(at).is_some_and(u8::is_ascii_alphabetic) {
                at += 1;
            }
        } else if byte.is_ascii_digit() || byte >= 0xc0 {
            break;
        } else {
            at += 1;
        }
    }
    at
}

/// In ASCII, Arabic, Persian or Devanagari.
pub fn digit(letter: char) -> Option<u8> {
    let zero = match letter {
        '0'..='9' => '0',
        '٠'..='٩' => '٠',
        '۰'..='۹' => '۰',
        '०'..='९' => '०',
        _ => return None,
    };
    Some((letter as u32 - zero as u32) as u8)
}

pub fn is_separator(gap: &str) -> bool {
    // A URL has a plus sign for a space.
    gap == "+" || gap.chars().nth(MAX_GAP).is_none() && gap.chars().all(separates)
}

pub fn separates(it: char) -> bool {
    it.is_whitespace()
        || matches!(it, '-' | '.' | ',' | '/' | '_' | '|' | '(' | ')' | '*' | '·' | '…' | '−')
        || matches!(it, '\u{ad}' | '\u{200b}'..='\u{2015}' | '\u{2060}' | '\u{feff}')
}

/// As in `ORD-415-555-0132`, `#0123456789` and `$0123456789`.
pub fn is_part_of_a_code(text: &str, span: &Range<usize>) -> bool {
    let before = &text[..span.start];
    before.ends_with(['#', '$', '€', '£', '¥', '=', '/'])
        || before.trim_end_matches(['-', '_']).ends_with(|it: char| it.is_ascii_alphabetic())
        || text[span.end..].starts_with(|it: char| it.is_ascii_alphabetic() && it != 'x')
}
