//! A JSON reader that reports where values lie instead of building them.

use std::borrow::Cow;
use std::ops::Range;

use bytes::Bytes;

/// How deeply arrays and objects may nest.
const MAX_DEPTH: usize = 128;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{problem} at byte {offset}")]
pub struct SyntaxError {
    problem: &'static str,
    offset: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Object,
    Array,
    String,
    Number,
    Boolean,
    Null,
}

/// An object's key, and where the member starts.
pub struct Key<'a> {
    pub name: Cow<'a, str>,
    pub start: usize,
}

#[derive(Clone)]
pub struct Scanner<'a> {
    source: &'a Bytes,
    position: usize,
    depth: usize,
    check_strings: bool,
}

impl<'a> Scanner<'a> {
    pub fn new(source: &'a Bytes) -> Self {
        Self { source, position: 0, depth: 0, check_strings: true }
    }

    /// A scanner that skips strings without looking inside, for JSON that is only relayed.
    pub fn trusting(source: &'a Bytes) -> Self {
        Self { check_strings: false, ..Self::new(source) }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    /// The source from `start` to the end of the value just read.
    pub fn since(&self, start: usize) -> Bytes {
        self.source.slice(start..self.position)
    }

    pub fn starts_with(&self, start: usize, text: &[u8]) -> bool {
        self.source[start..].starts_with(text)
    }

    /// The kind of the next value, which stays unread.
    pub fn kind(&mut self) -> Result<Kind, SyntaxError> {
        match self.peek() {
            Some(b'{') => Ok(Kind::Object),
            Some(b'[') => Ok(Kind::Array),
            Some(b'"') => Ok(Kind::String),
            Some(b'-' | b'0'..=b'9') => Ok(Kind::Number),
            Some(b't' | b'f') => Ok(Kind::Boolean),
            Some(b'n') => Ok(Kind::Null),
            _ => Err(self.error("expected a value")),
        }
    }

    /// Calls `member` for each key; it must read or skip the value.
    pub fn object<E: From<SyntaxError>>(
        &mut self,
        mut member: impl FnMut(&mut Self, Key<'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.sequence(b'{', b'}', |scanner| {
            scanner.peek();
            let start = scanner.position;
            let name = scanner.string()?;
            scanner.expect(b':', "expected `:`")?;
            member(scanner, Key { name, start })
        })
    }

    /// Calls `item` for each element; it must read or skip it.
    pub fn array<E: From<SyntaxError>>(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        self.sequence(b'[', b']', item)
    }

