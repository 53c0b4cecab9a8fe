//! Reading a body under the limits.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use http::header::{CONTENT_ENCODING, EXPECT, HeaderMap, ORIGIN};
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{Instant, timeout};

use super::buffer::{self, Buffer};
use super::fault::{Fault, cause};
use super::headers;

use crate::config::Limits;

/// How long the rest of a refused body is read and thrown away.
const LINGER: Duration = Duration::from_secs(10);

/// In bytes a second. A body that comes more slowly uses up the patience as a pause does.
const LEAST_RATE: u32 = 1024;

pub trait Source: Body<Data = Bytes, Error: Error + Send + Sync + 'static> + Unpin {}

impl<B: Body<Data = Bytes, Error: Error + Send + Sync + 'static> + Unpin> Source for B {}

pub enum ReadError {
    TooLarge,
    NoRoom,
    Stalled,
    /// With its cause.
    Broken(String),
}

/// Reads a body of at most `most` bytes, whatever else is held.
pub async fn read(
    body: &mut impl Source,
    most: u64,
    patience: Duration,
) -> Result<Bytes, ReadError> {
    read_within(body, most, u64::MAX, patience).await
}

/// `room` is the most that all bodies together may hold.
async fn read_within(
    body: &mut impl Source,
    most: u64,
    room: u64,
    patience: Duration,
) -> Result<Bytes, ReadError> {
    let declared = body.size_hint().lower();
    let check = |length: u64, more: u64| match length {
        _ if length > most => Err(ReadError::TooLarge),
        _ if length > buffer::SMALL && buffer::held().saturating_add(more) > room => {
            Err(ReadError::NoRoom)
        }
        _ => Ok(()),
    };
    check(declared, declared)?;
    let (mut whole, mut length, mut left) = (None, 0, patience);
    loop {
        let asked = Instant::now();
        let Some(frame) = timeout(left, body.frame()).await.map_err(|_| ReadError::Stalled)? else {
            break;
        };
        let Ok(chunk) = frame.map_err(|it| ReadError::Broken(cause(it)))?.into_data() else {
            continue;
        };
        length += chunk.len() as u64;
        check(length, chunk.len() as u64)?;
        if whole.is_none() && length == declared && length <= buffer::SMALL {
            return Ok(chunk);
        }
        whole.get_or_insert_with(|| Buffer::expecting(declared as usize)).push(&chunk);
        if length == declared {
            break;
        }
        let earned = Duration::from_secs(chunk.len() as u64) / LEAST_RATE;
        left = left.saturating_sub(asked.elapsed()).saturating_add(earned).min(patience);
    }
    Ok(whole.map(Buffer::freeze).unwrap_or_default())
}

/// Reads a caller's JSON body, of at most `most` bytes.
pub async fn read_request(
    headers: &HeaderMap,
    mut body: Incoming,
    most: ByteSize,
    limits: &Limits,
) -> Result<Bytes, Fault> {
    if let Err(fault) = check_plain_json(headers, &body) {
        discard(headers, body);
        return Err(fault);
    }
    let declared = body.size_hint().exact();
    let fault = match read_within(&mut body, most.0, limits.buffered().0, limits.read_timeout).await
    {
        Ok(bytes) => return Ok(bytes),
        Err(ReadError::TooLarge) => Fault::TooLarge(most),
        Err(ReadError::NoRoom) => Fault::NoRoom(limits.buffered()),
        Err(ReadError::Stalled | ReadError::Broken(_)) => return Err(Fault::Incomplete),
    };
    // A caller that waits to be asked for its body has been asked, once any of it has been read.
    let is_begun = declared.is_none() || body.size_hint().exact() != declared;
    if is_begun {
        drain(body)
    } else {
        discard(headers, body)
    }
    Err(fault)
}

fn check_plain_json(headers: &HeaderMap, body: &Incoming) -> Result<(), Fault> {
    if headers.get_all(CONTENT_ENCODING).iter().any(|coding| coding != "identity") {
        Err(Fault::NotPlainJson(
            "a body with a Content-Encoding is not accepted; send it uncompressed",
        ))
    } else if headers.contains_key(ORIGIN)
        && !body.is_end_stream()
        && !headers::content_type(headers).ends_with("json")
    {
        // Any web page may post a form or plain text without the browser asking us first.
        Err(Fault::NotPlainJson("a browser must send Content-Type: application/json"))
    } else {
        Ok(())
    }
}

/// Reads the rest of a refused body and throws it away. Most clients write all of it before they
/// read, and would otherwise see only a reset connection.
pub fn discard(headers: &HeaderMap, body: impl Body<Data = Bytes> + Send + Unpin + 'static) {
    if !headers.contains_key(EXPECT) {
        drain(body);
    }
}

fn drain(mut body: impl Body<Data = Bytes> + Send + Unpin + 'static) {
    tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
}
