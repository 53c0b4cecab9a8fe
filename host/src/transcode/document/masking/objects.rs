//! Copies the objects that a PDF uses, without its hidden data, and lists the texts in them.

use std::collections::{HashMap, VecDeque};

use memchr::memmem;
use pdf_oxide::PdfDocument;
use pdf_oxide::object::{Object, ObjectRef};
use pdf_oxide::optional_content::decode_pdf_text_string;

use super::transparency;
use super::writer::{Writer, name};
use crate::transcode::picture::metadata;

/// The keys of attachments, scripts, thumbnails, XMP and what the writing program kept for itself.
const HIDDEN: [&str; 14] = [
    "AF",
    "Alternates",
    "Collection",
    "EF",
    "EmbeddedFiles",
    "JS",
    "JavaScript",
    "Metadata",
    "PTEX.FileName",
    "PTEX.InfoDict",
    "PieceInfo",
    "RichMediaContent",
    "Thumb",
    "XFA",
];

/// The keys of links, bookmarks, notes, fields, signatures and descriptions.
const TEXTS: [&str; 25] = [
    "ActualText",
    "Alt",
    "CA",
    "ContactInfo",
    "Contents",
    "D",
    "DV",
    "Dest",
    "Desc",
    "E",
    "F",
    "Location",
    "Name",
    "Names",
    "Opt",
    "OverlayText",
    "RC",
    "Reason",
    "Subj",
    "T",
    "TU",
    "Title",
    "UF",
    "URI",
    "V",
];

/// The properties that only say how and when the file was written.
const TECHNICAL: [&str; 6] =
    ["CreationDate", "Creator", "ModDate", "PTEX.Fullbanner", "Producer", "Trapped"];

/// What libraries write for a property that they were not given.
const UNSET: [&str; 4] = ["", "anonymous", "unspecified", "untitled"];

pub struct Copy {
    pub file: Vec<u8>,
    /// Whether anything was left out.
    pub has_lost_data: bool,
    /// Those that no page shows, or shows only in a window of its own.
    pub texts: Vec<String>,
}

struct Copier {
    writer: Writer,
    /// By the number in the old file.
    numbers: HashMap<u32, ObjectRef>,
    waiting: VecDeque<ObjectRef>,
    has_lost_data: bool,
    /// Whether there may be some that could not be taken out, such as a picture's metadata.
    keeps_hidden_data: bool,
    texts: Vec<String>,
}

/// None if the `document` is encrypted or damaged, or its copy would keep hidden data. `file` is its content.
pub fn copy(document: &PdfDocument, file: &[u8]) -> Option<Copy> {
    let trailer = document.trailer().as_dict().filter(|_| !document.is_encrypted())?;
    let (numbers, waiting, texts) = Default::default();
    let mut copier = Copier {
        writer: Writer::new(),
        numbers,
        waiting,
        has_lost_data: false,
        keeps_hidden_data: false,
        texts,
    };
    let mut catalog = trailer.get("Root")?.clone();
    copier.visit("", &mut catalog);
    while let Some(old) = copier.waiting.pop_front() {
        let mut object = document.load_object(old).ok()?;
        if matches!(object, Object::Stream { .. }) {
            copier.has_lost_data |= transparency::clear(document, &mut object)?;
        }
        // A string that is an object of its own may stand under any key.
        copier.visit(if object.as_string().is_some() { "V" } else { "" }, &mut object);
        copier.writer.put(copier.numbers[&old.id], object);
    }

    if copier.keeps_hidden_data {
        return None;
    }

    let properties = trailer.get("Info").and_then(|it| document.resolve_object(it).ok());
    for (key, value) in properties.iter().filter_map(Object::as_dict).flatten() {
        let value = document.resolve_object(value).ok()?;
        let text = decode_pdf_text_string(value.as_string().unwrap_or_default());
        match &**key {
            "Creator" | "Producer" => copier.texts.push(text),
            key if TECHNICAL.contains(&key) => {}
            _ => {
                copier.has_lost_data |=
                    !UNSET.contains(&text.to_lowercase().trim_matches(['(', ')', ' ']))
            }
        }
    }
    let has_lost_data = copier.has_lost_data || has_leftovers(document, file, &copier.numbers);
    copier.texts.sort();
    copier.texts.dedup();
    Some(Copy { file: copier.writer.finish(&catalog), has_lost_data, texts: copier.texts })
}

