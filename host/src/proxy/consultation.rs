//! A message's questions to specialists.
//!
//! A phase that needs a specialist's answer puts a [`Consultation`] in its session's queue and waits. The
//! pipeline takes it from there, so no phase has to know the pipeline.

use std::pin::Pin;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::sync::{mpsc, oneshot};

use super::bill::Bill;
use super::context::RequestContext;
use super::effects::Collector;
use super::error::ProxyError;
use super::subrequest::Subrequest;
use crate::gateway::Route;
use crate::telemetry::Span;
use crate::transcode::Transcoder;

/// It copies the part, so it is called only when the consultation has its turn.
pub type MakeSubrequest = Box<dyn FnOnce() -> Result<Subrequest, ProxyError> + Send>;

pub struct Consultation {
    /// That of the message which it is about.
    pub context: Arc<RequestContext>,
    pub specialist: Arc<Route>,
    pub subrequest: MakeSubrequest,
    /// Its queue and its deadline apply.
    pub transcoder: Arc<Transcoder>,
    pub span: Span,
    pub part: usize,
    pub parent: Collector,
    pub bill: Option<Arc<Bill>>,
    pub reply: ReplyTo,
}

pub struct ReplyTo(pub oneshot::Sender<Result<String, ProxyError>>);

impl ReplyTo {
    /// `answer` is dropped as soon as nobody waits for it.
    pub async fn with(mut self, answer: impl Future<Output = Result<String, ProxyError>>) {
        let answer = tokio::select! {
            answer = answer => answer,
            () = self.0.closed() => return,
        };
        let _ = self.0.send(answer);
    }
}

/// A message has a bounded number of parts, and each is consulted on once for each transcoder.
pub type Queue = mpsc::UnboundedSender<Box<Consultation>>;

/// Sends one session's consultations, for as long as it is polled. None where there is no specialist.
#[derive(Default)]
pub struct Consultations(Option<BoxFuture<'static, ()>>);

impl Consultations {
    pub fn start(send: fn(Consultation) -> BoxFuture<'static, ()>) -> (Queue, Self) {
        let (queue, mut asked): (Queue, _) = mpsc::unbounded_channel();
        let asked = stream::poll_fn(move |context| asked.poll_recv(context));
        let all = asked.for_each_concurrent(None, move |consultation| send(*consultation));
        (queue, Self(Some(all.fuse().boxed())))
    }

    /// Gives the result of `phases`, which may ask for consultations meanwhile.
    pub fn run_beside<T>(
        &mut self,
        mut phases: Pin<&mut impl Future<Output = T>>,
    ) -> impl Future<Output = T> {
        std::future::poll_fn(move |context| {
            let polled = phases.as_mut().poll(context);
            // Even when `phases` has finished, so that abandoned consultations are dropped.
            if let Some(all) = &mut self.0 {
                let _ = all.poll_unpin(context);
            }
            polled
        })
    }
}
