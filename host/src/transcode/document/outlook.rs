//! An e-mail as Outlook saves it: a compound file with a stream for each property, as [MS-OXMSG] describes.

use std::io::Cursor;
use std::time::{Duration, UNIX_EPOCH};

use encoding_rs::{Encoding, UTF_16LE, WINDOWS_1252};
use office_oxide::cfb::CfbReader;

use super::mail::{self, MAX_DEPTH, Mail, unreadable};
use super::rtf;
use super::scans::Scans;
use crate::a2a::media;
use crate::transcode::error::Error;
use crate::transcode::file::File;
use crate::transcode::media_types::OUTLOOK;

/// The stream that holds a folder's numbers and times.
const PROPERTIES: &str = "__properties_version1.0";

const SUBJECT: u16 = 0x0037;
const SENT_AT: u16 = 0x0039;
const SENDER_NAME: u16 = 0x0C1A;
const SENDER_ADDRESSES: [u16; 2] = [0x5D01, 0x0C1F];
const RECIPIENT_KIND: u16 = 0x0C15;
const RECIPIENT_NAME: u16 = 0x3001;
const RECIPIENT_ADDRESSES: [u16; 2] = [0x39FE, 0x3003];
const BODY: u16 = 0x1000;
const RTF_BODY: u16 = 0x1009;
const HTML_BODY: u16 = 0x1013;
const ATTACHED: u16 = 0x3701;
const ATTACHED_NAMES: [u16; 3] = [0x3707, 0x3704, 0x3001];
const ATTACHED_TYPE: u16 = 0x370E;
const INTERNET_CODE_PAGE: u16 = 0x3FDE;
const MESSAGE_CODE_PAGE: u16 = 0x3FFD;

/// From 1601, where Windows' time starts, to 1970.
const EPOCH_SECONDS: u64 = 11_644_473_600;

/// It is given the attachment's depth.
type ReadAttachment = fn(&File, &mut Scans<'_>, usize) -> Result<String, Error>;

struct Reader<'a> {
    streams: CfbReader<Cursor<&'a [u8]>>,
    read_attachment: ReadAttachment,
}

pub fn read(
    file: &[u8],
    read_attachment: ReadAttachment,
    scans: &mut Scans<'_>,
    depth: usize,
) -> Result<String, Error> {
    let streams = CfbReader::new(Cursor::new(file)).map_err(unreadable)?;
    let mut reader = Reader { streams, read_attachment };
    let text = reader.message("", scans, depth)?;
    match reader.streams.has_stream(PROPERTIES) && reader.streams.truncated_streams().is_empty() {
        true => Ok(text),
        false => Err(unreadable("it is truncated or damaged")),
    }
}

