//! Puts what the pictures of an Office or OpenDocument file say where they stand in its text. Each is
//! marked before the text is written, and read afterwards.

use std::collections::{BTreeMap, HashMap, HashSet};

use bytes::Bytes;
use roxmltree::{Document, Node};

use super::archive::Archive;
use super::crop::{Crop, Edges, Parts};
use super::scans::{Scans, again};
use super::styles::{attribute, is};
use crate::transcode::error::Error;

/// Unicode keeps these codes for a program's own use. One stands around a mark, and the other before its number.
const MARK: char = '\u{FDD0}';
const NUMBER: char = '\u{FDD1}';

pub const ELSEWHERE: &str = "Pictures elsewhere in the file:";

const UNCROPPED: Edges = Edges::Shares([0; 4]);

#[derive(Default)]
pub struct Illustrations {
    /// The name of each mark's file, and its crop.
    marks: Vec<(String, Edges)>,
    /// The names of those that are hidden, or that a tracked change has deleted.
    unseen: HashSet<String>,
}

impl Illustrations {
    /// What stands for the picture that `node` takes from `path`. None if it is not shown.
    pub fn mark(&mut self, node: Node<'_, '_>, path: &str, edges: Option<Edges>) -> Option<String> {
        let name = file_name(path).to_owned();
        if node.ancestors().any(hides) {
            self.unseen.insert(name);
            return None;
        }
        self.marks.push((name, edges.unwrap_or(UNCROPPED)));
        Some(format!("{MARK}{NUMBER}{}{MARK}", self.marks.len() - 1))
    }

    /// The `xml` of the Office file's part at `path`, with a mark for each picture. None if it has none.
    pub fn marked(&mut self, xml: &str, path: &str, archive: &mut Archive<'_>) -> Option<String> {
        let has_picture = xml.contains(":blip ") || xml.contains(":imagedata ");
        let (folder, name) = path.rsplit_once('/').filter(|_| has_picture)?;
        let relations = archive.read(&format!("{folder}/_rels/{name}.rels")).ok()??;
        let relations = Document::parse(str::from_utf8(&relations).ok()?).ok()?;
        let targets =
            relations.descendants().filter_map(|it| it.attribute("Id").zip(it.attribute("Target")));
        let (targets, document) = (HashMap::<_, _>::from_iter(targets), Document::parse(xml).ok()?);
        // By where each starts, its end and what replaces it.
        let mut edits = BTreeMap::<usize, (usize, String)>::new();
        for node in document.descendants().filter(|it| is(it, "blip") || is(it, "imagedata")) {
            let mut ids = node.attributes().filter(|it| it.namespace().is_some());
            let Some(target) = ids.find_map(|it| targets.get(it.value())) else { continue };
            // A fallback repeats, for older programs, the picture before it.
            let is_repeat = node.ancestors().any(|it| is(&it, "Fallback"));
            match self.mark(node, target, edges(node)) {
                Some(_) if is_repeat => {}
                Some(mark) => {
                    for (at, text) in insertions_for(node, &mark) {
                        edits.entry(at).or_insert((at, String::new())).1.push_str(&text);
                    }
                }
                // The library would write its description. A frame may also hold a group, of which the rest is shown.
                None => edits.extend(
                    frame(node)
                        .filter(|it| it.ancestors().any(hides))
                        .map(|it| (it.range().start, (it.range().end, String::new()))),
                ),
            }
        }
        let (mut output, mut done) = (String::new(), 0);
        for (start, (end, text)) in edits {
            if start >= done {
                output.extend([&xml[std::mem::replace(&mut done, end)..start], &text]);
            }
        }
        (done > 0).then(|| output + &xml[done..])
    }

    /// Notes the pictures among a part's `relations` as shown whole.
    pub fn mark_all(&mut self, relations: &str) {
        let Ok(relations) = Document::parse(relations) else { return };
        let targets = relations.descendants().filter_map(|it| it.attribute("Target"));
        let pictures = targets.filter(|it| is_picture(it));
        self.marks.extend(pictures.map(|it| (file_name(it).into(), UNCROPPED)));
    }

