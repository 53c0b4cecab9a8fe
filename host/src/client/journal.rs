//! A record of what the client sent and got.

use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use http::header::HeaderMap;
use url::Url;

/// Exchanges as they were on the wire, secrets included.
#[derive(Default)]
pub struct Journal(Mutex<Vec<Noted>>);

pub struct Noted {
    pub verb: String,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub replies: Vec<Bytes>,
}

impl Journal {
    pub fn take(&self) -> Vec<Noted> {
        self.edit(std::mem::take)
    }

    pub(super) fn edit<T>(&self, edit: impl FnOnce(&mut Vec<Noted>) -> T) -> T {
        edit(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