impl Reader<'_> {
    /// A `folder` is a path that is empty or ends in a slash.
    fn message(
        &mut self,
        folder: &str,
        scans: &mut Scans<'_>,
        depth: usize,
    ) -> Result<String, Error> {
        let [own, internet] = [MESSAGE_CODE_PAGE, INTERNET_CODE_PAGE]
            .map(|id| rtf::of_code_page(self.number(folder, id).map(|it| it as i32)));
        let encoding = own.or(internet).unwrap_or(WINDOWS_1252);
        let mut recipients = [Vec::new(), Vec::new()];
        for recipient in self.folders(folder, "recip") {
            let kind = self.number(&recipient, RECIPIENT_KIND).unwrap_or(1) as u8;
            if let Some(list) = recipients.get_mut(usize::from(kind).wrapping_sub(1)) {
                list.extend(self.person(&recipient, RECIPIENT_NAME, RECIPIENT_ADDRESSES, encoding));
            }
        }
        let [to, cc] = recipients.map(|it| Some(it.join(", ")).filter(|it| !it.is_empty()));
        let seconds = self
            .number(folder, SENT_AT)
            .and_then(|it| (it / 10_000_000).checked_sub(EPOCH_SECONDS));
        let sent =
            seconds.filter(|it| *it < 1 << 37).map(|it| UNIX_EPOCH + Duration::from_secs(it));
        let mut mail = Mail::new([
            self.person(folder, SENDER_NAME, SENDER_ADDRESSES, encoding),
            to,
            cc,
            sent.map(|it| humantime::format_rfc3339_seconds(it).to_string()),
            self.text(folder, SUBJECT, encoding),
        ]);
        mail.add_body(&self.body(folder, encoding, internet.unwrap_or(encoding), scans)?);

        for attachment in self.folders(folder, "attach") {
            let name = ATTACHED_NAMES.iter().find_map(|id| self.text(&attachment, *id, encoding));
            let inner = format!("{attachment}__substg1.0_{ATTACHED:04X}000D/");
            if depth < MAX_DEPTH
                && self.streams.find_entry_by_path(&format!("{inner}{PROPERTIES}")).is_some()
            {
                mail.attach(name.as_deref(), OUTLOOK, self.message(&inner, scans, depth + 1))?;
                continue;
            }
            let content = self.stream(&attachment, ATTACHED, "0102").unwrap_or_default();
            let declared = self.text(&attachment, ATTACHED_TYPE, encoding);
            let media_type = mail::type_of(declared.as_deref(), name.as_deref(), &content);
            let file =
                File::new(content, &media_type, declared.as_deref().and_then(media::parameters));
            let text = match file.content.is_empty() {
                true => Err(Error::Unreadable("it is a link or an embedded object".into())),
                false => (self.read_attachment)(&file, scans, depth + 1),
            };
            mail.attach(name.as_deref(), &file.media_type, text)?;
        }
        Ok(mail.into_text())
    }

    fn body(
        &mut self,
        folder: &str,
        encoding: &'static Encoding,
        of_html: &'static Encoding,
        scans: &mut Scans<'_>,
    ) -> Result<String, Error> {
        if let Some(text) = self.text(folder, BODY, encoding) {
            return Ok(text);
        }
        let html =
            self.stream(folder, HTML_BODY, "0102").map(|it| of_html.decode(&it).0.into_owned());
        if let Some(html) = html.or_else(|| self.text(folder, HTML_BODY, encoding)) {
            return mail::without_markup(&html);
        }
        let packed = self.stream(folder, RTF_BODY, "0102").unwrap_or_default();
        let [_, length, kind, _, ..] = packed.as_chunks().0 else { return Ok(String::new()) };
        if kind == b"MELA" && u32::from_le_bytes(*length) as usize > packed.len() - 16 {
            return Err(unreadable("it is truncated"));
        }
        // The library gives each byte as a letter of Latin-1.
        let rtf = compressed_rtf::decompress_rtf(&packed).map_err(unreadable)?;
        rtf::read(&Vec::from_iter(rtf.chars().map(|it| it as u8)), scans)
    }

    fn person(
        &mut self,
        folder: &str,
        name: u16,
        addresses: [u16; 2],
        encoding: &'static Encoding,
    ) -> Option<String> {
        // Within Exchange, the second is a path in its directory.
        let mut addresses = addresses.into_iter().filter_map(|id| self.text(folder, id, encoding));
        let address = addresses.find(|it| it.contains('@'));
        mail::person(self.text(folder, name, encoding).as_deref(), address.as_deref())
    }

    fn folders(&self, folder: &str, kind: &str) -> Vec<String> {
        let start = format!("__{kind}_version1.0_#");
        let names =
            self.streams.entries().iter().map(|it| &it.name).filter(|it| it.starts_with(&start));
        let paths =
            std::collections::BTreeSet::from_iter(names.map(|name| format!("{folder}{name}")));
        paths
            .into_iter()
            .filter(|it| self.streams.find_entry_by_path(it).is_some())
            .map(|it| it + "/")
            .collect()
    }

    fn text(&mut self, folder: &str, id: u16, encoding: &'static Encoding) -> Option<String> {
        let wide = self.stream(folder, id, "001F").map(|it| (it, UTF_16LE));
        let (bytes, encoding) =
            wide.or_else(|| Some((self.stream(folder, id, "001E")?, encoding)))?;
        Some(encoding.decode(&bytes).0.trim_end_matches('\0').to_owned())
            .filter(|it| !it.trim().is_empty())
    }

    fn stream(&mut self, folder: &str, id: u16, kind: &str) -> Option<Vec<u8>> {
        self.streams.open_stream_by_path(&format!("{folder}__substg1.0_{id:04X}{kind}")).ok()
    }

    /// Each has 16 bytes, after a header whose length depends on the kind of folder.
    fn number(&mut self, folder: &str, id: u16) -> Option<u64> {
        let stream = self.streams.open_stream_by_path(&format!("{folder}{PROPERTIES}")).ok()?;
        let header = if folder.is_empty() {
            32
        } else if folder.ends_with("000D/") {
            24
        } else {
            8
        };
        let entries = stream.get(header..)?.as_chunks::<16>().0;
        let entry = entries.iter().find(|it| it[2..4] == id.to_le_bytes())?;
        Some(u64::from_le_bytes(*entry.last_chunk()?))
    }
}
