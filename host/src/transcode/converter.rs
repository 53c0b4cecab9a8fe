//! The bounded queue in front of conversions from one format to another.

use std::time::Duration;

use super::bounds::Bounds;
use super::error::Error;
use super::fetch::Fetcher;
use super::file::File;
use super::queue::Queue;
use crate::a2a::media::Conversion;
use crate::a2a::part::Part;

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Converter(Queue);

pub struct Converted {
    /// One for each page.
    pub files: Vec<Vec<u8>>,
    /// Of the original, in hex.
    pub sha256: String,
}

impl Default for Converter {
    fn default() -> Self {
        Self(Queue::new(TIMEOUT))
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
        let work = async {
            let (file, digest) = File::of(part, fetcher).await?;
            let files =
                self.0.turns.run(move |wanted| convert(&file, &to, &bounds, wanted)).await?;
            Ok(Converted { files, sha256: hex::encode(digest) })
        };
        self.0.admit(work).await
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