/// Whether it has earlier versions of itself, or content that nothing uses any more.
fn has_leftovers(document: &PdfDocument, file: &[u8], used: &HashMap<u32, ObjectRef>) -> bool {
    let is_linearized = memmem::find(&file[..file.len().min(1024)], b"/Linearized").is_some();
    let is_content = |id: u32| match document.load_object(ObjectRef::new(id, 0)) {
        Ok(Object::Stream { dict, .. }) => {
            // A linearized file's hints have an `S`.
            !matches!(dict.get("Type").and_then(Object::as_name), Some("ObjStm" | "XRef"))
                && !dict.contains_key("S")
        }
        Ok(Object::Dictionary(dict)) => dict.contains_key("Contents") || dict.contains_key("V"),
        _ => false,
    };
    memmem::find_iter(file, b"%%EOF").count() > 1 + usize::from(is_linearized)
        || !file.trim_ascii_end().ends_with(b"%%EOF")
        || document.all_object_ids().into_iter().filter(|id| !used.contains_key(id)).any(is_content)
}

impl Copier {
    /// `key` is the one that the object stands under.
    fn visit(&mut self, key: &str, object: &mut Object) {
        match object {
            Object::Reference(old) => {
                *old = *self.numbers.entry(old.id).or_insert_with(|| {
                    self.waiting.push_back(*old);
                    self.writer.reserve()
                });
            }
            Object::String(bytes) if TEXTS.contains(&key) => {
                let is_text =
                    |it: &String| !it.contains(|it: char| it.is_control() && !it.is_whitespace());
                self.texts.extend(Some(decode_pdf_text_string(bytes)).filter(is_text));
            }
            Object::Array(items) => items.iter_mut().for_each(|item| self.visit(key, item)),
            Object::Dictionary(dict) => self.visit_entries(dict),
            Object::Stream { .. } => {
                let photograph = self.stripped_photograph(object);
                let Object::Stream { dict, data } = object else { return };
                if let Some(photograph) = photograph {
                    dict.insert("Filter".into(), name("DCTDecode"));
                    dict.remove("DecodeParms");
                    *data = photograph.into();
                }
                self.visit_entries(dict);
            }
            _ => {}
        }
    }

    /// A JPEG is embedded with its EXIF, perhaps under another filter. None if there is nothing to take out.
    fn stripped_photograph(&mut self, stream: &Object) -> Option<Vec<u8>> {
        let filter = stream.as_dict()?.get("Filter")?;
        let last = filter.as_array().map_or(Some(filter), |it| it.last())?;
        if let Object::Stream { data, .. } = stream
            && *last == name("JPXDecode")
        {
            let head = &data[..memmem::find(data, b"jp2c").unwrap_or(data.len())];
            self.keeps_hidden_data |=
                memmem::find(head, b"uuid").or(memmem::find(head, b"xml ")).is_some();
        }
        if *last != name("DCTDecode") {
            return None;
        }
        let file = stream.decode_stream_data().unwrap_or_default();
        let stripped = metadata::stripped(&file);
        self.keeps_hidden_data |= stripped.is_none();
        let stripped = stripped.filter(|it| it != file.trim_ascii_end())?;
        self.has_lost_data = true;
        Some(stripped)
    }

    fn visit_entries(&mut self, dict: &mut HashMap<String, Object>) {
        for key in HIDDEN {
            self.has_lost_data |= dict.remove(key).is_some();
        }
        // Such a rule may hide content while every layer is on.
        self.keeps_hidden_data |= dict.get("Type") == Some(&name("OCMD"))
            && (dict.contains_key("VE")
                || matches!(dict.get("P").and_then(Object::as_name), Some("AllOff" | "AnyOff")));
        let mut entries = Vec::from_iter(dict);
        entries.sort_unstable_by_key(|(key, _)| *key);
        entries.into_iter().for_each(|(key, value)| self.visit(key, value));
    }
}
