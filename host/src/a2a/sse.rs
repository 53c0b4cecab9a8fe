//! Server-sent events: cutting a stream into whole ones without changing a byte, and writing one.
//!
//! A stream with a JSON value on each line is read as one with an event for each.

use bytes::{Bytes, BytesMut};

use super::call::without_mark;

const LARGE_EVENT: usize = 64 * 1024;

pub const MEDIA_TYPE: &str = "text/event-stream";

/// Whether a stream of this canonical media type has a JSON value on each line.
pub fn is_ndjson(media_type: &str) -> bool {
    let subtype = media_type.trim_start_matches("application/").trim_start_matches("x-");
    matches!(subtype, "ndjson" | "jsonl" | "jsonlines" | "stream+json")
}

#[derive(Debug, Default)]
pub struct Events {
    is_ndjson: bool,
    buffer: BytesMut,
    /// How much of the buffer has been searched for a blank line.
    searched: usize,
    /// Whether the line being read has any text.
    in_line: bool,
    /// Whether the last byte was a CR, whose LF may come in the next read.
    after_cr: bool,
}

impl Events {
    pub fn new(is_ndjson: bool) -> Self {
        Self { is_ndjson, ..Self::default() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// How many bytes wait for the end of their event.
    pub fn pending(&self) -> usize {
        self.buffer.len()
    }

    /// The next event, with the blank line that ends it.
    pub fn pop(&mut self) -> Option<Bytes> {
        if self.is_ndjson {
            return self.pop_line();
        }
        loop {
            let rest = &self.buffer[self.searched..];
            if std::mem::take(&mut self.after_cr) {
                match rest.first() {
                    None => self.after_cr = true,
                    // The rest of an event already given out, which a client may be waiting for.
                    Some(b'\n') if self.searched == 0 => {
                        return Some(self.buffer.split_to(1).freeze());
                    }
                    Some(b'\n') => {
                        self.searched += 1;
                        continue;
                    }
                    Some(_) => {}
                }
            }
            let Some(length) = memchr::memchr2(b'\r', b'\n', rest) else {
                self.in_line |= !rest.is_empty();
                self.searched = self.buffer.len();
                return None;
            };
            let crlf = rest[length..].starts_with(b"\r\n");
            self.after_cr = rest[length] == b'\r' && !crlf;
            self.searched += length + 1 + usize::from(crlf);
            if !std::mem::take(&mut self.in_line) && length == 0 {
                return Some(self.take_searched());
            }
        }
    }

    fn pop_line(&mut self) -> Option<Bytes> {
        let length = memchr::memchr(b'\n', &self.buffer[self.searched..]);
        self.searched = length.map_or(self.buffer.len(), |length| self.searched + length + 1);
        length.map(|_| of_line(self.take_searched()))
    }

    fn take_searched(&mut self) -> Bytes {
        let taken = self.buffer.split_to(std::mem::take(&mut self.searched)).freeze();
        if taken.len() > LARGE_EVENT {
            // Or the stream would keep that much room for as long as it stays open.
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        taken
    }

    /// What is left when the stream ends: an event without its blank line.
    pub fn take_rest(&mut self) -> Bytes {
        let Self { is_ndjson, buffer, .. } = std::mem::take(self);
        if is_ndjson { of_line(buffer.freeze()) } else { buffer.freeze() }
    }
}

/// An empty line keeps a connection open, as a comment does.
fn of_line(line: Bytes) -> Bytes {
    match without_mark(line).trim_ascii() {
        [] => Bytes::from_static(b":\n\n"),
        json => event(json, false),
    }
}

/// An event as a line of JSON. One with no data becomes white space before the next.
pub fn to_line(event: &Bytes) -> Bytes {
    let Some(json) = data(event) else { return Bytes::from_static(b" ") };
    json.trim_ascii()
        .iter()
        .map(|&byte| if byte == b'\n' { b' ' } else { byte })
        .chain([b'\n'])
        .collect()
}

/// The events of a stream that has come whole.
pub fn split(stream: &[u8]) -> impl Iterator<Item = Bytes> + use<> {
    let mut events = Events::default();
    events.push(stream);
    std::iter::from_fn(move || events.pop())
}

/// An event's `data` lines, joined. A comment has none.
pub fn data(event: &Bytes) -> Option<Bytes> {
    let mut start = 0;
    let mut lines =
        memchr::memchr2_iter(b'\r', b'\n', event).chain([event.len()]).filter_map(|end| {
            event[std::mem::replace(&mut start, end + 1)..end].strip_prefix(b"data:")
        });
    let first = lines.next()?;
    let Some(second) = lines.next() else { return Some(event.slice_ref(first)) };
    let mut joined = first.to_vec();
    for line in [second].into_iter().chain(lines) {
        joined.push(b'\n');
        joined.extend_from_slice(line);
    }
    Some(joined.into())
}

pub fn is_error(event: &[u8]) -> bool {
    let mut names = event
        .split(|byte| matches!(byte, b'\r' | b'\n'))
        .filter_map(|line| line.strip_prefix(b"event:"));
    names.any(|name| name.trim_ascii() == b"error")
}

/// `event` in a form that every reader takes alike, with `data` as its data. It keeps the standard
/// fields, and no comment. An event that is already so, and has that data, stays as it came.
///
/// Readers differ on where a line ends: Python's also end one at U+0085, U+2028 and U+2029.
pub fn rewritten(event: &Bytes, data: &Bytes) -> Bytes {
    let lines =
        || event.split(|byte| matches!(byte, b'\r' | b'\n')).filter(|line| !line.is_empty());
    let is_kept = |line: &&[u8]| {
        ["event:", "id:", "retry:"].iter().any(|field| line.starts_with(field.as_bytes()))
            && line.iter().all(|byte| matches!(byte, b' '..=b'~'))
    };
    let mut json = String::from_utf8_lossy(data);
    for (separator, escaped) in
        [("\u{85}", r"\u0085"), ("\u{2028}", r"\u2028"), ("\u{2029}", r"\u2029")]
    {
        if json.contains(separator) {
            json = json.replace(separator, escaped).into();
        }
    }
    let json = json.as_bytes();
    if self::data(event).as_deref() == Some(json)
        && event.ends_with(b"\n")
        && lines().all(|line| line.starts_with(b"data:") || is_kept(&line))
    {
        return event.clone();
    }
    let fields = Vec::from_iter(lines().filter(is_kept).flat_map(|line| [line, b"\n"])).concat();
    [&fields[..], &self::event(json.trim_ascii(), false)].concat().into()
}

/// A comment that only keeps a connection open.
pub const KEEP_ALIVE: &[u8] = b": keep-alive\n\n";

/// An event that holds `json`, whose line breaks can only be white space.
pub fn event(json: &[u8], is_error: bool) -> Bytes {
    let mut event = Vec::from(if is_error { "event: error\ndata: " } else { "data: " });
    event.extend(json.iter().map(|&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte }));
    event.extend(b"\n\n");
    event.into()
}
