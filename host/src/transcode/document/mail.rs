//! An e-mail: its main headers, its text, and the text of its attachments.

use mail_parser::decoders::base64::base64_decode;
use mail_parser::{Address, Encoding, Message, MessageParser, MessagePart, MimeHeaders, PartType};

use crate::a2a::media;
use crate::transcode::error::Error;
use crate::transcode::file::File;
use crate::transcode::media_types::MAIL;

/// How many messages deep an attachment may lie.
pub const MAX_DEPTH: usize = 8;

/// So wide that no paragraph is wrapped.
const HTML_WIDTH: usize = 10_000;

type ReadAttachment<'a> = dyn FnMut(&File) -> Result<String, Error> + 'a;

/// The sections of an e-mail's text.
pub struct Mail(Vec<String>);

impl Mail {
    pub fn new(headers: [Option<String>; 5]) -> Self {
        let headers = ["From", "To", "Cc", "Date", "Subject"].into_iter().zip(headers);
        let lines = headers.filter_map(|(name, value)| Some(format!("{name}: {}", value?)));
        Self(vec![Vec::from_iter(lines).join("\n")])
    }

    pub fn add_body(&mut self, text: &str) {
        self.0.push(text.replace("\r\n", "\n").trim().to_owned());
    }

    pub fn attach(
        &mut self,
        name: Option<&str>,
        media_type: &str,
        text: Result<String, Error>,
    ) -> Result<(), Error> {
        let title = format!("Attachment {:?} ({media_type})", name.unwrap_or("unnamed"));
        self.0.push(match text {
            Ok(text) => format!("{title}:\n{}", text.trim()),
            Err(failure @ Error::Failed(_)) => return Err(failure),
            Err(why) => format!("({title} was not read: {why}.)"),
        });
        Ok(())
    }

    pub fn into_text(mut self) -> String {
        if self.0.iter().any(|section| section.contains(char::REPLACEMENT_CHARACTER)) {
            self.0.push(
                "(Each \u{fffd} stands for a letter that is not in the e-mail's charset.)".into(),
            );
        }
        self.0.retain(|section| !section.is_empty());
        self.0.join("\n\n")
    }
}

pub fn read(file: &[u8], read_attachment: &mut ReadAttachment<'_>) -> Result<String, Error> {
    let file = with_strict_escapes(file.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(file));
    let is_mail = |it: &Message<'_>| it.headers().iter().any(|header| !header.name.is_other());
    let message = MessageParser::default().parse(&file).filter(is_mail);
    let message = message.ok_or_else(|| unreadable("it has no headers"))?;
    if message.parts.iter().any(|part| part.is_encoding_problem) {
        return Err(unreadable("it is truncated or damaged"));
    }
    let people = |address: Option<&Address<'_>>| {
        Some(
            Vec::from_iter(address?.iter().filter_map(|it| person(it.name(), it.address())))
                .join(", "),
        )
    };
    let mut mail = Mail::new([
        people(message.from()),
        people(message.to()),
        people(message.cc()),
        message.date().map(|date| date.to_rfc3339()),
        message.subject().map(String::from),
    ]);
    let mut bodies = message.text_bodies().map(body).collect::<Result<String, _>>()?;
    if bodies.trim().is_empty() {
        bodies = message.html_bodies().map(body).collect::<Result<_, _>>()?;
    }
    mail.add_body(&bodies);
    for attachment in message.attachments() {
        let file = attached(attachment, &message.raw_message);
        mail.attach(attachment.attachment_name(), &file.media_type, read_attachment(&file))?;
    }
    Ok(mail.into_text())
}

pub fn person(name: Option<&str>, address: Option<&str>) -> Option<String> {
    match (name, address) {
        (Some(name), Some(address)) if name != address => Some(format!("{name} <{address}>")),
        _ => name.or(address).map(String::from),
    }
}

/// In quoted-printable text, the parser loses what stands near a `=` that is no escape, or that ends the text.
fn with_strict_escapes(file: &[u8]) -> Vec<u8> {
    let parts = MessageParser::default().parse(file).map(|it| it.parts).unwrap_or_default();
    let is_quoted = |part: &&MessagePart<'_>| {
        let encoding = part.content_transfer_encoding().unwrap_or_default();
        encoding.eq_ignore_ascii_case("quoted-printable") && !part.is_multipart()
    };
    let (mut strict, mut done) = (Vec::with_capacity(file.len()), 0);
    for part in parts.iter().filter(is_quoted) {
        let (start, end) = (done.max(part.offset_body as usize), part.offset_end as usize);
        for at in
            memchr::memchr_iter(b'=', file.get(start..end).unwrap_or_default()).map(|at| start + at)
        {
            let (after, before) = (&file[at + 1..end], &file[done..at]);
            let spelling: &[u8] = match (after, after.iter().find(|it| !b" \t\r".contains(it))) {
                ([high, low, ..], _) if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => b"=",
                (_, Some(b'\n')) => b"=",
                (_, None) => b"",
                _ => b"=3D",
            };
            strict.extend([before, spelling].into_iter().flatten());
            done = at + 1;
        }
    }
    [&strict, &file[done..]].concat()
}

fn body(part: &MessagePart<'_>) -> Result<String, Error> {
    match &part.body {
        PartType::Text(text) => Ok(format!("{text}\n")),
        PartType::Html(html) => without_markup(html),
        _ => Ok(String::new()),
    }
}

/// Tables within tables are a page's layout. Any other keeps its cells apart.
pub fn without_markup(html: &str) -> Result<String, Error> {
    let lower = html.to_ascii_lowercase();
    let is_layout = lower.split("</table").any(|it| it.matches("<table").count() > 1);
    let config = html2text::config::plain().allow_width_overflow();
    let config = if is_layout && !lower.contains("</th>") { config.raw_mode(true) } else { config };
    let text = config.string_from_read(html.as_bytes(), HTML_WIDTH).map_err(unreadable)?;
    let lines = text.lines().filter(|line| !line.starts_with('─'));
    let squeezed =
        |line: &str| Vec::from_iter(line.replace('│', " | ").split_whitespace()).join(" ") + "\n";
    Ok(lines.map(squeezed).collect())
}

/// The parser turns text into UTF-8, but where no charset is stated it may spoil the bytes.
fn attached(part: &MessagePart<'_>, message: &[u8]) -> File {
    let is_stated = part.content_type().is_some_and(|it| it.attribute("charset").is_some());
    let raw = message.get(part.offset_body as usize..part.offset_end as usize);
    let raw = raw.filter(|_| part.is_text() && !is_stated && part.encoding == Encoding::Base64);
    let raw = raw.and_then(base64_decode);
    let declared = part.content_type();
    let declared = declared.and_then(|it| Some(format!("{}/{}", it.ctype(), it.subtype()?)));
    let (content, name) = (raw.as_deref().unwrap_or(part.contents()), part.attachment_name());
    let media_type = match part.body {
        PartType::Message(_) => MAIL.into(),
        _ => type_of(declared.as_deref(), name, content),
    };
    File::new(content.to_vec(), &media_type, None)
}

/// An attachment's media type. Where the `declared` one is plainly wrong, its content decides.
pub fn type_of(declared: Option<&str>, name: Option<&str>, content: &[u8]) -> String {
    let head = &content[..content.len().min(media::HEAD_BYTES)];
    media::classify(declared, name, head)
        .or_else(|_| media::classify(None, name, head))
        .unwrap_or_default()
}

pub fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::Unreadable(format!("cannot read the e-mail: {cause}"))
}
