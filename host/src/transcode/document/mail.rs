//! An e-mail: its main headers, its text, and the text of its attachments.

use mail_parser::decoders::base64::base64_decode;
use mail_parser::{Address, Encoding, Message, MessageParser, MessagePart, MimeHeaders, PartType};

use crate::a2a::media;
use crate::transcode::error::Error;
use crate::transcode::file::File;
use crate::transcode::media_types::MAIL;

/// So wide that no paragraph is wrapped.
const HTML_WIDTH: usize = 10_000;

type ReadAttachment<'a> = dyn FnMut(&File) -> Result<String, Error> + 'a;

pub fn read(file: &[u8], read_attachment: &mut ReadAttachment<'_>) -> Result<String, Error> {
    let message =
        MessageParser::default().parse(file.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(file));
    let is_mail = |it: &Message<'_>| it.headers().iter().any(|header| !header.name.is_other());
    let message = message.filter(is_mail).ok_or_else(|| unreadable("it has no headers"))?;
    if message.parts.iter().any(|part| part.is_encoding_problem) {
        return Err(unreadable("it is truncated or damaged"));
    }

    let mut sections = vec![headers(&message)];
    let mut bodies = message.text_bodies().map(body).collect::<Result<String, _>>()?;
    if bodies.trim().is_empty() {
        bodies = message.html_bodies().map(body).collect::<Result<_, _>>()?;
    }
    sections.push(bodies.replace("\r\n", "\n").trim().to_owned());
    for attachment in message.attachments() {
        let (name, file) =
            (attachment.attachment_name(), attached(attachment, &message.raw_message));
        let title = format!("Attachment {:?} ({})", name.unwrap_or("unnamed"), file.media_type);
        sections.push(match read_attachment(&file) {
            Ok(text) => format!("{title}:\n{}", text.trim()),
            Err(failure @ Error::Failed(_)) => return Err(failure),
            Err(why) => format!("({title} was not read: {why}.)"),
        });
    }
    if sections.iter().any(|section| section.contains(char::REPLACEMENT_CHARACTER)) {
        sections.push(
            "(Each \u{fffd} stands for a letter that is not in the e-mail's charset.)".into(),
        );
    }
    sections.retain(|section| !section.is_empty());
    Ok(sections.join("\n\n"))
}

fn headers(message: &Message<'_>) -> String {
    let people = |address: Option<&Address<'_>>| {
        let people = address?.iter().filter_map(|person| match (person.name(), person.address()) {
            (Some(name), Some(address)) => Some(format!("{name} <{address}>")),
            (name, address) => name.or(address).map(String::from),
        });
        Some(Vec::from_iter(people).join(", "))
    };
    let headers = [
        ("From", people(message.from())),
        ("To", people(message.to())),
        ("Cc", people(message.cc())),
        ("Date", message.date().map(|date| date.to_rfc3339())),
        ("Subject", message.subject().map(String::from)),
    ];
    let lines = headers.into_iter().filter_map(|(name, value)| Some(format!("{name}: {}", value?)));
    Vec::from_iter(lines).join("\n")
}

fn body(part: &MessagePart<'_>) -> Result<String, Error> {
    match &part.body {
        PartType::Text(text) => Ok(format!("{text}\n")),
        PartType::Html(html) => without_markup(html),
        _ => Ok(String::new()),
    }
}

/// Tables within tables are a page's layout. Any other keeps its cells apart.
fn without_markup(html: &str) -> Result<String, Error> {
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
    let head = &content[..content.len().min(media::HEAD_BYTES)];
    let media_type = match part.body {
        PartType::Message(_) => MAIL.into(),
        _ => media::classify(declared.as_deref(), name, head)
            .or_else(|_| media::classify(None, name, head))
            .unwrap_or_default(),
    };
    File::new(content.to_vec(), &media_type, None)
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::Unreadable(format!("cannot read the e-mail: {cause}"))
}
