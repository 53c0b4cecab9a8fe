//! A bounded queue in front of work on files that no transcoder does.

use std::num::NonZero;
use std::time::Duration;

use tokio::sync::Semaphore;

use super::error::Error;
use super::transcoder::DEFAULT_QUEUE;
use super::work::Turns;

pub struct Queue {
    /// Room for the parts being worked on and those that wait.
    admitted: Semaphore,
    /// One for each core.
    pub turns: Turns,
    timeout: Duration,
}

impl Queue {
    pub fn new(timeout: Duration) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let admitted = Semaphore::new(cores + usize::from(DEFAULT_QUEUE));
        Self { admitted, turns: Turns::new(cores), timeout }
    }

    /// Gives `work` a place, and the deadline.
    pub async fn admit<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let _place = self.admitted.try_acquire().map_err(|_| Error::Busy)?;
        let timed_out = |_| Error::Failed(format!("it timed out after {:?}", self.timeout));
        tokio::time::timeout(self.timeout, work).await.map_err(timed_out)?
    }
}
