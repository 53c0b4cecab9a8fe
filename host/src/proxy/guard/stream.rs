//! A stream behind `reply` guards, which hold its text until they can judge it.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use tokio::time::{Instant, timeout, timeout_at};

use super::reply::ReplyGuards;
use crate::a2a::sse;
use crate::proxy::error::ProxyError;
use crate::proxy::session::Session;
use crate::upstream::EventStream;

/// How long a judged event waits behind held ones, so that a quick stream keeps its order.
const OVERTAKE_AFTER: Duration = Duration::from_secs(1);

/// Well within the 5 seconds after which the Python SDK's default client gives up.
const KEEP_ALIVE_AFTER: Duration = Duration::from_secs(2);

pub struct GuardedStream {
    /// None once the stream has ended or failed.
    guards: Option<Box<ReplyGuards>>,
    ready: VecDeque<Bytes>,
    /// How the agent's stream broke, which the caller hears after what was held.
    error: Option<ProxyError>,
    overtake_at: Option<Instant>,
    /// When the guards are next asked about unfinished text.
    flow_at: Option<Instant>,
}

impl GuardedStream {
    pub fn new(guards: Box<ReplyGuards>) -> Self {
        Self {
            guards: Some(guards),
            ready: VecDeque::new(),
            error: None,
            overtake_at: None,
            flow_at: None,
        }
    }

    /// The next event for the caller. After an error there is none.
    pub async fn next(
        &mut self,
        events: &mut EventStream,
        session: &mut Session,
    ) -> Result<Option<Bytes>, ProxyError> {
        while self.ready.is_empty()
            && let Some(mut guards) = self.guards.take()
        {
            let now = Instant::now();
            if self.flow_at.take_if(|at| *at <= now).is_some() {
                self.ready.extend(Box::pin(guards.flow(session)).await?);
            } else if self.overtake_at.take_if(|at| *at <= now).is_some() {
                self.ready.extend(guards.overtaking()?);
            } else {
                let next = events.next(|reply, bytes| session.on_reply(reply, bytes));
                let next = match self.overtake_at.into_iter().chain(self.flow_at).min() {
                    Some(at) => timeout_at(at, next).await.ok(),
                    None => Some(next.await),
                };
                match next {
                    None => {}
                    Some(Ok(Some(event))) => {
                        session.judgement.iter_mut().for_each(|it| it.hear_agent(&event, true));
                        self.ready.extend(guards.push(event, session).await?);
                        self.overtake_at.get_or_insert_with(|| Instant::now() + OVERTAKE_AFTER);
                    }
                    Some(end) => {
                        self.ready.extend(guards.end(session).await?);
                        self.error = end.err().map(ProxyError::from);
                        break;
                    }
                }
            }
            self.overtake_at = self.overtake_at.filter(|_| guards.is_holding());
            self.flow_at = self.flow_at.or_else(|| Some(Instant::now() + guards.flow_after()?));
            self.guards = Some(guards);
        }
        match self.ready.pop_front() {
            Some(event) => Ok(Some(event)),
            None => self.error.take().map_or(Ok(None), Err),
        }
    }
}

/// Fills silences with comments, since a caller cannot tell held text from a dead connection.
pub fn with_keep_alives(
    events: impl Stream<Item = Result<Bytes, Infallible>> + Send,
) -> impl Stream<Item = Result<Bytes, Infallible>> + Send {
    futures_util::stream::unfold(Box::pin(events), async |mut events| {
        let keep_alive = Some(Ok(Bytes::from_static(sse::KEEP_ALIVE)));
        Some((timeout(KEEP_ALIVE_AFTER, events.next()).await.unwrap_or(keep_alive)?, events))
    })
}
