//! One part of a message: where it lies in the request, and what it is.

mod content;
mod shapes;

use bytes::Bytes;

use super::error::Invalid;
use super::fields;
use super::media::{self, Modality};
use super::protocol::Protocol;
use super::scanner::{Kind, Scanner};

pub use content::Content;

/// RFC 6838 allows 127 characters either side of the slash; the rest is room for parameters.
const MAX_MEDIA_TYPE_BYTES: usize = 512;

#[derive(Debug, Clone)]
pub struct Part {
    pub content: Content,
    pub modality: Modality,
    /// In its [canonical](media::canonical) spelling.
    pub media_type: String,
    /// Those of the media type as it was declared, such as a `charset`.
    pub parameters: Option<Box<str>>,
    pub filename: Option<String>,
    /// The protocol that `json` is in.
    pub protocol: Protocol,
    /// The whole part, as the caller wrote it.
    pub(super) json: Bytes,
    pub(super) metadata: Option<Bytes>,
    /// Whether it has members that A2A does not define. They are found again when they are needed,
    /// since there may be millions.
    has_extensions: bool,
    /// Whether it has a `kind` or a `type`.
    pub(super) is_tagged: bool,
}

impl Part {
    /// A part of which only the description is known.
    pub fn withheld(
        modality: Modality,
        media_type: String,
        filename: Option<String>,
        size: usize,
    ) -> Self {
        let content = Content::Withheld(size);
        Self {
            content,
            modality,
            media_type,
            parameters: None,
            filename,
            protocol: Protocol::V1,
            json: Bytes::new(),
            metadata: None,
            has_extensions: false,
            is_tagged: false,
        }
    }

    /// Its URL, if only the server there can say what kind of file it is.
    pub fn untyped_link(&self) -> Option<&str> {
        match &self.content {
            Content::Url(url) if self.media_type == media::UNKNOWN && !media::is_data_url(url) => {
                Some(url)
            }
            _ => None,
        }
    }

    /// Reads a JSON array of at most `most` parts of 1.0.
    pub fn parse_list(json: &Bytes, most: usize) -> Result<Vec<Self>, Invalid> {
        let mut scanner = Scanner::new(json);
        let parts = Self::read_list(&mut scanner, Protocol::V1, most)?;
        scanner.end()?;
        Ok(parts)
    }

    pub(super) fn read_list(
        scanner: &mut Scanner<'_>,
        protocol: Protocol,
        most: usize,
    ) -> Result<Vec<Self>, Invalid> {
        scanner.require(Kind::Array, "parts")?;
        let mut parts = Vec::with_capacity(1);
        scanner.array(|scanner| {
            if parts.len() == most {
                let problem =
                    format!("the message passes the limit of {most} parts (limits.parts)");
                return Err(Invalid::Params(problem));
            }
            parts.push(
                Self::read(scanner, protocol).map_err(|invalid| invalid.in_part(parts.len()))?,
            );
            Ok(())
        })?;
        Ok(parts)
    }

    /// Reads one part that is written in `protocol`.
    pub fn parse(json: &Bytes, protocol: Protocol) -> Result<Self, Invalid> {
        Self::read(&mut Scanner::new(json), protocol)
    }

    /// A text part with nothing else in it.
    pub fn of_text(text: &str) -> Self {
        let json = serde_json::json!({ "text": text }).to_string().into();
        Self::parse(&json, Protocol::V1).expect("it is a text part")
    }

    /// This text part with another text. All else in it stays.
    pub(super) fn with_text(&self, text: &str) -> Self {
        self.with_quoted(&serde_json::to_vec(text).expect("it is plain text"))
    }

    /// This text part with another text, given as a JSON string. All else in it stays.
    pub(super) fn with_quoted(&self, quoted: &[u8]) -> Self {
        let Content::Text(own) = &self.content else { panic!("it is not a text part") };
        let (json, content) = self.with_content(own, quoted);
        Self { content: Content::Text(content), json, ..self.clone() }
    }

    fn read(scanner: &mut Scanner<'_>, protocol: Protocol) -> Result<Self, Invalid> {
        scanner.kind()?;
        let start = scanner.position();
        let (content, fields) = shapes::read(scanner, protocol)?;
        let shapes::Fields { declared, filename, metadata, has_extensions, is_flat, tags, .. } =
            fields;
        let (modality, media_type) = describe(&content, declared.as_deref(), filename.as_deref())?;
        let declarations = [stated_type(&content), declared.as_deref()].into_iter().flatten();
        let parameters = declarations.filter_map(media::parameters).next().map(Box::from);
        let (json, protocol) =
            (scanner.since(start), if is_flat { Protocol::Flat } else { protocol });
        Ok(Self {
            content,
            modality,
            media_type,
            parameters,
            filename,
            protocol,
            json,
            metadata,
            has_extensions,
            is_tagged: !tags.is_empty(),
        })
    }

