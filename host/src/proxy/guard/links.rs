//! Takes the URLs of files that were handed over out of a reply, before its guards see it.

use bytes::Bytes;

use crate::a2a::part::Content;
use crate::a2a::patch::patched;
use crate::a2a::protocol::Protocol;
use crate::a2a::reply_index::{self, Entry};
use crate::a2a::translate;
use crate::gateway::files::{self, PATH};

/// A reply with a note in place of each of them, which agents repeat in a task's history. A guard could not
/// read the file once its time has passed, and would withhold the whole reply.
pub fn without_links(reply: Bytes, protocol: Protocol, most_parts: usize) -> Bytes {
    if memchr::memmem::find(&reply, PATH.as_bytes()).is_none() {
        return reply;
    }
    let (entries, _) = reply_index::index(&reply, protocol, most_parts, false).unwrap_or_default();
    let parts = entries
        .into_iter()
        .flat_map(|it| if let Entry::Parts(list) = it { list.parts } else { Vec::new() });
    let patches = parts.filter_map(|part| {
        let Content::Url(url) = &part.content else { return None };
        files::end_of(url.rsplit_once(PATH)?.1)?;
        let note = part.as_text(
            &format!("(A file of type {} went to the agent by URL.)", part.media_type),
            None,
        );
        let (own, note) = (part.written().1, translate::parts(vec![note], protocol).ok()?.pop()?);
        let start = own
            .as_ptr()
            .addr()
            .checked_sub(reply.as_ptr().addr())
            .filter(|it| *it < reply.len())?;
        Some((start..start + own.len(), note))
    });
    let patches = Vec::from_iter(patches);
    if patches.is_empty() { reply } else { patched(&reply, patches) }
}
