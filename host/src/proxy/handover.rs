//! Gives an agent its large files by URL, after the guards have seen them.

use bytesize::ByteSize;

use super::context::RequestContext;
use super::error::ProxyError;
use super::guard::read_parts;
use crate::a2a::media;
use crate::a2a::message::Message;
use crate::a2a::part::{Content, Part};
use crate::a2a::splice::Written;
use crate::gateway::files::{FilesError, PATH};
use crate::transcode;
use crate::upstream::Agent;

/// `parts` stand in place of the `message`'s own, if there are any.
pub async fn link_large_files(
    context: &RequestContext,
    agent: &Agent,
    message: &Message,
    parts: &mut Option<Vec<Written>>,
    most: ByteSize,
) -> Result<(), ProxyError> {
    let changed = parts.clone().map(read_parts).transpose()?;
    let RequestContext { gateway, snapshot, .. } = context;
    for (index, part) in changed.as_ref().unwrap_or(&message.parts).iter().enumerate() {
        if inline_size(part) as u64 <= most.0 {
            continue;
        }
        let proxy = snapshot.config.url_for(&agent.config, gateway.port.get().copied());
        let (files, proxy) = snapshot.files.as_ref().zip(proxy).ok_or(FilesError::Unavailable)?;
        let (content, _) = transcode::own_content(part).await.map_err(|error| {
            ProxyError::Convert { part: format!("part {index}"), media_type: "a URL".into(), error }
        })?;
        let name = files.put(content, &extension(part)).await?;
        let url = proxy.under(&format!("{}{name}", &PATH[1..]));
        parts.get_or_insert_with(|| message.written())[index] = part.as_link(url.as_str());
    }
    Ok(())
}

fn inline_size(part: &Part) -> usize {
    match &part.content {
        Content::Inline(payload) => payload.size(),
        Content::Url(url) if media::is_data_url(url) => url.len() / 4 * 3,
        _ => 0,
    }
}

/// Agents' libraries often tell a file's type by its URL.
fn extension(part: &Part) -> String {
    let known = mime_guess::get_mime_extensions_str(&part.media_type).unwrap_or_default();
    let own = part.filename.as_deref().and_then(|it| it.rsplit('.').next());
    let wanted = [own, part.media_type.rsplit('/').next()]
        .into_iter()
        .flatten()
        .map(str::to_ascii_lowercase);
    let usual = wanted.into_iter().find(|it| known.contains(&&**it));
    usual.unwrap_or(known.first().copied().unwrap_or("bin").into())
}
