//! A part's content, decoded or fetched, with what the caller said of it.

use bytes::Bytes;
use data_url::DataUrl;
use sha2::{Digest, Sha256};

use super::error::Error;
use super::fetch::Fetcher;
use super::{media_types, work};
use crate::a2a::media::{self, Modality};
use crate::a2a::part::{Content, Part};
use crate::net::buffer;

#[derive(Clone)]
pub struct File {
    pub content: Bytes,
    /// In the spelling of [`media_types`].
    pub media_type: String,
    /// What followed the media type's first semicolon.
    pub parameters: String,
}

impl File {
    pub fn new(content: impl Into<Bytes>, media_type: &str, parameters: Option<&str>) -> Self {
        Self {
            content: content.into(),
            media_type: media_types::usual_spelling(media_type).into(),
            parameters: parameters.unwrap_or_default().into(),
        }
    }

    /// A part's content, and the SHA-256 of that.
    pub(super) async fn of(part: &Part, fetcher: &Fetcher) -> Result<(Self, [u8; 32]), Error> {
        let ((content, digest), served) = match &part.content {
            Content::Url(url) if !media::is_data_url(url) => {
                let (content, served) = fetcher.fetch(url).await?;
                (work::decode(move |_| Ok(hashed(content))).await?, served)
            }
            _ => (own_content(part).await?, None),
        };
        let (mut media_type, served) = (part.media_type.clone(), served.as_deref());
        // The content must be what the policy was told.
        if let Content::Url(_) = part.content {
            let stated = part.untyped_link().map_or(Some(&*part.media_type), |_| served);
            let found =
                media::classify(stated, None, &content[..content.len().min(media::HEAD_BYTES)]);
            let found = found.map_err(|it| Error::Unreadable(it.to_string()))?;
            if part.untyped_link().is_some() {
                // A page is often a login's, and its address says more than its markup.
                if Modality::of_file(&found) != Modality::File || found == "text/html" {
                    return Err(Error::Unreadable(format!(
                        "it is {found}, which the part does not say"
                    )));
                }
                media_type = found;
            }
        }
        let served = served.filter(|it| media::canonical(it) == media_type);
        let parameters = part.parameters.as_deref().or(served.and_then(media::parameters));
        Ok((Self::new(content, &media_type, parameters), digest))
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        let mut pairs = self.parameters.split(';').filter_map(|pair| pair.split_once('='));
        let (_, value) = pairs.find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?;
        Some(value.trim().trim_matches(['"', '\''])).filter(|value| !value.is_empty())
    }
}

/// In hex, the SHA-256 of a part's content, if the message holds that.
pub async fn digest(part: &Part) -> Option<String> {
    own_content(part).await.ok().map(|(_, digest)| hex::encode(digest))
}

/// The content that the message itself holds, and the SHA-256 of that.
pub async fn own_content(part: &Part) -> Result<(Bytes, [u8; 32]), Error> {
    let counted = |content: Vec<u8>| hashed(buffer::counted(content.into()));
    match part.content.clone() {
        Content::Text(json) | Content::Data(json) => Ok(hashed(json)),
        Content::Inline(payload) => {
            work::decode(move |_| Ok(counted(payload.read(0, usize::MAX)))).await
        }
        Content::Url(url) if media::is_data_url(&url) => {
            work::decode(move |_| data(&url).map(counted)).await
        }
        Content::Withheld(_) | Content::Url(_) => {
            Err(Error::Unreadable("its content was not kept".into()))
        }
    }
}

fn data(url: &str) -> Result<Vec<u8>, Error> {
    let unreadable = |why: &str| Error::Unreadable(format!("its `data:` URL {why}"));
    let url = DataUrl::process(url).map_err(|_| unreadable("has no comma before the content"))?;
    match url.decode_to_vec().map_err(|_| unreadable("is not valid base64"))? {
        (content, None) => Ok(content),
        (_, Some(_)) => Err(unreadable("holds a `#`, which would cut it short; write that as %23")),
    }
}

fn hashed(content: Bytes) -> (Bytes, [u8; 32]) {
    let digest = Sha256::digest(&content).into();
    (content, digest)
}
