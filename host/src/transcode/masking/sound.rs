//! Puts a tone over some of a clip's words.

use super::request::{Masked, Request};
use crate::a2a::media;
use crate::transcode::audio;
use crate::transcode::bounds::Bounds;
use crate::transcode::error::Error;
use crate::transcode::words::Place;
use crate::transcode::work::Wanted;

/// In seconds, how far a tone reaches before and after its words. Their times include the pause after them.
const MARGIN: f32 = 0.06;

pub fn mask(request: &Request, wanted: &Wanted) -> Result<Masked, Error> {
    let Request { file, words, masks, bounds, .. } = request;
    if masks.is_empty() && audio::is_bare(file)? {
        return Ok(Masked::Unchanged);
    }
    let mut tones =
        Vec::from_iter(words.places(masks).into_iter().filter_map(|place| match place {
            Place::Time(time) => Some(time.start - MARGIN..time.end + MARGIN),
            Place::Area(_) => None,
        }));
    tones.sort_by(|one, other| one.start.total_cmp(&other.start));
    let write = |media_type| audio::encode(file, media_type, &tones, bounds, wanted);
    let own = media::signature(&file.content)
        .filter(|it| it.starts_with("audio/"))
        .unwrap_or(&file.media_type);
    let (content, media_type) = match audio::Codec::of(own, &file.content) {
        _ if ["audio/wav", "audio/flac"].contains(&own) => (write(own)?, own),
        Some(codec) => {
            // Only the result has to fit in a message.
            let roomy = Bounds { body: bounds.unpacked, ..*bounds };
            let wav = audio::encode(file, "audio/wav", &tones, &roomy, wanted)?;
            (codec.encode(wav.into(), bounds, wanted)?, own)
        }
        None => (write(request.other_type()?)?, request.other_type()?),
    };
    Ok(Masked::File(content.into(), media_type.into()))
}
