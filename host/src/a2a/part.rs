//! One part of a message: where it lies in the request, and what it is.

use bytes::Bytes;

use super::error::Invalid;
use super::fields;
use super::media::{self, Modality};
use super::payload::Payload;
use super::scanner::{Kind, Scanner};

const FIELDS: &[&str] = &[
    "text",
    "raw",
    "url",
    "data",
    "mediaType",
    "filename",
    "metadata",
    "kind",
    "type",
    "file",
    "mimeType",
    "bytes",
    "uri",
];

/// RFC 6838 allows 127 characters either side of the slash; the rest is room for parameters.
const MAX_MEDIA_TYPE_BYTES: usize = 512;

#[derive(Debug, Clone, PartialEq)]
pub enum Content {
    /// A JSON string, quotes included.
    Text(Bytes),
    /// Any JSON value.
    Data(Bytes),
    Inline(Payload),
    Url(String),
    /// Only its size is known, as in a record that was made without capture.
    Withheld(usize),
}

#[derive(Debug, Clone)]
pub struct Part {
    pub content: Content,
    pub modality: Modality,
    /// In its [canonical](media::canonical) spelling.
    pub media_type: String,
    pub filename: Option<String>,
    /// The whole part, as the caller wrote it.
    pub(super) json: Bytes,
    pub(super) metadata: Option<Bytes>,
    /// Members that A2A does not define, each as `"key":value`.
    pub(super) extensions: Vec<Bytes>,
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
            filename,
            json: Bytes::new(),
            metadata: None,
            extensions: Vec::new(),
        }
    }

    /// Reads a JSON array of at most `most` parts.
    pub fn parse_list(json: &Bytes, most: usize) -> Result<Vec<Self>, Invalid> {
        let mut scanner = Scanner::new(json);
        let parts = Self::read_list(&mut scanner, most)?;
        scanner.end()?;
        Ok(parts)
    }

    pub(super) fn read_list(scanner: &mut Scanner<'_>, most: usize) -> Result<Vec<Self>, Invalid> {
        scanner.require(Kind::Array, "parts")?;
        let mut parts = Vec::new();
        scanner.array(|scanner| {
            if parts.len() == most {
                let problem =
                    format!("the message passes the limit of {most} parts (limits.parts)");
                return Err(Invalid::Params(problem));
            }
            parts.push(Self::read(scanner).map_err(|invalid| invalid.in_part(parts.len()))?);
            Ok(())
        })?;
        Ok(parts)
    }

    fn read(scanner: &mut Scanner<'_>) -> Result<Self, Invalid> {
        scanner.kind()?;
        let start = scanner.position();
        let (mut contents, mut tags, mut extensions) = (Vec::new(), Vec::new(), Vec::new());
        let (mut declared, mut filename, mut metadata) = (None, None, None);
        scanner.fields("part", FIELDS, |scanner, field| {
            match field.name {
                name @ ("text" | "raw" | "url" | "data") => {
                    contents.extend(read_content(scanner, name)?.map(|content| (name, content)));
                }
                "mediaType" => declared = scanner.optional_string("mediaType")?,
                "filename" => filename = scanner.optional_string("filename")?,
                "metadata" => metadata = scanner.optional_value(Kind::Object, "metadata")?,
                name @ ("kind" | "type") => tags.extend(scanner.optional_string(name)?),
                "" => {
                    scanner.skip()?;
                    extensions.push(scanner.since(field.start));
                }
                name if scanner.value()? != "null" => return Err(older_shape(name)),
                _ => {}
            }
            Ok(())
        })?;

        let content = only_content(contents, &tags)?;
        let (modality, media_type) = describe(&content, declared.as_deref(), filename.as_deref())?;
        let json = scanner.since(start);
        Ok(Self { content, modality, media_type, filename, json, metadata, extensions })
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

fn read_content(scanner: &mut Scanner<'_>, field: &str) -> Result<Option<Content>, Invalid> {
    Ok(match field {
        "data" => Some(Content::Data(scanner.value()?)),
        _ if !scanner.is_set(Kind::String, field)? => None,
        "text" => Some(Content::Text(scanner.value()?)),
        "url" => Some(Content::Url(scanner.string()?.into_owned())),
        _ => {
            let payload = Payload::from_json(&scanner.unchecked_string()?);
            let invalid = || Invalid::Params("`raw` is not valid base64".into());
            Some(Content::Inline(payload.ok_or_else(invalid)?))
        }
    })
}

/// An older generation's tag is let through only where every generation reads the part alike.
fn only_content(contents: Vec<(&str, Content)>, tags: &[String]) -> Result<Content, Invalid> {
    let mut contents = contents.into_iter();
    match (contents.next(), contents.next()) {
        (Some((first, _)), Some((second, _))) => Err(Invalid::Params(format!(
            "it holds both `{first}` and `{second}`, which is ambiguous"
        ))),
        (Some((name, content)), None) if tags.iter().all(|tag| tag == name) => Ok(content),
        _ if !tags.is_empty() => Err(older_shape("kind` or `type")),
        _ => Err(Invalid::Params("it holds none of `text`, `raw`, `url` and `data`".into())),
    }
}

fn older_shape(field: &str) -> Invalid {
    Invalid::Params(format!(
        "`{field}` belongs to an older A2A version; \
         a 1.0 file is `raw` or `url`, with `mediaType` and `filename`"
    ))
}

fn describe(
    content: &Content,
    declared: Option<&str>,
    filename: Option<&str>,
) -> Result<(Modality, String), Invalid> {
    if declared.is_some_and(|it| it.len() > MAX_MEDIA_TYPE_BYTES || it.contains(char::is_control)) {
        return Err(Invalid::Params("`mediaType` is not a media type".into()));
    }
    let or = |default: &str| media::canonical(declared.unwrap_or(default));
    let classified = match content {
        Content::Text(_) => return Ok((Modality::Text, or("text/plain"))),
        Content::Data(_) => return Ok((Modality::Data, or("application/json"))),
        Content::Inline(payload) => {
            media::classify(declared, filename, &payload.read(0, media::HEAD_BYTES))
        }
        Content::Withheld(_) => media::classify(declared, filename, &[]),
        Content::Url(url) => {
            // A `data:` URL states its own type.
            let stated = url.strip_prefix("data:").and_then(|rest| rest.split_once(','));
            let stated = stated.map(|(it, _)| it).filter(|it| it.len() <= MAX_MEDIA_TYPE_BYTES);
            let path = url.splitn(4, '/').nth(3).and_then(|path| path.split(['?', '#']).next());
            media::classify(stated.or(declared), filename.or(path), &[])
        }
    };
    let media_type = classified.map_err(|mislabelled| Invalid::Content(mislabelled.to_string()))?;
    Ok((Modality::of_file(&media_type), media_type))
}
