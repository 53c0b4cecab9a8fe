//! The bounded queue in front of conversions from one format to another.

use std::num::NonZero;
use std::time::Duration;

use tokio::sync::Semaphore;

use super::bounds::Bounds;
use super::error::Error;
use super::fetch::Fetcher;
use super::file::File;
use super::transcoder::DEFAULT_QUEUE;
use super::work::Turns;
use crate::a2a::media::Conversion;
use crate::a2a::part::Part;

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Converter {
    /// Room for the parts being worked on and those that wait.
    admitted: Semaphore,
    turns: Turns,
}

pub struct Converted {
    /// One for each page.
    pub files: Vec<Vec<u8>>,
    /// Of the original, in hex.
    pub sha256: String,
}

impl Default for Converter {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            admitted: Semaphore::new(cores + usize::from(DEFAULT_QUEUE)),
            turns: Turns::new(cores),
        }
    }
}

impl Converter {
    pub async fn convert(
        &self,
        part: &Part,
        to: Conversion,
        fetcher: &Fetcher,
        bounds: Bounds,
    ) -> Result<Converted, Error> {
        let _place = self.admitted.try_acquire().map_err(|_| Error::Busy)?;
        let work = async {
            let (file, digest) = File::of(part, fetcher).await?;
            let files = self.turns.run(move |wanted| convert(&file, &to, &bounds, wanted)).await?;
            Ok(Converted { files, sha256: hex::encode(digest) })
        };
        let timed_out = |_| Error::Failed(format!("it timed out after {TIMEOUT:?}"));
        tokio::time::timeout(TIMEOUT, work).await.map_err(timed_out)?
    }
}

#[cfg(feature = "media")]
use super::convert::convert;

#[cfg(not(feature = "media"))]
fn convert(
    _: &File,
    _: &Conversion,
    _: &Bounds,
    _: &super::work::Wanted,
) -> Result<Vec<Vec<u8>>, Error> {
    Err(super::error::Missing::Media.into())
}
