//! Reads a part in one generation's shape, and refuses what another generation would read as content.

use bytes::Bytes;
use smallvec::SmallVec;

use super::content::Content;
use crate::a2a::error::{Invalid, excerpt};
use crate::a2a::payload::Payload;
use crate::a2a::protocol::Protocol;
use crate::a2a::scanner::{Kind, Scanner};

/// Those of every generation.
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

/// The key of a flat file part's name.
const FLAT_NAME: &[u8] = b"\"name\"";

#[derive(Default)]
pub struct Fields {
    pub declared: Option<String>,
    pub filename: Option<String>,
    pub metadata: Option<Bytes>,
    pub has_extensions: bool,
    /// Whether a file's fields lie in the part itself, though it is a 0.1 part.
    pub is_flat: bool,
    /// Each with the name of its field.
    contents: SmallVec<[(&'static str, Content); 1]>,
    pub tags: Vec<String>,
}

pub fn read(scanner: &mut Scanner<'_>, protocol: Protocol) -> Result<(Content, Fields), Invalid> {
    let (mut part, current) = (Fields::default(), protocol.is_current());
    let mut flat_name = None;
    scanner.fields("part", FIELDS, |scanner, field| {
        match field.name {
            "metadata" => part.metadata = scanner.optional_value(Kind::Object, "metadata")?,
            name @ ("kind" | "type") => part.tags.extend(scanner.optional_string(name)?),
            "" => {
                if protocol.is_01() && scanner.starts_with(field.start, FLAT_NAME) {
                    flat_name = Some(scanner.value()?);
                } else {
                    part.has_extensions = true;
                    scanner.skip()?;
                }
            }
            // Only in 1.0 can null be data.
            name if scanner.kind()? == Kind::Null && !(current && name == "data") => {
                scanner.skip()?
            }
            name @ ("text" | "data") => part.read_content(scanner, name)?,
            name @ ("raw" | "url") if current => part.read_content(scanner, name)?,
            "mediaType" if current => part.declared = scanner.optional_string("mediaType")?,
            "filename" if current => part.filename = scanner.optional_string("filename")?,
            "file" if !current => part.read_file(scanner)?,
            "uri" if protocol.is_01() => {
                part.is_flat = true;
                part.read_content(scanner, "uri")?;
            }
            "mimeType" if protocol.is_01() => {
                part.is_flat = true;
                part.declared = scanner.optional_string("mimeType")?;
            }
            name => return Err(foreign(name, protocol)),
        }
        Ok(())
    })?;

    let is_tagged = |tag: &str| part.tags.iter().all(|it| it == tag);
    let is_file = protocol.is_01() && !part.tags.is_empty() && is_tagged("file");
    let mut contents = std::mem::take(&mut part.contents).into_iter();
    let (content, is_flat) = match (contents.next(), contents.next()) {
        (Some((first, _)), Some((second, _))) => {
            return Err(Invalid::Params(format!(
                "it holds both `{first}` and `{second}`, which is ambiguous"
            )));
        }
        (Some(("data", Content::Data(json))), _) if is_file => {
            (inline(Payload::from_json(&json), "data")?, true)
        }
        (Some(("uri", content)), _) if is_file => (content, true),
        (Some(_), _) if part.is_flat => {
            return Err(Invalid::Params("`mimeType` and `uri` belong inside `file`".into()));
        }
        // A tag is let through only where every generation reads the part alike.
        (Some((name, content)), _) if is_tagged(name.split('.').next().unwrap_or(name)) => {
            (content, false)
        }
        _ if current && !part.tags.is_empty() => return Err(foreign("kind` or `type", protocol)),
        (Some((name, _)), _) => {
            let tags = excerpt(&part.tags.join(" and "), 40);
            return Err(Invalid::Params(format!("it is tagged {tags:?} but holds `{name}`")));
        }
        (None, _) => {
            let files = if current { "`raw`, `url`" } else { "`file.bytes`, `file.uri`" };
            return Err(Invalid::Params(format!("it holds none of `text`, {files} and `data`")));
        }
    };
    part.is_flat = is_flat;
    match flat_name {
        Some(name) if is_flat => part.filename = Scanner::new(&name).optional_string("name")?,
        other => part.has_extensions |= other.is_some(),
    }
    Ok((content, part))
}

/// Adds to `out` each member of a part that A2A does not define, after a comma.
pub fn write_extensions(part: &Bytes, is_flat: bool, out: &mut Vec<u8>) {
    let read = Scanner::trusting(part).fields("part", FIELDS, |scanner, field| {
        scanner.skip()?;
        if field.name.is_empty() && !(is_flat && scanner.starts_with(field.start, FLAT_NAME)) {
            out.push(b',');
            out.extend_from_slice(&part[field.start..scanner.position()]);
        }
        Ok(())
    });
    read.expect("the part was checked when it was read");
}

impl Fields {
    fn read_file(&mut self, scanner: &mut Scanner<'_>) -> Result<(), Invalid> {
        scanner.fields("file", &["bytes", "uri", "mimeType", "name"], |scanner, field| {
            match field.name {
                "bytes" => self.read_content(scanner, "file.bytes")?,
                "uri" => self.read_content(scanner, "file.uri")?,
                "mimeType" => self.declared = scanner.optional_string("mimeType")?,
                "name" => self.filename = scanner.optional_string("name")?,
                _ => scanner.skip()?,
            }
            Ok(())
        })
    }

    fn read_content(
        &mut self,
        scanner: &mut Scanner<'_>,
        name: &'static str,
    ) -> Result<(), Invalid> {
        let content = match name {
            "data" => Content::Data(scanner.value()?),
            _ if !scanner.is_set(Kind::String, name)? => return Ok(()),
            "text" => Content::Text(scanner.value()?),
            "url" | "uri" | "file.uri" => Content::Url(scanner.string()?.into_owned()),
            _ => inline(Payload::scan(scanner)?, name)?,
        };
        self.contents.push((name, content));
        Ok(())
    }
}

fn inline(payload: Option<Payload>, name: &str) -> Result<Content, Invalid> {
    let invalid = || Invalid::Params(format!("`{name}` is not valid base64"));
    payload.map(Content::Inline).ok_or_else(invalid)
}

fn foreign(field: &str, protocol: Protocol) -> Invalid {
    Invalid::Params(match protocol.is_current() {
        true => format!(
            "`{field}` belongs to an older A2A version; \
             a 1.0 file is `raw` or `url`, with `mediaType` and `filename`"
        ),
        false => format!(
            "`{field}` does not belong here in {protocol}, \
             where a file is `file.bytes` or `file.uri`, with `file.mimeType` and `file.name`"
        ),
    })
}
