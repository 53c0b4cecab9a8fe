//! Runs heavy work off the I/O threads, a bounded amount at a time, and ends it when nobody waits.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::error::Error;

pub struct Turns(Arc<Semaphore>);

/// Long loops ask this whether their result is still wanted.
pub struct Wanted(CancellationToken);

#[cfg(feature = "media")]
impl Wanted {
    /// Blocks until `future` is done, or nobody waits.
    pub fn wait<T>(&self, future: impl Future<Output = T>) -> anyhow::Result<T> {
        let done = tokio::runtime::Handle::current().block_on(self.0.run_until_cancelled(future));
        done.ok_or_else(|| anyhow::anyhow!("the caller left"))
    }

    pub fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(!self.0.is_cancelled(), "the caller left");
        Ok(())
    }
}

impl Turns {
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Semaphore::new(count)))
    }

    pub async fn turn(&self) -> OwnedSemaphorePermit {
        self.0.clone().acquire_owned().await.expect("the semaphore is never closed")
    }

    /// Decoders panic on some odd files; that fails the one part.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Wanted) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let turn = self.turn().await;
        let wanted = Wanted(CancellationToken::new());
        let _until_dropped = wanted.0.clone().drop_guard();
        let done = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(&wanted)
        });
        done.await
            .unwrap_or_else(|_| Err(Error::Unreadable("it is corrupt: its decoder crashed".into())))
    }
}

/// Decoding has turns apart from the models', so that a corrupt file is refused at once however
/// long their queues are.
pub async fn decode<T: Send + 'static>(
    work: impl FnOnce(&Wanted) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    static DECODERS: LazyLock<Turns> =
        LazyLock::new(|| Turns::new(std::thread::available_parallelism().map_or(1, NonZero::get)));
    DECODERS.run(work).await
}
