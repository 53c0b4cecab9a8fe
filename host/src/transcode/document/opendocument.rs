//! OpenDocument texts, spreadsheets and presentations, as Markdown.

use std::cell::RefCell;
use std::collections::HashMap;

use roxmltree::{Document, Node, ParsingOptions};

use super::archive::Archive;
use super::equations;
use super::illustrations::Illustrations;
use super::styles::{Styles, attribute, count, is};
use super::wording::{is_worth_giving, link_in, unreadable};
use crate::transcode::bounds::Bounds;
use crate::transcode::error::Error;

/// What a reader of the document does not see in its text.
const UNSEEN: [&str; 10] = [
    "tracked-changes",
    "forms",
    "binary-data",
    "note-citation",
    "date-string",
    "sequence-decls",
    "content-validations",
    "table-of-content-source",
    "creator-initials",
    "event-listeners",
];

pub fn read(
    archive: &mut Archive<'_>,
    bounds: &Bounds,
    illustrations: &mut Illustrations,
) -> Result<String, Error> {
    let manifest = archive.read("META-INF/manifest.xml")?.unwrap_or_default();
    if memchr::memmem::find(&manifest, b"encryption-data").is_some() {
        return Err(unreadable("it needs a password"));
    }
    let [content, styles] = ["content.xml", "styles.xml"]
        .map(|name| String::from_utf8(archive.read(name)?.unwrap_or_default()).map_err(unreadable));
    let (content, styles) = (content?, styles?);
    let content = parse(&content)?;
    let body = content.descendants().find(|node| is(node, "body"));
    let body = body.ok_or_else(|| unreadable("it has no body"))?;

    let mut equations = HashMap::new();
    for (index, name) in archive.names.clone().iter().enumerate() {
        let Some(folder) = name.strip_suffix("/content.xml") else { continue };
        let text = match parse(&String::from_utf8_lossy(&archive.read_at(index)?)) {
            Ok(object) if is(&object.root_element(), "math") => {
                equations::of_mathml(object.root_element())
            }
            Ok(_) => continue,
            Err(_) => "(An embedded object was not read.)".into(),
        };
        equations.insert(folder.to_owned(), text);
    }

    let changes = body.descendants().find(|it| is(it, "tracked-changes"));
    for node in changes.iter().flat_map(Node::descendants).filter(|it| is(it, "image")) {
        illustrations.mark(node, attribute(node, "href").unwrap_or_default(), None);
    }

    let (equations, illustrations) = (equations.into(), illustrations.into());
    let (mut writer, mut blocks) =
        (Writer { bounds, styles: Styles::default(), equations, illustrations }, Vec::new());
    let styles = parse(&styles).ok();
    styles.iter().chain([&content]).for_each(|it| writer.styles.read(it.root()));
    // A spreadsheet's and a presentation's are only the templates' page numbers and dates.
    if body.children().any(|node| is(&node, "text"))
        && let Some(styles) = styles
    {
        let pages = styles.descendants().filter(|node| is(node, "master-page"));
        pages.into_iter().try_for_each(|page| writer.blocks(page, &mut blocks))?;
        blocks.dedup();
    }
    writer.blocks(body, &mut blocks)?;
    Ok(blocks.join("\n\n"))
}

fn parse(xml: &str) -> Result<Document<'_>, Error> {
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    Document::parse_with_options(xml, options).map_err(unreadable)
}

struct Writer<'a> {
    bounds: &'a Bounds,
    styles: Styles,
    /// By the folder that holds each. One is written only once, so that the text cannot outgrow the file.
    equations: RefCell<HashMap<String, String>>,
    illustrations: RefCell<&'a mut Illustrations>,
}

