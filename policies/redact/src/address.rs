//! Postal addresses: a street with a number, and the flat, town, postcode and country that follow it.

use std::ops::Range;

use crate::words::{self, is_among, is_capitalized, is_common};

/// Words for a street that mean little else.
const STREETS: &str = "av ave avda avenida avenue blvd boulevard calle carrer chemin crescent ct lane ln paseo piazza quai rd rkp \
    road rua rue st str strada street terrace tér u ul ulica utca viale λεωφόρος ул улица";

/// Those that name one only with a capital.
const ENGLISH_STREETS: &str =
    "circle close court dr drive gardens grove highway loop parkway pass place square way";

const STREET_ENDINGS: [&str; 24] = [
    "allee", "braut", "gade", "gasse", "gata", "gatan", "gracht", "katu", "kuja", "laan", "platz",
    "plein", "straat", "strasse", "straße", "stræde", "stræti", "tie", "vägen", "vegen", "vegur",
    "veien", "vej", "weg",
];

/// What is followed by a number within an address.
const UNITS: &str = "apartment apt box flat psc suite unit";

const STATES: &str = "AK AL AR AZ CA CO CT DC DE FL GA HI IA IL IN KS KY LA MA MD ME MI MN MO MS MT NC ND NE NH NJ \
    NM NV NY OH OK OR PA RI SC SD TN TX UT VA VT WA WI WV WY";

/// The post offices of the American forces.
const FIELD_POSTS: &str = "apo dpo fpo";

/// What stands in lower case within the name of a street or a town.
const PARTICLES: &str =
    "am an and d da das de dei del della der des di do dos du la le les nad sur upon van";

/// What says within a few words that an address follows, and what may just as well lead up to something else.
const CUES: &str = "address addresses corner live lived lives located side";
const WEAK_CUES: &str = "arrived deliver delivered meet moved return send sent ship shipped";

/// What a key for a piece of an address holds, without its marks.
const KEYS: &str =
    "addressline housenumber postalcode postcode street streetaddress streetname zipcode";

/// In words, how far an address reaches before and after what gives it away.
const BEFORE: usize = 10;
const AFTER: usize = 16;

struct Text<'a> {
    text: &'a str,
    words: Vec<Range<usize>>,
    places: &'a [Range<usize>],
    is_caseless: bool,
}

/// `key` is what the text stands under, if it is a value in JSON. `places` are the recognizer's, in order.
pub fn find(text: &str, key: &str, places: &[Range<usize>]) -> Vec<Range<usize>> {
    if words::is_under(text, key, KEYS) {
        return Vec::from_iter(Some(0..text.len()));
    }
    let text = Text {
        text,
        words: words::of(text),
        places,
        is_caseless: !text.contains(char::is_uppercase),
    };
    let (mut found, mut next) = (Vec::new(), 0);
    while let Some(anchor) = (next..text.words.len()).find_map(|at| text.anchor(at)) {
        let (first, last) = (text.first(anchor.start, next), text.last(anchor.end - 1));
        found.push(text.words[first].start..text.words[last].end);
        next = last + 1;
    }
    found
}

