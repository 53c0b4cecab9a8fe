//! A worker's idle connections. One of HTTP/2 is here once for each further request that it can take.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use http::Uri;

use super::connector::{STREAMS, Sender};

pub(super) struct Pool {
    idle: Mutex<Idle>,
    idle_timeout: Duration,
}

#[derive(Default)]
struct Idle {
    /// Each with the time since which it has been idle, the latest last.
    connections: Vec<(Connection, Instant)>,
    is_being_swept: bool,
}

struct Connection {
    sender: Sender,
    origin: Arc<Uri>,
}

/// The use of a connection for one request.
pub struct Lease(Connection, Arc<Pool>);

impl Lease {
    pub(super) fn sender(&mut self) -> &mut Sender {
        &mut self.0.sender
    }

    pub(super) fn give_back(self) {
        if !self.0.sender.is_closed() {
            self.1.put(self.0);
        }
    }
}

impl Pool {
    pub fn new(idle_timeout: Duration) -> Arc<Self> {
        Arc::new(Self { idle: Mutex::default(), idle_timeout })
    }

    /// The latest is taken, so that those which a burst left behind run out.
    pub fn take(self: &Arc<Self>, origin: &Arc<Uri>, needs_http2: bool) -> Option<Lease> {
        let connections = &mut self.idle().connections;
        let index = connections.iter().rposition(|(it, _)| {
            (Arc::ptr_eq(&it.origin, origin) || it.origin == *origin)
                && it.sender.is_ready()
                && (!needs_http2 || matches!(it.sender, Sender::Http2(_)))
        })?;
        let (connection, since) = connections.remove(index);
        (since.elapsed() < self.idle_timeout).then(|| Lease(connection, self.clone()))
    }

    pub fn add(self: &Arc<Self>, sender: Sender, origin: &Arc<Uri>) -> Lease {
        if let Sender::Http2(shared) = &sender {
            for _ in 1..STREAMS {
                self.put(Connection {
                    sender: Sender::Http2(shared.clone()),
                    origin: origin.clone(),
                });
            }
        }
        Lease(Connection { sender, origin: origin.clone() }, self.clone())
    }

    fn put(self: &Arc<Self>, connection: Connection) {
        let mut idle = self.idle();
        idle.connections.push((connection, Instant::now()));
        if !std::mem::replace(&mut idle.is_being_swept, true) {
            drop(idle);
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
    }

    fn idle(&self) -> MutexGuard<'_, Idle> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Closes idle connections, until none is left.
async fn sweep(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut idle = pool.idle();
        idle.connections
            .retain(|(it, since)| !it.sender.is_closed() && since.elapsed() < pool.idle_timeout);
        if idle.connections.is_empty() {
            idle.is_being_swept = false;
            return;
        }
    }
}
