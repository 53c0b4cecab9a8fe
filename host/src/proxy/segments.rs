//! A message's value for each of an experiment's segments, as the caller sent it.

use std::collections::BTreeSet;

use compact_str::{CompactString, ToCompactString};
use serde_json::Value;

use super::context::RequestContext;
use super::headers::PRIORITY;
use crate::a2a::error::excerpt;
use crate::a2a::media::Modality;
use crate::a2a::message::Message;
use crate::experiment::segment::{Key, MAX_VALUE_BYTES, NONE, OTHER, Segments};
use crate::net::headers;

pub fn of(keys: &[Key], context: &RequestContext, message: &Message) -> Segments {
    let mut segments = Segments::new();
    for key in keys {
        // In the totals, that name says that there is no room for further values.
        let value = match value(key, context, message).filter(|it| !it.is_empty() && it != OTHER) {
            Some(long) if long.len() > MAX_VALUE_BYTES => excerpt(&long, MAX_VALUE_BYTES).into(),
            value => value.unwrap_or(NONE.into()),
        };
        segments.insert(key.to_compact_string(), value);
    }
    segments
}

fn value(key: &Key, context: &RequestContext, message: &Message) -> Option<CompactString> {
    let text = |json: &Value| match json {
        Value::Null => None,
        Value::String(text) => Some(text.into()),
        other => Some(other.to_compact_string()),
    };
    match key {
        Key::Modality => {
            // Nearly every picture or clip comes with a few words.
            let modalities =
                message.parts.iter().map(|part| part.modality).filter(|it| *it != Modality::Text);
            let names = Vec::from_iter(BTreeSet::from_iter(modalities.map(Modality::name)));
            Some(if names.is_empty() {
                Modality::Text.name().into()
            } else {
                names.join("+").into()
            })
        }
        Key::Priority => {
            let priority = message.priority(headers::text(&context.headers, PRIORITY).as_deref());
            priority.ok()?.map(|it| ((it * 100.0).round() / 100.0).to_string().into())
        }
        Key::Agent => Some(context.route.name.as_str().into()),
        Key::Header(name) => {
            let is_key = context.key_headers().iter().any(|it| it.eq_ignore_ascii_case(name));
            headers::text(&context.headers, name.as_str()).filter(|_| !is_key).map(Into::into)
        }
        Key::Metadata(key) => {
            let json = message.metadata(key)?;
            let start = &json[..json.len().min(8 * MAX_VALUE_BYTES)];
            serde_json::from_slice(start)
                .map_or_else(|_| Some(String::from_utf8_lossy(start).into()), |it| text(&it))
        }
        Key::Claim(name) => text(context.caller.as_ref()?.claims.get(name)?),
    }
}
