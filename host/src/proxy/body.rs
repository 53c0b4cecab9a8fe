//! Bodies: reading one under a limit, and sending one that is in pieces.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::StatusCode;
use http::header::{
    CONTENT_ENCODING, CONTENT_TYPE, EXPECT, HeaderMap, HeaderValue, ORIGIN, RETRY_AFTER,
};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::timeout;

use super::Response;
use super::fault::Fault;
use super::headers;
use crate::a2a::protocol::Protocol;
use crate::config::Limits;

/// How long the rest of a refused body is read and thrown away.
const LINGER: Duration = Duration::from_secs(10);

pub const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub enum ReadError {
    TooLarge,
    Stalled,
    Broken(hyper::Error),
}

/// Reads a body of at most `most` bytes, with no gap longer than `patience`.
pub async fn read(body: &mut Incoming, most: u64, patience: Duration) -> Result<Bytes, ReadError> {
    let declared = body.size_hint().lower();
    if declared > most {
        return Err(ReadError::TooLarge);
    }
    let mut whole = BytesMut::new();
    while let Some(frame) = timeout(patience, body.frame()).await.map_err(|_| ReadError::Stalled)? {
        let Ok(chunk) = frame.map_err(ReadError::Broken)?.into_data() else { continue };
        if whole.is_empty() {
            if chunk.len() as u64 == declared {
                return Ok(chunk);
            }
            whole.reserve(declared as usize);
        }
        if (whole.len() + chunk.len()) as u64 > most {
            return Err(ReadError::TooLarge);
        }
        whole.extend_from_slice(&chunk);
    }
    Ok(whole.freeze())
}

/// Reads a caller's JSON body.
pub async fn read_request(
    headers: &HeaderMap,
    mut body: Incoming,
    limits: &Limits,
) -> Result<Bytes, Fault> {
    let fault = if headers.get_all(CONTENT_ENCODING).iter().any(|coding| coding != "identity") {
        Fault::NotPlainJson("a body with a Content-Encoding is not accepted; send it uncompressed")
    } else if headers.contains_key(ORIGIN)
        && !body.is_end_stream()
        && !headers::content_type(headers).ends_with("json")
    {
        // Any web page may post a form or plain text without the browser asking us first.
        Fault::NotPlainJson("a browser must send Content-Type: application/json")
    } else {
        match read(&mut body, limits.body.0, limits.read_timeout).await {
            Ok(bytes) => return Ok(bytes),
            Err(ReadError::TooLarge) => Fault::TooLarge(limits.body),
            Err(ReadError::Stalled | ReadError::Broken(_)) => return Err(Fault::Incomplete),
        }
    };
    discard(headers, body);
    Err(fault)
}

/// Reads the rest of a refused body and throws it away. Most clients write all of it before they
/// read, and would otherwise see only a reset connection.
pub fn discard(headers: &HeaderMap, mut body: impl Body<Data = Bytes> + Send + Unpin + 'static) {
    if !headers.contains_key(EXPECT) {
        tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}

pub fn content_type(protocol: Protocol) -> HeaderValue {
    if protocol == Protocol::Rest { HeaderValue::from_static("application/a2a+json") } else { JSON }
}

pub fn json(status: StatusCode, json: impl Into<axum::body::Body>) -> Response {
    let mut response = Response::new(json.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, JSON);
    if matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(1));
    }
    response
}

/// A body of known length that is written piece by piece, with no copy.
pub struct Pieces(std::vec::IntoIter<Bytes>);

impl From<Vec<Bytes>> for Pieces {
    fn from(pieces: Vec<Bytes>) -> Self {
        Self(pieces.into_iter())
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