impl Writer<'_> {
    /// Adds the paragraphs, lists and tables that lie within `parent`.
    fn blocks(&self, parent: Node<'_, '_>, blocks: &mut Vec<String>) -> Result<(), Error> {
        let (mut slides, mut asides) = (0, Vec::new());
        for node in parent.children().filter(Node::is_element) {
            match node.tag_name().name() {
                name if UNSEEN.contains(&name) => {}
                name @ ("p" | "h") => {
                    let (mut line, mut after) = (String::new(), Vec::new());
                    self.inline(node, &mut line, &mut after)?;
                    let level =
                        if name == "h" { count(node, "outline-level").clamp(1, 6) } else { 0 };
                    if !line.trim().is_empty() {
                        blocks.push(format!("{} {}", "#".repeat(level), line.trim()).trim().into());
                    }
                    blocks.extend(after);
                }
                "frame" if let Some(equation) = self.equation(node) => blocks.push(equation),
                "image" if let Some(path) = attribute(node, "href") => {
                    let edges = self.styles.edges(parent);
                    blocks.extend(self.illustrations.borrow_mut().mark(node, path, edges));
                    self.blocks(node, blocks)?;
                }
                "list" => blocks.extend(Some(self.list(node)?).filter(|list| !list.is_empty())),
                "table" => {
                    let table = self.table(node)?;
                    let sheet = attribute(node, "name").filter(|_| is(&parent, "spreadsheet"));
                    blocks.extend(
                        sheet.filter(|_| !table.is_empty()).map(|name| format!("## {name}")),
                    );
                    blocks.extend(Some(table).filter(|table| !table.is_empty()));
                    for shapes in node.children().filter(|it| is(it, "shapes")) {
                        self.blocks(shapes, blocks)?;
                    }
                }
                "page" => {
                    slides += 1;
                    blocks.push(format!("## Slide {slides}"));
                    self.blocks(node, blocks)?;
                }
                name @ ("notes" | "annotation" | "note") => asides.extend(self.aside(name, node)?),
                _ => self.blocks(node, blocks)?,
            }
        }
        // A cell's comment is saved before its text.
        blocks.extend(asides);
        Ok(())
    }

    fn list(&self, list: Node<'_, '_>) -> Result<String, Error> {
        let (mut number, mut lines) = (self.styles.first_number(list), Vec::new());
        for item in list.children().filter(Node::is_element) {
            let stated = attribute(item, "start-value").and_then(|it| it.parse().ok());
            let own = number.filter(|_| is(&item, "list-item")).map(|it| stated.unwrap_or(it));
            number = own.map(|it| it.saturating_add(1)).or(number);
            let (mark, text) =
                (own.map_or("-".into(), |it| format!("{it}.")), self.within(item, "\n")?);
            lines.extend(
                (!text.is_empty()).then(|| format!("{mark} {}", text.replace('\n', "\n  "))),
            );
        }
        Ok(lines.join("\n"))
    }

    fn equation(&self, frame: Node<'_, '_>) -> Option<String> {
        let object = frame.children().find(|it| is(it, "object"))?;
        let folder = attribute(object, "href")?.trim_start_matches("./").trim_end_matches('/');
        self.equations.borrow_mut().remove(folder)
    }

    fn within(&self, parent: Node<'_, '_>, separator: &str) -> Result<String, Error> {
        let mut blocks = Vec::new();
        self.blocks(parent, &mut blocks)?;
        Ok(blocks.join(separator))
    }

    fn aside(&self, name: &str, node: Node<'_, '_>) -> Result<Option<String>, Error> {
        let (text, kind) =
            (self.within(node, " ")?, if name == "annotation" { "Comment" } else { "Note" });
        Ok((!text.is_empty()).then(|| format!("({kind}: {text})")))
    }

    /// Text boxes that are anchored in a paragraph go `after` it.
    fn inline(
        &self,
        parent: Node<'_, '_>,
        line: &mut String,
        after: &mut Vec<String>,
    ) -> Result<(), Error> {
        for node in parent.children() {
            match node.tag_name().name() {
                _ if node.is_text() => line.push_str(node.text().unwrap_or_default()),
                name if UNSEEN.contains(&name) => {}
                "s" | "tab" => line.push(' '),
                "line-break" => line.push('\n'),
                name @ ("annotation" | "note") => {
                    line.extend(self.aside(name, node)?.map(|aside| format!(" {aside}")));
                }
                "frame" if let Some(equation) = self.equation(node) => {
                    line.extend(line.ends_with(char::is_alphanumeric).then_some(' '));
                    line.push_str(&equation);
                    let next = node
                        .next_sibling()
                        .and_then(|it| it.descendants().find(Node::is_text)?.text());
                    line.extend(
                        next.filter(|it| it.starts_with(char::is_alphanumeric)).map(|_| ' '),
                    );
                }
                "frame" if attribute(node, "anchor-type") == Some("as-char") => {
                    line.push_str(&format!(" {} ", self.within(node, " ")?));
                }
                "frame" | "custom-shape" | "g" | "rect" | "ellipse" => self.blocks(node, after)?,
                _ => {
                    let ([opening, closing], start) = (self.styles.marks(node), line.len());
                    line.push_str(opening);
                    self.inline(node, line, after)?;
                    line.push_str(closing);
                    let link =
                        attribute(node, "href").filter(|it| is_worth_giving(it, &line[start..]));
                    line.extend(link.map(|it| format!(" ({it})")));
                }
            }
        }
        Ok(())
    }

    /// Empty rows are left out, as are empty cells at the end of a row: a sheet has millions.
    fn table(&self, table: Node<'_, '_>) -> Result<String, Error> {
        let is_own = |row: &Node<'_, '_>| row.ancestors().find(|it| is(it, "table")) == Some(table);
        let (mut rows, mut size) = (Vec::new(), 0_usize);
        for row in table.descendants().filter(|node| is(node, "table-row")).filter(is_own) {
            let (mut line, mut cells, mut empty) = (String::from("|"), 0_usize, 0_usize);
            for cell in row.children().filter(Node::is_element) {
                let mut text = self.within(cell, " ")?;
                let formula =
                    attribute(cell, "formula").unwrap_or_default().trim_start_matches("of:");
                if text.is_empty()
                    && !cell.has_children()
                    && attribute(cell, "value-type").is_none()
                {
                    text = formula.into();
                }
                let link = formula.strip_prefix('=').and_then(link_in);
                text.extend(
                    link.filter(|it| is_worth_giving(it, &text)).map(|it| format!(" ({it})")),
                );
                if !text.is_empty() && self.styles.marks(cell)[0] == "~~" {
                    text = format!("~~{text}~~");
                }
                let text = text.replace('|', "\\|").replace('\n', " ");
                let copies = count(cell, "number-columns-repeated");
                if text.is_empty() {
                    empty = empty.saturating_add(copies);
                    continue;
                }
                let more = copies.saturating_add(empty).saturating_mul(3);
                let more = more.saturating_add(copies.saturating_mul(text.len()));
                self.bounds.check_size("its text", more.saturating_add(line.len()))?;
                line.extend(["  |".repeat(empty), format!(" {text} |").repeat(copies)]);
                (cells, empty) = (cells + empty + copies, 0);
            }
            let copies = if cells == 0 { 0 } else { count(row, "number-rows-repeated") };
            size = size.saturating_add(line.len().saturating_mul(copies));
            self.bounds.check_size("its text", size)?;
            rows.extend(std::iter::repeat_n((line, cells), copies));
        }
        let width = rows.iter().map(|(_, cells)| *cells).max().unwrap_or_default();
        if let Some((header, cells)) = rows.first_mut() {
            *header += &format!("{}\n|{}", "  |".repeat(width - *cells), " --- |".repeat(width));
        }
        Ok(Vec::from_iter(rows.into_iter().map(|(line, _)| line)).join("\n"))
    }
}