    /// Pictures that have no mark in the `text`, such as a slide's background, come at the end.
    pub fn filled_in(
        &self,
        text: &str,
        archive: &mut Archive<'_>,
        scans: &mut Scans<'_>,
    ) -> Result<String, Error> {
        let names = archive.names.clone();
        let pictures = (0..).zip(&names).filter(|(_, name)| is_picture(name));
        let pictures = HashMap::<_, usize>::from_iter(pictures.map(|it| (file_name(it.1), it.0)));
        let (mut output, mut read) =
            (String::with_capacity(text.len()), HashMap::<_, String>::new());
        let bounds = scans.bounds;
        let mut said_by = |index: usize, edges: Edges| {
            let file = archive.read_at(index)?;
            let crop = edges.of(&file);
            scans.embedded(file.into(), crop)
        };
        // A slide's picture is written as a link around its description.
        let (opening, closing) = (format!("![{MARK}"), format!("{MARK}]()"));
        for line in text.split_inclusive('\n') {
            let line = line.replace(&opening, "").replace(&closing, &closing[..MARK.len_utf8()]);
            let pieces = Vec::from_iter(line.split(MARK));
            let is_alone = pieces.iter().filter(|it| !it.trim().is_empty()).count() == 1;
            for piece in pieces {
                let number = piece.strip_prefix(NUMBER).and_then(|it| it.parse::<usize>().ok());
                let Some((name, edges)) = number.and_then(|it| self.marks.get(it)) else {
                    output += piece;
                    continue;
                };
                let Some(&index) = pictures.get(name.as_str()) else { continue };
                let said = match read.get(&(index, *edges)) {
                    Some(said) => again(said).to_owned(),
                    None => {
                        let said = said_by(index, *edges)?;
                        read.entry((index, *edges)).or_insert(said).clone()
                    }
                };
                output += &if is_alone { said } else { within_line(&said, line.starts_with('|')) };
                bounds.check_size("its text", output.len())?;
            }
        }
        let placed = HashSet::<usize>::from_iter(read.keys().map(|it| it.0));
        let mut shown = HashMap::<&str, Vec<Edges>>::new();
        self.marks.iter().for_each(|(name, edges)| shown.entry(name).or_default().push(*edges));
        let is_left = |(index, name): &(usize, &String)| {
            let is_seen =
                shown.contains_key(file_name(name)) || !self.unseen.contains(file_name(name));
            is_picture(name) && is_seen && !placed.contains(index)
        };
        let mut rest = Vec::from_iter(names.iter().enumerate().filter(is_left));
        rest.sort_by_key(|(_, name)| (name.len(), *name));
        output.extend((!rest.is_empty()).then(|| format!("\n\n{ELSEWHERE}")));
        for (index, name) in rest {
            let (file, mut parts) = (Bytes::from(archive.read_at(index)?), Parts::default());
            let all = shown.get(file_name(name)).map_or(&[UNCROPPED][..], Vec::as_slice);
            all.iter().for_each(|edges| parts.add(edges.of(&file)));
            for crop in parts.0 {
                output += &format!("\n\n{}", scans.embedded(file.clone(), crop)?);
                bounds.check_size("its text", output.len())?;
            }
        }
        Ok(output)
    }
}

/// What a picture says, set apart from the words beside it.
pub fn within_line(said: &str, is_in_table: bool) -> String {
    let said = if said.starts_with('(') { format!(" {said} ") } else { format!(" ({said}) ") };
    if is_in_table { said.replace('\n', " ").replace('|', "\\|") } else { said }
}

/// What to add to the XML, and where, for the library to write the `mark` and to set the description apart.
fn insertions_for(picture: Node<'_, '_>, mark: &str) -> Vec<(usize, String)> {
    // One that fills a run's letters is no part of the run's content.
    let run = picture.ancestors().take_while(|it| !is(it, "rPr")).find(|it| is(it, "r"));
    let in_run = run.and_then(|run| {
        let w = run.lookup_prefix(run.tag_name().namespace()?)?;
        Some((run.last_child()?.range().end, format!("<{w}:t>{mark}</{w}:t>")))
    });
    // A slide has no run for it, so its description carries the mark.
    let (start, end) =
        if in_run.is_some() { (String::new(), "") } else { (MARK.to_string(), mark) };
    let mut insertions = Vec::from_iter(in_run);
    let frame = frame(picture);
    let first =
        |names: &[&str]| frame?.descendants().find(|it| names.contains(&it.tag_name().name()));
    // The pictures of a group share one description.
    let described = first(&["docPr", "cNvPr"]).filter(|_| first(&["blip"]) == Some(picture));
    match described.and_then(|it| it.attribute_node("descr")).map(|it| it.range_value()) {
        Some(old) if old.is_empty() => insertions.push((old.end, start + end)),
        Some(old) => insertions
            .extend([(old.start, format!("{start} (Picture: ")), (old.end, format!(") {end}"))]),
        None => {
            let before =
                described.and_then(|it| it.attributes().next()).filter(|_| !end.is_empty());
            insertions
                .extend(before.map(|it| (it.range().start, format!(r#"descr="{start}{end}" "#))));
        }
    }
    insertions
}

/// The element that holds a picture and its description.
fn frame<'a, 'input>(picture: Node<'a, 'input>) -> Option<Node<'a, 'input>> {
    let frame = picture.ancestors().find(|it| is(it, "inline") || is(it, "anchor"));
    frame.or_else(|| picture.ancestors().find(|it| is(it, "pic")))
}

/// Whether the pictures within this element are deleted or hidden.
fn hides(node: Node<'_, '_>) -> bool {
    let child =
        |of: Node<'_, '_>, name: &str| of.children().find(|it| is(it, name)).is_some_and(is_hidden);
    match node.tag_name().name() {
        "del" | "moveFrom" | "deletion" => true,
        "inline" | "anchor" => child(node, "docPr"),
        "pic" | "grpSp" => node.first_element_child().is_some_and(|it| child(it, "cNvPr")),
        "frame" | "g" => attribute(node, "display") == Some("none"),
        _ => false,
    }
}

fn is_hidden(properties: Node<'_, '_>) -> bool {
    matches!(properties.attribute("hidden"), Some("1" | "true"))
}

/// The crop of an Office file's picture.
fn edges(picture: Node<'_, '_>) -> Option<Edges> {
    let edges = picture.next_sibling_element().filter(|it| is(it, "srcRect"))?;
    let crop: Crop = ["l", "t", "r", "b"]
        .map(|side| edges.attribute(side).and_then(|it| it.parse().ok()).unwrap_or(0));
    Some(Edges::Shares(crop))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_picture(name: &str) -> bool {
    let is_image =
        mime_guess::from_path(name).first_raw().is_some_and(|it| it.starts_with("image/"));
    let is_drawing = [".emf", ".wmf"].iter().any(|it| name.ends_with(it));
    (name.contains("/media/") || name.starts_with("Pictures/")) && (is_image || is_drawing)
}
