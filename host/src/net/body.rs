//! Bodies: reading one under its limits, throwing one away, and writing one with no copy.

use std::convert::Infallible;
use std::error::Error;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::{EXPECT, HeaderMap};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout};

use super::buffer::{self, Buffer};

/// How long the rest of a refused body is read and thrown away.
const LINGER: Duration = Duration::from_secs(10);

/// In bytes a second. A body that comes more slowly uses up its timeout as a pause does.
const LEAST_RATE: u32 = 1024;

pub type Response = http::Response<axum::body::Body>;

pub enum ReadError {
    TooLarge,
    NoRoom,
    Stalled,
    /// With its cause.
    Broken(String),
}

/// What becomes of a large body when all bodies together would pass this many bytes.
#[derive(Clone, Copy)]
pub enum Room {
    Refuse(u64),
    Wait(u64),
    Unlimited,
}

/// Reads a body of at most `most` bytes, which may pause for `pause`.
pub async fn read(
    body: &mut (impl Body<Data = Bytes, Error: Error + 'static> + Unpin),
    most: u64,
    room: Room,
    pause: Duration,
) -> Result<Bytes, ReadError> {
    let declared = body.size_hint().lower();
    let check = |length: u64, more: u64| match room {
        _ if length > most => Err(ReadError::TooLarge),
        Room::Refuse(room) if length > buffer::SMALL && !buffer::fits(more, room) => {
            Err(ReadError::NoRoom)
        }
        _ => Ok(()),
    };
    check(declared, declared)?;
    let (mut whole, mut length, mut left) = (None::<Buffer>, 0, pause);
    loop {
        // A small body has come with its head, and needs no timer.
        let frame = match body.frame().now_or_never() {
            Some(frame) => frame,
            None => {
                let asked = Instant::now();
                let frame = Box::pin(timeout(left, body.frame())).await;
                left = left.saturating_sub(asked.elapsed());
                frame.map_err(|_| ReadError::Stalled)?
            }
        };
        let Some(frame) = frame else { break };
        let Ok(chunk) = frame.map_err(|it| ReadError::Broken(cause(&it)))?.into_data() else {
            continue;
        };
        length += chunk.len() as u64;
        check(length, chunk.len() as u64)?;
        if whole.is_none() && length == declared && length <= buffer::SMALL {
            return Ok(chunk);
        }
        let whole = whole.get_or_insert_with(|| Buffer::expecting(declared as usize));
        whole.push(&chunk);
        if length == declared {
            break;
        }
        let earned = Duration::from_secs(chunk.len() as u64) / LEAST_RATE;
        left = left.saturating_add(earned).min(pause);
        if let Room::Wait(room) = room {
            whole.share.wait_for_room(room).await;
        }
    }
    Ok(whole.map(Buffer::freeze).unwrap_or_default())
}

/// Throws away a refused body of which nothing has been read. A caller that waits to be asked for
/// its body is not asked.
pub fn discard(headers: &HeaderMap, body: impl Body<Data = Bytes> + Send + Unpin + 'static) {
    if !headers.contains_key(EXPECT) {
        drain(body);
    }
}

/// Most clients write all of a body before they read, and would otherwise see only a reset connection.
pub fn drain(mut body: impl Body<Data = Bytes> + Send + Unpin + 'static) {
    tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
}

/// The innermost cause, which is the one that says what happened.
pub fn cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&it| it.source()).last().unwrap_or(error).to_string()
}

/// A body of known length that is written piece by piece, with no copy.
#[derive(Clone)]
pub struct Pieces(smallvec::IntoIter<[Bytes; 1]>);

impl From<&[Bytes]> for Pieces {
    fn from(pieces: &[Bytes]) -> Self {
        Self(smallvec::SmallVec::from(pieces).into_iter())
    }
}

impl Pieces {
    fn length(&self) -> u64 {
        self.0.as_slice().iter().map(|piece| piece.len() as u64).sum()
    }
}

impl Body for Pieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.next().map(Frame::data).map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_slice().is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.length())
    }
}