impl Text<'_> {
    fn word(&self, at: usize) -> &str {
        self.words.get(at).map_or("", |it| &self.text[it.clone()])
    }

    /// What stands before a word.
    fn gap(&self, at: usize) -> &str {
        let before = at.checked_sub(1).and_then(|it| self.words.get(it));
        before
            .zip(self.words.get(at))
            .map_or("\n\n\n", |(before, it)| &self.text[before.end..it.start])
    }

    /// A house number or a postcode, and no time, price or piece of a longer number.
    fn is_number(&self, at: usize) -> bool {
        let is_tied = |gap: usize, other: usize| {
            matches!(self.gap(gap), "." | "," | ":")
                && self.word(other).starts_with(char::is_numeric)
        };
        let word = self.word(at);
        word.starts_with(char::is_numeric)
            && (word.len() <= 6 || (word.len() == 10 && word.find('-') == Some(5)))
            && !self.gap(at).ends_with(['$', '£', '€', '+', '('])
            && !is_tied(at, at.wrapping_sub(1))
            && !is_tied(at + 1, at + 1)
    }

    fn is_place(&self, at: usize) -> bool {
        let Some(word) = self.words.get(at) else { return false };
        self.places
            .get(self.places.partition_point(|it| it.end <= word.start))
            .is_some_and(|it| it.start < word.end)
    }

    fn is_street(&self, at: usize) -> bool {
        let word = self.word(at);
        let has_ending = || {
            let word = word.to_lowercase();
            STREET_ENDINGS.iter().any(|it| word.len() > it.len() + 3 && word.ends_with(it))
        };
        (is_among(word, STREETS)
            && (word.len() > 2 || is_capitalized(word) || self.gap(at + 1).starts_with('.')))
            || (is_capitalized(word)
                && (is_among(word, ENGLISH_STREETS) || is_among(word, "plaza via") || has_ending()))
    }

    /// Whether it could be part of the name of a street or a town.
    fn is_proper(&self, at: usize) -> bool {
        let word = self.word(at);
        let is_state = word.len() == 2 && word.bytes().all(|it| it.is_ascii_uppercase());
        let is_foreign = word.starts_with(char::is_alphabetic) && !word.is_ascii();
        let names_street = || {
            word.starts_with(char::is_alphabetic)
                && ["avenue", "road", "street"].contains(&self.word(at + 1))
        };
        self.is_place(at)
            || self.is_street(at)
            || ((is_capitalized(word) || self.is_caseless || is_foreign || names_street())
                && (!is_common(word) || word == "New" || is_state))
    }

    /// Whether only a space, or an abbreviation's full stop, comes before a word.
    fn is_near(&self, at: usize) -> bool {
        let before = self.word(at.wrapping_sub(1));
        let is_short = before.chars().count() <= 4
            && (!before.starts_with(char::is_numeric)
                || self.is_number(at)
                || is_among(self.word(at), UNITS));
        let gap = self.gap(at);
        gap.len() <= 4
            && (gap.trim_matches([' ', '#', '/']).is_empty()
                || (is_short && gap.trim_end_matches(' ') == "."))
    }

    /// The words around a number that show it to be part of an address.
    fn anchor(&self, at: usize) -> Option<Range<usize>> {
        if is_among(self.word(at), FIELD_POSTS)
            && is_among(self.word(at + 1), "aa ae ap")
            && self.is_number(at + 2)
        {
            return Some(at..at + 3);
        } else if !self.is_number(at) {
            return None;
        } else if self.ends_postcode(at) || self.has_unit(at) {
            return Some(at - 1..at + 1);
        }
        let is_in_name = |it: usize| self.is_proper(it) || self.is_particle(it);
        let after = (at + 1..at + 6).take_while(|it| self.is_near(*it) && is_in_name(*it)).count();
        let before = (at.saturating_sub(5)..at)
            .rev()
            .take_while(|it| self.is_near(it + 1) && is_in_name(*it))
            .count();
        let span = at - before..at + after + 1;
        let follows = |cues: &str| {
            (span.start.saturating_sub(6)..span.start).any(|it| is_among(self.word(it), cues))
        };
        // In English the number comes first, as it does not in "Google Drive 2".
        let is_named = |it: usize| {
            let is_plain = is_among(self.word(it), ENGLISH_STREETS);
            (self.is_street(it) || (is_plain && self.is_caseless && follows(CUES)))
                && (!is_plain || it > at + 1)
        };
        let has_street =
            span.clone().any(|it| is_named(it) && (span.len() > 2 || self.word(it).len() > 9));
        (has_street || self.is_house(at, &span, &follows)).then_some(at..at + 1)
    }

    /// Whether the number ends a British postcode, or is the ZIP code after a town and its state.
    fn ends_postcode(&self, at: usize) -> bool {
        let shape = |word: &str| {
            word.replace(|it: char| it.is_ascii_alphabetic(), "a")
                .replace(|it: char| it.is_ascii_digit(), "0")
        };
        let before = self.word(at.wrapping_sub(1));
        self.gap(at) == " "
            && match shape(self.word(at)).as_str() {
                "00000" | "00000-0000" => {
                    self.gap(at - 1) == ", " && STATES.split(' ').any(|it| it == before)
                }
                // "Q3 5PM" and "M2 8GB" have the same shape.
                "0aa" => {
                    is_among(&shape(before), "a0 a00 aa0 aa00 a0a aa0a")
                        && !is_among(&self.word(at)[1..], "am gb kb mb nd pm rd st tb th")
                }
                _ => false,
            }
    }

    /// Whether the number is a flat's or a post box's.
    fn has_unit(&self, at: usize) -> bool {
        let [before, unit] = [2, 1].map(|back| self.word(at.wrapping_sub(back)));
        let follows_number = || {
            (at.saturating_sub(8)..at)
                .any(|it| self.is_number(it) && (it + 1..at).all(|it| self.is_within(it)))
        };
        self.is_near(at)
            && (is_among(unit, "apt psc")
                || (is_among(unit, "box") && is_among(before, "o po"))
                || (is_among(unit, "suite") && follows_number()))
    }

    /// Whether a number within a `span` of names is a house's, although none of them is a word for a street.
    fn is_house(&self, at: usize, span: &Range<usize>, follows: &dyn Fn(&str) -> bool) -> bool {
        let is_year =
            self.word(at).len() == 4 && ["19", "20"].iter().any(|it| self.word(at).starts_with(it));
        if self.is_caseless
            || is_year
            || !span.clone().any(|it| self.is_proper(it) && !is_month(self.word(it)))
        {
            return false;
        }
        let has_town =
            self.is_number(span.end) || (span.start..=span.end).any(|it| self.is_place(it));
        let is_numbered_twice = span.start < at
            && self.is_near(span.start)
            && self.is_number(span.start.wrapping_sub(1));
        is_among(self.word(span.end), "st street")
            || (follows(CUES) && (span.start < at || has_town))
            || ((follows(WEAK_CUES) || is_numbered_twice) && has_town)
    }

    fn is_particle(&self, at: usize) -> bool {
        let is_proper_soon = || {
            self.is_proper(at + 1)
                || (is_among(self.word(at + 1), PARTICLES) && self.is_proper(at + 2))
        };
        is_among(self.word(at), PARTICLES)
            && self.is_near(at)
            && self.is_near(at + 1)
            && is_proper_soon()
    }

    fn belongs(&self, at: usize) -> bool {
        let is_postcode = self.word(at).len() <= 4
            && self.word(at).contains(char::is_numeric)
            && !self.word(at).contains(char::is_lowercase);
        self.is_number(at)
            || self.is_proper(at)
            || self.is_particle(at)
            || is_among(self.word(at), UNITS)
            || (is_postcode && is_capitalized(self.word(at)))
    }

    /// Whether what stands before a word may part two pieces of one address.
    fn is_within(&self, at: usize) -> bool {
        let gap = self.gap(at);
        let gap = gap
            .strip_prefix('.')
            .filter(|it| {
                self.word(at - 1).len() <= 4 && (!it.starts_with(' ') || self.is_number(at))
            })
            .unwrap_or(gap);
        // Lines may be quoted, as in a reply to an e-mail.
        let is_mark = |it: char| {
            it.is_whitespace() || ",()".contains(it) || (gap.contains('\n') && ">?".contains(it))
        };
        self.is_near(at)
            || (gap.len() < 24 && gap.matches('\n').count() <= 2 && gap.chars().all(is_mark))
    }

    /// The first word, no earlier than `least`. A line above belongs to it only if it has a number and a name.
    fn first(&self, anchor: usize, least: usize) -> usize {
        let mut first = anchor;
        for at in (anchor.saturating_sub(BEFORE).max(least)..anchor)
            .rev()
            .take_while(|it| self.belongs(*it) && self.is_within(it + 1))
        {
            let is_on_own_line = (at + 1..=first).all(|it| !self.gap(it).contains(['\n', ',']));
            let opens_sentence = !self.is_street(at)
                && !self.is_place(at)
                && !self.is_number(at + 1)
                && self.gap(at).contains(['.', '!', '?'])
                && !self.is_near(at);
            if self.is_number(at) || (is_on_own_line && !opens_sentence && !self.is_particle(at)) {
                first = at;
            }
        }
        let is_corner = first >= 3 + least
            && (first - 3..first).map(|it| self.word(it)).eq(["the", "corner", "of"]);
        if is_corner { first - 3 } else { first }
    }

    /// The last word. A later line belongs to it only if all of that line could.
    fn last(&self, anchor: usize) -> usize {
        let mut last = anchor;
        for at in anchor + 1..anchor + AFTER {
            let gap = self.gap(at);
            let is_code =
                self.word(at).len() <= 3 && gap.contains(',') && !is_common(self.word(at));
            if !(self.is_within(at) && (self.belongs(at) || is_code))
                || (gap.contains('\n') && !self.is_last_line(at))
            {
                break;
            }
            last = if self.is_particle(at) { last } else { at };
        }
        last
    }

    /// Whether the line from this word on reads as a flat, a town or a country, and not as a phone or a label.
    fn is_last_line(&self, start: usize) -> bool {
        let length = 1
            + (start + 1..start + 7)
                .take_while(|it| {
                    self.belongs(*it) && self.is_within(*it) && !self.gap(*it).contains('\n')
                })
                .count();
        let mut line = start..start + length;
        let after_blank = self.gap(start).matches('\n').count() > 1;
        let runs_on = self.gap(line.end) == " ";
        let is_phone =
            self.is_number(start) && self.is_number(start + 1) && self.is_number(start + 2)
                || (self.is_number(start) && is_among(self.word(line.end), "fax mobile office"));
        !is_phone
            && !self.gap(line.end).starts_with(':')
            && (!(after_blank || runs_on) || line.any(|it| self.is_number(it) || self.is_place(it)))
    }
}

fn is_month(word: &str) -> bool {
    is_among(
        word,
        "january february march april may june july august september october november december monday tuesday wednesday thursday friday saturday sunday",
    )
}