    pub fn is_file(&self) -> bool {
        !matches!(self.modality, Modality::Text | Modality::Data)
    }

    /// False for a part that is sure to hold nothing but its content.
    pub(super) fn has_fields(&self) -> bool {
        let is_bare = self.metadata.is_none() && self.filename.is_none() && !self.has_extensions;
        match self.content {
            Content::Withheld(_) => false,
            Content::Text(_) | Content::Data(_) => !is_bare,
            Content::Inline(_) => !(is_bare && self.protocol.is_current()),
            Content::Url(_) => true,
        }
    }

    pub(super) fn classed_as(self, modality: Modality, media_type: String) -> Self {
        Self { modality, media_type, ..self }
    }

    /// This data part with the data of `other`, if both are data parts. All else in it stays.
    pub fn with_data_of(&self, other: &Self) -> Option<Self> {
        let (Content::Data(own), Content::Data(new)) = (&self.content, &other.content) else {
            return None;
        };
        let (json, content) = self.with_content(own, new);
        Some(Self { content: Content::Data(content), json, ..self.clone() })
    }

    /// Its JSON with `new` in place of `own`, which is a slice of it, and the slice that `new` is there.
    fn with_content(&self, own: &Bytes, new: &[u8]) -> (Bytes, Bytes) {
        let start = own.as_ptr().addr() - self.json.as_ptr().addr();
        let json =
            Bytes::from([&self.json[..start], new, &self.json[start + own.len()..]].concat());
        let content = json.slice(start..start + new.len());
        (json, content)
    }

    /// Adds to `out` each member that A2A does not define, after a comma.
    pub(super) fn write_extensions(&self, out: &mut Vec<u8>) {
        if self.has_extensions {
            shapes::write_extensions(&self.json, self.protocol == Protocol::Flat, out);
        }
    }

    /// A text part's text, or a data part's JSON.
    pub fn text(&self) -> Option<String> {
        match &self.content {
            Content::Text(quoted) => serde_json::from_slice(quoted).ok(),
            Content::Data(json) => String::from_utf8(json.to_vec()).ok(),
            Content::Inline(_) | Content::Url(_) | Content::Withheld(_) => None,
        }
    }

    /// The decoded size in bytes, unless the part is given by URL.
    pub fn size(&self) -> Option<usize> {
        match &self.content {
            Content::Text(quoted) if memchr::memchr(b'\\', quoted).is_none() => {
                Some(quoted.len() - 2)
            }
            Content::Text(_) => self.text().map(|text| text.len()),
            Content::Data(json) => Some(json.len()),
            Content::Inline(payload) => Some(payload.size()),
            Content::Withheld(size) => Some(*size),
            Content::Url(_) => None,
        }
    }

    /// A value of the part's own metadata, as JSON.
    pub fn metadata(&self, key: &str) -> Option<Bytes> {
        fields::member(self.metadata.as_ref()?, key)
    }
}

/// A `data:` URL states its own media type, or only that type's parameters.
fn stated_type(content: &Content) -> Option<&str> {
    let Content::Url(url) = content else { return None };
    let (stated, _) = media::is_data_url(url).then(|| url[5..].split_once(','))??;
    (stated.len() <= MAX_MEDIA_TYPE_BYTES && !stated.contains(char::is_control)).then_some(stated)
}

fn describe(
    content: &Content,
    declared: Option<&str>,
    filename: Option<&str>,
) -> Result<(Modality, String), Invalid> {
    if declared.is_some_and(|it| it.len() > MAX_MEDIA_TYPE_BYTES || it.contains(char::is_control)) {
        return Err(Invalid::Params(
            "its media type is too long, or has control characters".into(),
        ));
    }
    let or = |default: &str| declared.map_or_else(|| default.into(), media::canonical);
    let classified = match content {
        Content::Text(_) => return Ok((Modality::Text, or("text/plain"))),
        Content::Data(_) => return Ok((Modality::Data, or("application/json"))),
        Content::Inline(payload) => {
            media::classify(declared, filename, &payload.read(0, media::HEAD_BYTES))
        }
        Content::Withheld(_) => media::classify(declared, filename, &[]),
        Content::Url(url) => {
            let path = url.splitn(4, '/').nth(3).and_then(|path| path.split(['?', '#']).next());
            let path = path.filter(|_| !media::is_data_url(url));
            media::classify(
                stated_type(content).filter(|it| it.contains('/')).or(declared),
                filename.or(path),
                &[],
            )
        }
    };
    let media_type = classified.map_err(|mislabelled| Invalid::Content(mislabelled.to_string()))?;
    Ok((Modality::of_file(&media_type), media_type))
}
