//! The threads that serve traffic. A connection stays on one, as do the agents' connections that it
//! uses, so a request wakes no other thread.

use std::cell::Cell;
use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

pub static COUNT: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));

thread_local! {
    static NUMBER: Cell<usize> = const { Cell::new(0) };
}

/// From 1 to [`COUNT`] on a worker, and 0 on any other thread.
pub fn current() -> usize {
    NUMBER.get()
}

/// Each runtime, with a token of which every task that is placed there holds a clone.
#[derive(Clone)]
pub struct Workers(Arc<[(Handle, Arc<()>)]>);

/// The workers' threads, which run for as long as this is kept.
pub struct Threads(Vec<(oneshot::Sender<()>, oneshot::Receiver<()>)>);

impl Workers {
    pub fn start() -> std::io::Result<(Self, Threads)> {
        let start = |number| {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let ((stop, stopped), (end, ended)) = (oneshot::channel(), oneshot::channel());
            let worker = (runtime.handle().clone(), Arc::default());
            std::thread::Builder::new().name(format!("traffic-{number}")).spawn(move || {
                NUMBER.set(number);
                let _ = runtime.block_on(stopped);
                runtime.shutdown_background();
                let _ = end.send(());
            })?;
            Ok((worker, (stop, ended)))
        };
        let (workers, threads): (Vec<_>, _) =
            (1..=*COUNT).map(start).collect::<std::io::Result<_>>()?;
        Ok((Self(workers.into()), Threads(threads)))
    }

    /// Only the runtime that this is called on.
    pub fn here() -> Self {
        Self([(Handle::current(), Arc::default())].into())
    }

    pub fn tasks(&self) -> usize {
        self.0.iter().map(|(_, token)| Arc::strong_count(token) - 1).sum()
    }

    /// On the worker that has the fewest.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let least = self.0.iter().min_by_key(|(_, token)| Arc::strong_count(token));
        let (runtime, token) = least.expect("there is a worker");
        let (token, task) = (token.clone(), Box::pin(task));
        runtime.spawn(async move {
            task.await;
            drop(token);
        });
    }
}

impl Threads {
    /// Drops every task that is left, which hands its call's record to the store.
    pub async fn stop(self) {
        for (stop, ended) in self.0 {
            drop(stop);
            let _ = ended.await;
        }
    }
}
