//! The zip archive that holds an Office or OpenDocument file.

use std::io::{Cursor, Read, Write};

use bytesize::ByteSize;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::wording::unreadable;
use crate::transcode::bounds::Bounds;
use crate::transcode::error::Error;

pub struct Archive<'a> {
    zip: ZipArchive<Cursor<&'a [u8]>>,
    pub names: Vec<String>,
}

impl<'a> Archive<'a> {
    /// Refuses one that says it unpacks to more than `limits.unpacked`.
    pub fn open(file: &'a [u8], bounds: &Bounds) -> Result<Self, Error> {
        let damaged = |error| unreadable(format!("it is truncated or damaged ({error})"));
        let mut zip = ZipArchive::new(Cursor::new(file)).map_err(damaged)?;
        let (mut names, mut size) = (Vec::new(), 0_u64);
        for index in 0..zip.len() {
            let entry = zip.by_index_raw(index).map_err(damaged)?;
            size = size.saturating_add(entry.size());
            names.push(String::from_utf8_lossy(entry.name_raw()).replace('\\', "/"));
        }
        if size > bounds.unpacked {
            let (size, limit) = (ByteSize(size), ByteSize(bounds.unpacked));
            return Err(Error::OverLimit(format!(
                "it unpacks to {size}, which passes the limit of {limit} (limits.unpacked)"
            )));
        }
        Ok(Self { zip, names })
    }

    /// None if it has no such entry. An entry that is larger than it says is refused.
    pub fn read(&mut self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        self.names.iter().position(|it| it == name).map(|index| self.read_at(index)).transpose()
    }

    pub fn read_at(&mut self, index: usize) -> Result<Vec<u8>, Error> {
        let entry = self.zip.by_index(index).map_err(unreadable)?;
        let (size, mut content) = (entry.size(), Vec::new());
        entry.take(size + 1).read_to_end(&mut content).map_err(unreadable)?;
        match content.len() as u64 == size {
            true => Ok(content),
            false => Err(unreadable("it is damaged: an entry is not of the size that it states")),
        }
    }

    /// A copy of the file, in which the entries at these indexes, in order, have other content.
    pub fn copy_with(&mut self, changed: &[(usize, String)]) -> Result<Vec<u8>, Error> {
        let (mut copy, mut changed) =
            (ZipWriter::new(Cursor::new(Vec::new())), changed.iter().peekable());
        let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        for (index, name) in self.names.iter().enumerate() {
            if let Some((_, content)) = changed.next_if(|it| it.0 == index) {
                copy.start_file(name, stored).map_err(unreadable)?;
                copy.write_all(content.as_bytes()).map_err(unreadable)?;
            } else {
                let entry = self.zip.by_index_raw(index).map_err(unreadable)?;
                copy.raw_copy_file(entry).map_err(unreadable)?;
            }
        }
        Ok(copy.finish().map_err(unreadable)?.into_inner())
    }
}
