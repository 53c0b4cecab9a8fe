//! Writes numbered objects as a PDF file.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use pdf_oxide::object::{Object, ObjectRef};
use pdf_oxide::writer::ObjectSerializer;

pub struct Writer {
    file: Vec<u8>,
    /// Where each object starts. The first has the number 1.
    offsets: Vec<usize>,
}

impl Writer {
    pub fn new() -> Self {
        Self { file: b"%PDF-1.7\n%\xE2\xE3\xCF\xD3\n".into(), offsets: Vec::new() }
    }

    pub fn bytes(&self) -> usize {
        self.file.len()
    }

    /// A number for an object that is put later.
    pub fn reserve(&mut self) -> ObjectRef {
        self.offsets.push(0);
        ObjectRef::new(self.offsets.len() as u32, 0)
    }

    pub fn put(&mut self, at: ObjectRef, mut object: Object) {
        if let Object::Stream { dict, data } = &mut object {
            dict.insert("Length".into(), Object::Integer(data.len() as i64));
        }
        self.offsets[at.id as usize - 1] = self.file.len();
        self.file.extend(ObjectSerializer::compact().serialize_indirect(at.id, 0, &object));
    }

    pub fn add(&mut self, object: Object) -> Object {
        let at = self.reserve();
        self.put(at, object);
        Object::Reference(at)
    }

    pub fn finish(mut self, catalog: &Object) -> Vec<u8> {
        let (start, size) = (self.file.len(), self.offsets.len() + 1);
        let table = String::from_iter(self.offsets.iter().map(|it| format!("{it:010} 00000 n \n")));
        let root = ObjectSerializer::compact().serialize_to_string(catalog);
        let end = format!(
            "xref\n0 {size}\n0000000000 65535 f \n{table}trailer\n<</Size {size}/Root {root}>>\nstartxref\n{start}\n%%EOF\n"
        );
        self.file.extend(end.bytes());
        self.file
    }
}

pub fn name(name: &str) -> Object {
    Object::Name(name.into())
}

pub fn dictionary<'a>(entries: impl IntoIterator<Item = (&'a str, Object)>) -> Object {
    Object::Dictionary(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
}

/// `data` is compressed already, if `entries` name a filter.
pub fn stream<'a>(entries: impl IntoIterator<Item = (&'a str, Object)>, data: &[u8]) -> Object {
    let Object::Dictionary(mut dict) = dictionary(entries) else { unreachable!("it is one") };
    if dict.contains_key("Filter") {
        return Object::Stream { dict, data: data.to_vec().into() };
    }
    let mut compressed = ZlibEncoder::new(Vec::new(), Compression::new(3));
    let data =
        compressed.write_all(data).and_then(|()| compressed.finish()).expect("it is in memory");
    dict.insert("Filter".into(), name("FlateDecode"));
    Object::Stream { dict, data: data.into() }
}
