//! The styles of an OpenDocument file that change what its text means.

use std::collections::HashMap;

use roxmltree::Node;

use super::crop::Edges;

#[derive(Default)]
pub struct Styles {
    /// By a text's style, what goes before and after it.
    marks: HashMap<String, [&'static str; 2]>,
    /// By a list's style and level, its first number.
    numbered: HashMap<(String, usize), usize>,
    /// By a frame's style, how its picture is cropped.
    clips: HashMap<String, String>,
}

pub fn is(node: &Node<'_, '_>, name: &str) -> bool {
    node.tag_name().name() == name
}

pub fn attribute<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.attributes().find(|it| it.name() == name).map(|it| it.value())
}

pub fn count(node: Node<'_, '_>, name: &str) -> usize {
    attribute(node, name).and_then(|it| it.parse().ok()).unwrap_or(1)
}

impl Styles {
    pub fn read(&mut self, root: Node<'_, '_>) {
        for node in root.descendants() {
            let Some(name) = node.parent().and_then(|it| attribute(it, "name")) else { continue };
            if is(&node, "text-properties") {
                self.marks.extend(marks(node).map(|marks| (name.into(), marks)));
            } else if is(&node, "list-level-style-number") {
                self.numbered
                    .insert((name.into(), count(node, "level")), count(node, "start-value"));
            } else if is(&node, "graphic-properties") {
                self.clips.extend(attribute(node, "clip").map(|clip| (name.into(), clip.into())));
            }
        }
    }

    pub fn marks(&self, node: Node<'_, '_>) -> [&'static str; 2] {
        attribute(node, "style-name").and_then(|it| self.marks.get(it)).copied().unwrap_or_default()
    }

    pub fn edges(&self, frame: Node<'_, '_>) -> Option<Edges> {
        let clip = self.clips.get(attribute(frame, "style-name")?)?;
        Edges::of_clip(clip, attribute(frame, "width")?, attribute(frame, "height")?)
    }

    /// None if it has bullets.
    pub fn first_number(&self, list: Node<'_, '_>) -> Option<usize> {
        let lists = || list.ancestors().filter(|it| is(it, "list"));
        let style = lists().find_map(|it| attribute(it, "style-name"))?;
        let first = *self.numbered.get(&(style.into(), lists().count()))?;
        let continues = |it: Node<'_, '_>| {
            attribute(it, "continue-numbering") == Some("true")
                || attribute(it, "continue-list").is_some()
        };
        let earlier = list.prev_siblings().filter(|it| attribute(*it, "style-name") == Some(style));
        let pairs = earlier.clone().zip(earlier.skip(1)).take_while(|(later, _)| continues(*later));
        let items = pairs.flat_map(|(_, it)| it.children()).filter(|it| is(it, "list-item"));
        Some(first.saturating_add(items.count()))
    }
}

fn marks(properties: Node<'_, '_>) -> Option<[&'static str; 2]> {
    let position = attribute(properties, "text-position").unwrap_or("0");
    match attribute(properties, "text-line-through-style") {
        Some(line) if line != "none" => Some(["~~", "~~"]),
        _ if position.starts_with('0') => None,
        _ if position.starts_with("sub") || position.starts_with('-') => Some(["<sub>", "</sub>"]),
        _ => Some(["<sup>", "</sup>"]),
    }
}
