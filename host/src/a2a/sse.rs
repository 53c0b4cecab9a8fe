//! Server-sent events: cutting a stream into whole ones without changing a byte, and writing one.

use bytes::{Bytes, BytesMut};

const LARGE_EVENT: usize = 64 * 1024;

#[derive(Debug, Default)]
pub struct Events {
    buffer: BytesMut,
    /// How much of the buffer has been searched for a blank line.
    searched: usize,
    /// Whether the line being read has any text.
    in_line: bool,
    /// Whether the last byte was a CR, whose LF may come in the next read.
    after_cr: bool,
}

impl Events {
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// How many bytes wait for the end of their event.
    pub fn pending(&self) -> usize {
        self.buffer.len()
    }

    /// The next event, with the blank line that ends it.
    pub fn pop(&mut self) -> Option<Bytes> {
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
                let event = self.buffer.split_to(std::mem::take(&mut self.searched)).freeze();
                if event.len() > LARGE_EVENT {
                    // Or the stream would keep that much room for as long as it stays open.
                    self.buffer = BytesMut::from(&self.buffer[..]);
                }
                return Some(event);
            }
        }
    }

    /// What is left when the stream ends: an event without its blank line.
    pub fn take_rest(&mut self) -> Bytes {
        std::mem::take(self).buffer.freeze()
    }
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

/// An event that holds `json`, whose line breaks can only be white space.
pub fn event(json: &[u8], is_error: bool) -> Bytes {
    let mut event = Vec::from(if is_error { "event: error\ndata: " } else { "data: " });
    event.extend(json.iter().map(|&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte }));
    event.extend(b"\n\n");
    event.into()
}
