//! A record of what was sent to an agent and what came back, for `probe`.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use http::header::HeaderMap;
use url::Url;

/// Exchanges as they were on the wire, secrets included.
#[derive(Default)]
pub struct Journal(Mutex<Vec<Exchange>>);

pub struct Exchange {
    pub verb: String,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub replies: Vec<Bytes>,
}

/// One exchange's place in a journal.
pub struct Page(Arc<Journal>, usize);

impl Journal {
    pub fn take(&self) -> Vec<Exchange> {
        std::mem::take(&mut self.lock())
    }

    pub(super) fn add(self: &Arc<Self>, exchange: Exchange) -> Page {
        let mut exchanges = self.lock();
        exchanges.push(exchange);
        Page(self.clone(), exchanges.len() - 1)
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Exchange>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Page {
    pub(super) fn note(&self, reply: &Bytes) {
        if let Some(exchange) = self.0.lock().get_mut(self.1) {
            exchange.replies.push(reply.clone());
        }
    }
}