    pub fn string(&mut self) -> Result<Cow<'a, str>, SyntaxError> {
        let quoted = &self.source[self.skip_string(false)?];
        let inner = &quoted[1..quoted.len() - 1];
        let text = if inner.iter().any(|&byte| byte == b'\\' || byte < b' ') {
            serde_json::from_slice(quoted).map(Cow::Owned).ok()
        } else {
            str::from_utf8(inner).map(Cow::Borrowed).ok()
        };
        text.ok_or_else(|| self.error("a string that is not valid Unicode text ends"))
    }

    /// The next string with its quotes and escapes, unchecked. The caller vouches for its content.
    pub fn unchecked_string(&mut self) -> Result<Bytes, SyntaxError> {
        self.skip_string(false).map(|span| self.source.slice(span))
    }

    /// The next string without its quotes, if it is just the plain characters that `length` finds
    /// at its start. Otherwise it stays unread.
    pub fn plain_string(&mut self, length: impl FnOnce(&[u8]) -> usize) -> Option<Bytes> {
        self.peek().filter(|byte| *byte == b'"')?;
        let start = self.position + 1;
        let end = start + length(&self.source[start..]);
        self.source.get(end).filter(|byte| **byte == b'"')?;
        self.position = end + 1;
        Some(self.source.slice(start..end))
    }

    /// The next value, as it was written.
    pub fn value(&mut self) -> Result<Bytes, SyntaxError> {
        self.peek();
        let start = self.position;
        self.skip()?;
        Ok(self.since(start))
    }

    pub fn skip(&mut self) -> Result<(), SyntaxError> {
        match self.kind()? {
            Kind::Object => self.object(|scanner, _| scanner.skip()),
            Kind::Array => self.array(Self::skip),
            Kind::String => self.skip_string(self.check_strings).map(drop),
            Kind::Number => self.skip_number(),
            Kind::Boolean | Kind::Null => self.skip_word(),
        }
    }

    /// Confirms that nothing follows.
    pub fn end(&mut self) -> Result<(), SyntaxError> {
        match self.peek() {
            None => Ok(()),
            Some(_) => Err(self.error("expected the end of the JSON text")),
        }
    }

    fn sequence<E: From<SyntaxError>>(
        &mut self,
        open: u8,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        self.expect(open, if open == b'{' { "expected an object" } else { "expected an array" })?;
        if self.depth == MAX_DEPTH {
            return Err(self.error("nesting passes the limit of 128 levels").into());
        }
        self.depth += 1;
        if self.peek() != Some(close) {
            item(self)?;
            while self.peek() == Some(b',') {
                self.position += 1;
                item(self)?;
            }
        }
        self.depth -= 1;
        Ok(self.expect(close, "expected `,` or a closing bracket")?)
    }

    fn skip_string(&mut self, check: bool) -> Result<Range<usize>, SyntaxError> {
        self.expect(b'"', "expected a string")?;
        let start = self.position - 1;
        loop {
            let rest = self.source.get(self.position..).unwrap_or_default();
            let Some(length) = memchr::memchr2(b'"', b'\\', rest) else {
                return Err(self.error("an unterminated string"));
            };
            if check {
                self.check_text(&rest[..length])?;
            }
            self.position += length + 1;
            if rest[length] == b'"' {
                return Ok(start..self.position);
            }
            self.position += if check { self.escape_length()? } else { 1 };
        }
    }

    fn check_text(&self, text: &[u8]) -> Result<(), SyntaxError> {
        // A minimum has no early exit, so it compiles to vector instructions.
        if text.iter().fold(u8::MAX, |least, &byte| least.min(byte)) < b' ' {
            return Err(self.error("an unescaped control character in the string"));
        }
        str::from_utf8(text).map(drop).map_err(|_| self.error("invalid UTF-8 in the string"))
    }

    /// How many bytes follow the backslash. Half a surrogate pair is refused, because readers
    /// disagree on what it means.
    fn escape_length(&self) -> Result<usize, SyntaxError> {
        let rest = &self.source[self.position..];
        let unit = |at: usize| {
            let digits = rest.get(at..at + 4)?;
            digits
                .iter()
                .try_fold(0, |unit, &digit| Some(unit * 16 + char::from(digit).to_digit(16)?))
        };
        let low_half = || rest.get(5..7) == Some(b"\\u") && matches!(unit(7), Some(0xDC00..0xE000));
        match (rest.first(), unit(1)) {
            (Some(b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't'), _) => Ok(1),
            (Some(b'u'), Some(0xD800..0xDC00)) if low_half() => Ok(11),
            (Some(b'u'), Some(0..0xD800 | 0xE000..)) => Ok(5),
            _ => Err(self.error("an invalid escape")),
        }
    }

    fn skip_number(&mut self) -> Result<(), SyntaxError> {
        self.eat(b"-");
        if !self.eat(b"0") {
            self.skip_digits()?;
        }
        if self.eat(b".") {
            self.skip_digits()?;
        }
        if self.eat(b"eE") {
            self.eat(b"+-");
            self.skip_digits()?;
        }
        Ok(())
    }

    fn skip_digits(&mut self) -> Result<(), SyntaxError> {
        let digits = self.source[self.position..].iter().take_while(|b| b.is_ascii_digit()).count();
        self.position += digits;
        if digits == 0 { Err(self.error("expected a digit")) } else { Ok(()) }
    }

    fn skip_word(&mut self) -> Result<(), SyntaxError> {
        let rest = &self.source[self.position..];
        let word = ["true", "false", "null"].into_iter().find(|w| rest.starts_with(w.as_bytes()));
        self.position += word.ok_or_else(|| self.error("expected a value"))?.len();
        Ok(())
    }

    fn eat(&mut self, any_of: &[u8]) -> bool {
        let found = self.source.get(self.position).is_some_and(|byte| any_of.contains(byte));
        self.position += usize::from(found);
        found
    }

    fn peek(&mut self) -> Option<u8> {
        loop {
            match self.source.get(self.position) {
                Some(b' ' | b'\t' | b'\r' | b'\n') => self.position += 1,
                other => return other.copied(),
            }
        }
    }

    fn expect(&mut self, byte: u8, problem: &'static str) -> Result<(), SyntaxError> {
        if self.peek() != Some(byte) {
            return Err(self.error(problem));
        }
        self.position += 1;
        Ok(())
    }

    fn error(&self, problem: &'static str) -> SyntaxError {
        SyntaxError { problem, offset: self.position }
    }
}

/// Whether `json` is large and mostly structure, which takes fifty times as long to read as text or
/// base64 does. It looks at a few places, chosen at random so that no sender can avoid them.
pub fn is_dense(json: &[u8]) -> bool {
    const LARGE: usize = 256 << 10;
    const SAMPLES: usize = 32;
    const SAMPLE_BYTES: usize = 128;
    /// About a millisecond's work.
    const MOST_TOKENS: usize = 50_000;

    if json.len() < LARGE {
        return false;
    }
    let tokens = json.chunks_exact(json.len() / SAMPLES).map(|stretch| {
        let sample = &stretch[fastrand::usize(..stretch.len() - SAMPLE_BYTES)..][..SAMPLE_BYTES];
        // Not a match, whose branches would be mispredicted on every other digit of base64.
        let is_token = |&byte: &u8| (byte == b',') | (byte | 0x20 == b'{') | (byte == b'\\');
        usize::from(sample.iter().fold(0u8, |count, byte| count + u8::from(is_token(byte))))
    });
    tokens.sum::<usize>() * (json.len() / (SAMPLES * SAMPLE_BYTES)) > MOST_TOKENS
}
