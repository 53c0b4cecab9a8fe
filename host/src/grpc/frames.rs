//! In a body, each message follows a flag and its length.

use bytes::{Buf, Bytes, BytesMut};

const HEAD: usize = 5;

pub fn framed(message: &[u8]) -> Bytes {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat().into()
}

/// Cuts a body into its messages as it comes.
#[derive(Default)]
pub struct Frames(BytesMut);

impl Frames {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    /// How many bytes wait for the end of their message.
    pub fn pending(&self) -> usize {
        self.0.len()
    }

    pub fn pop(&mut self) -> Result<Option<Bytes>, &'static str> {
        let Some(length) = length(&self.0)?.filter(|it| HEAD + it <= self.0.len()) else {
            return Ok(None);
        };
        self.0.advance(HEAD);
        let message = self.0.split_to(length).freeze();
        if self.0.is_empty() {
            // Or a stream would keep the room of its largest message.
            self.0 = BytesMut::new();
        }
        Ok(Some(message))
    }

    /// The message of a request.
    pub fn only(body: &[u8]) -> Result<&[u8], &'static str> {
        let is_whole = length(body)?.is_some_and(|it| HEAD + it == body.len());
        body.get(HEAD..).filter(|_| is_whole).ok_or("the body is not one gRPC message")
    }
}

fn length(bytes: &[u8]) -> Result<Option<usize>, &'static str> {
    match bytes.first_chunk::<HEAD>() {
        Some([0, length @ ..]) => Ok(Some(u32::from_be_bytes(*length) as usize)),
        Some(_) => Err("a compressed gRPC message is not accepted; send it uncompressed"),
        None => Ok(None),
    }
}
