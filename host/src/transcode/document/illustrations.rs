//! Puts what the pictures of an Office or OpenDocument file say where they stand in its text.

use std::collections::{BTreeMap, HashMap};

use roxmltree::Document;

use super::archive::Archive;
use super::scans::Scans;
use super::styles::{attribute, is};
use crate::transcode::error::Error;

/// Unicode keeps these codes for a program's own use. One stands around a mark, and the other before its key.
const MARK: char = '\u{FDD0}';
const KEY: char = '\u{FDD1}';

/// Stands for the picture at `path` until the text is [`filled_in`].
pub fn mark(path: &str) -> String {
    format!("{MARK}{KEY}{}{MARK}", key(path))
}

/// In letters that neither XML nor Markdown would escape.
fn key(path: &str) -> String {
    hex::encode(path.rsplit('/').next().unwrap_or(path))
}

/// The `xml` of the part at `path`, with a mark in each picture's description, since that is all that the
/// library writes of one. None if it has no picture.
pub fn marked(xml: &str, path: &str, archive: &mut Archive<'_>) -> Option<String> {
    let (folder, name) = path.rsplit_once('/').filter(|_| xml.contains(":blip "))?;
    let relations = archive.read(&format!("{folder}/_rels/{name}.rels")).ok()??;
    let relations = Document::parse(str::from_utf8(&relations).ok()?).ok()?;
    let targets =
        relations.descendants().filter_map(|it| it.attribute("Id").zip(it.attribute("Target")));
    let (targets, document) = (HashMap::<_, _>::from_iter(targets), Document::parse(xml).ok()?);
    let mut insertions = BTreeMap::<usize, (bool, String)>::new();
    for picture in document.descendants().filter(|it| is(it, "blip")) {
        let Some(target) = attribute(picture, "embed").and_then(|id| targets.get(id)) else {
            continue;
        };
        // Word describes the frame around a picture, and PowerPoint the picture itself.
        let frame = picture.ancestors().find(|it| is(it, "inline") || is(it, "anchor"));
        let described = frame
            .or_else(|| picture.ancestors().find(|it| is(it, "pic")))
            .and_then(|it| it.descendants().find(|it| is(it, "docPr") || is(it, "cNvPr")));
        let Some(first) = described.and_then(|it| it.attributes().next()) else { continue };
        let old = described.and_then(|it| it.attribute_node("descr"));
        let at = old.map_or(first.range().start, |it| it.range().end - 1);
        insertions.entry(at).or_insert((old.is_none(), String::new())).1.push_str(&mark(target));
    }
    let (mut output, mut done) = (String::new(), 0);
    for (at, (is_new, marks)) in insertions {
        output += &xml[std::mem::replace(&mut done, at)..at];
        output += &if is_new { format!(r#"descr="{marks}" "#) } else { marks };
    }
    (done > 0).then(|| output + &xml[done..])
}

/// What a marked picture says follows its paragraph, or stands in its cell. The others come at the end.
pub fn filled_in(
    text: &str,
    archive: &mut Archive<'_>,
    scans: &mut Scans<'_>,
) -> Result<String, Error> {
    let pictures = archive.names.iter().enumerate().filter(|(_, name)| is_picture(name));
    let mut unread = HashMap::<_, Vec<_>>::new();
    pictures.for_each(|(index, name)| unread.entry(key(name)).or_default().push(index));
    let mut output = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let (mut kept, mut after) = (String::new(), String::new());
        for piece in line.split(MARK) {
            let Some(key) = piece.strip_prefix(KEY) else {
                kept += piece;
                continue;
            };
            for index in unread.remove(key).unwrap_or_default() {
                let Some(said) = scans.embedded(archive.read_at(index)?.into())? else { continue };
                match line.starts_with('|') {
                    true => kept += &format!(" {}", said.replace('\n', " ").replace('|', "\\|")),
                    false => after += &format!("\n{said}\n"),
                }
            }
        }
        if line.contains(MARK) {
            // So the library writes a slide's picture that has no description.
            kept = kept.replace("![]()", "");
        }
        match (kept.trim().is_empty(), after.is_empty()) {
            (_, true) => output += &kept,
            (true, false) => output += after.trim_start(),
            (false, false) => output += &format!("{}\n{after}", kept.trim_end()),
        }
    }
    let mut rest = Vec::from_iter(unread.into_values().flatten());
    rest.sort_by_key(|it| (archive.names[*it].len(), &archive.names[*it]));
    for index in rest {
        output
            .extend(scans.embedded(archive.read_at(index)?.into())?.map(|it| format!("\n\n{it}")));
    }
    Ok(output)
}

fn is_picture(name: &str) -> bool {
    let is_image =
        mime_guess::from_path(name).first_raw().is_some_and(|it| it.starts_with("image/"));
    let is_drawing = [".emf", ".wmf"].iter().any(|it| name.ends_with(it));
    (name.contains("/media/") || name.starts_with("Pictures/")) && (is_image || is_drawing)
}
