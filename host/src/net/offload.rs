//! Moves a request off its worker thread before work that would hold up the thread's other calls.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use tokio::runtime::{Builder, Runtime};
use tokio_util::task::AbortOnDropHandle;

use super::workers;

static THREADS: LazyLock<Runtime> = LazyLock::new(|| {
    let mut threads = Builder::new_multi_thread();
    threads.worker_threads(workers::COUNT.div_ceil(2)).thread_name("offload").enable_all();
    threads.build().expect("the system gives a few more threads")
});

thread_local! {
    static IS_LEAVING: Cell<bool> = const { Cell::new(false) };
}

/// The rest of the enclosing [`Movable`] runs on threads that serve no sockets.
pub async fn leave_worker() {
    let mut has_asked = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_asked, true) {
            return Poll::Ready(());
        }
        IS_LEAVING.set(true);
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

/// A future that runs where it is polled, until it calls [`leave_worker`].
pub enum Movable<T> {
    Here(BoxFuture<'static, T>),
    Moved(AbortOnDropHandle<T>),
}

impl<T> Movable<T> {
    pub fn new(future: impl Future<Output = T> + Send + 'static) -> Self {
        Self::Here(Box::pin(future))
    }
}

impl<T: Send + 'static> Future for Movable<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        match &mut *self {
            Self::Here(future) => {
                let polled = future.as_mut().poll(context);
                if IS_LEAVING.take() && polled.is_pending() {
                    let future = std::mem::replace(future, Box::pin(std::future::pending()));
                    *self = Self::Moved(AbortOnDropHandle::new(THREADS.spawn(future)));
                    return self.poll(context);
                }
                polled
            }
            Self::Moved(task) => {
                let ended = ready!(Pin::new(task).poll(context));
                Poll::Ready(ended.unwrap_or_else(|it| std::panic::resume_unwind(it.into_panic())))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_future_stays_on_its_thread_until_it_asks_to_leave() {
        let here = || std::thread::current().id();
        let threads = Movable::new(async move {
            tokio::task::yield_now().await;
            let before = here();
            leave_worker().await;
            [before, here()]
        });
        assert_eq!(threads.await.map(|thread| thread == here()), [true, false]);
    }
}
