//! What has been struck out or remarked on a PDF's page.

use pdf_oxide::PdfDocument;
use pdf_oxide::layout::TextChar;

/// In points, the thickest line that strikes text out. A thicker one is a highlight or a box.
const THICKEST: f32 = 2.5;

/// How many of the letters before a passage say which one is meant.
const CONTEXT: usize = 30;

/// Left, bottom, right and top.
type Area = [f32; 4];

/// The page's `text` with `~~` around what is struck out, and a line for each comment.
pub fn with_markup(document: &PdfDocument, index: usize, mut text: String) -> String {
    let annotations = document.get_annotations(index).unwrap_or_default().into_iter();
    // What the last two say is already in the text.
    let annotations = Vec::from_iter(annotations.filter(|it| {
        !matches!(it.subtype.as_deref(), Some("Link" | "Widget" | "Popup" | "FreeText" | "Stamp"))
            && !it.flags.is_hidden()
    }));
    // Word processors draw the line as they would any other.
    let lines = document.extract_paths(index).unwrap_or_default().into_iter().map(|it| it.bbox);
    let lines =
        Vec::from_iter(lines.filter(|it| it.height <= THICKEST && it.width > 2.0 * THICKEST));
    if annotations.is_empty() && lines.is_empty() {
        return text;
    }
    let page = Letters::new(document.extract_chars(index).unwrap_or_default());
    let lines =
        lines.iter().map(|it| page.crossed([it.x, it.x + it.width], it.y + it.height / 2.0));
    let (mut struck, mut notes) = (Vec::from_iter(lines.flatten()), Vec::new());
    for annotation in annotations {
        let quads = annotation.quad_points.iter().flatten().map(|it| bounds(it));
        let passages =
            Vec::from_iter(quads.map(|area| page.within(area)).filter(|it| !it.is_empty()));
        let about = Vec::from_iter(passages.iter().map(|it| page.text(it))).join(" ");
        let beside = annotation
            .rect
            .map(|it| bounds(&it))
            .map(|it| page.within([f32::MIN, it[1], f32::MAX, it[3]]));
        let place = match beside.map(|it| page.text(&it)) {
            _ if !about.is_empty() => format!(" on {about:?}"),
            Some(line) if !line.is_empty() => {
                format!(" beside {:?}", crate::a2a::error::excerpt(&line, 80))
            }
            _ => String::new(),
        };
        if annotation.subtype.as_deref() == Some("StrikeOut") {
            struck.extend(passages);
        }
        if let Some(comment) =
            annotation.contents.filter(|it| !it.trim().is_empty() && it.trim() != about)
        {
            notes.push(format!("\n(Comment{place}: {})", comment.trim().replace('\r', "\n")));
        }
    }
    struck.sort_unstable();
    struck.dedup();
    for passage in struck {
        let (words, before) = (page.text(&passage), page.before(&passage));
        let in_context =
            |(at, _): &(usize, &str)| text[..*at].replace("~~", "").trim_end().ends_with(&before);
        let mut places = Vec::from_iter(text.match_indices(&words).take(64));
        if places.len() > 1 {
            places.retain(in_context);
        }
        match places[..] {
            [(at, _)] => text.replace_range(at..at + words.len(), &format!("~~{words}~~")),
            _ => notes.push(format!("\n(Struck out after {before:?}: {words})")),
        }
    }
    text + &notes.concat()
}

fn bounds(corners: &[f64]) -> Area {
    corners.as_chunks().0.iter().fold([f32::MAX, f32::MAX, f32::MIN, f32::MIN], |area, &[x, y]| {
        let (x, y) = (x as f32, y as f32);
        [area[0].min(x), area[1].min(y), area[2].max(x), area[3].max(y)]
    })
}

/// A page's letters from its bottom to its top. A passage is a list of their indexes, from left to right.
struct Letters(Vec<TextChar>);

impl Letters {
    fn new(mut letters: Vec<TextChar>) -> Self {
        letters.retain(|it| !it.char.is_whitespace() && it.rotation_degrees.abs() < 1.0);
        letters.sort_by(|one, other| one.origin_y.total_cmp(&other.origin_y));
        Self(letters)
    }

    /// Those whose baseline's middle is in the area.
    fn within(&self, [left, bottom, right, top]: Area) -> Vec<usize> {
        let [first, end] =
            [bottom - 1.0, top - 1.0].map(|y| self.0.partition_point(|it| it.origin_y < y));
        let middle = |at: &usize| self.0[*at].bbox.x + self.0[*at].bbox.width / 2.0;
        let mut passage =
            Vec::from_iter((first..end).filter(|at| (left..right).contains(&middle(at))));
        passage.sort_by(|one, other| middle(one).total_cmp(&middle(other)));
        passage
    }

    /// Those that a line crosses at half their height, if it ends where they do.
    fn crossed(&self, [left, right]: [f32; 2], y: f32) -> Option<Vec<usize>> {
        let mut passage = self.within([left, y - 20.0, right, y + 1.0]);
        passage.retain(|at| {
            (0.18..0.45).contains(&((y - self.0[*at].origin_y) / self.0[*at].font_size))
        });
        let (first, last) = (&self.0[*passage.first()?], &self.0[*passage.last()?]);
        let overhang = (first.bbox.x - left).max(right - last.bbox.x - last.bbox.width);
        (overhang < first.font_size).then_some(passage)
    }

    fn text(&self, passage: &[usize]) -> String {
        let (mut text, mut end) = (String::new(), f32::MAX);
        for letter in passage.iter().map(|at| &self.0[*at]) {
            text.extend((letter.bbox.x - end > letter.font_size / 6.0).then_some(' '));
            text.push(letter.char);
            end = letter.bbox.x + letter.bbox.width;
        }
        text
    }

    fn before(&self, passage: &[usize]) -> String {
        let TextChar { bbox, origin_y: y, .. } = &self.0[passage[0]];
        let line = self.within([f32::MIN, *y, bbox.x, y + 2.0]);
        self.text(&line[line.len().saturating_sub(CONTEXT)..])
    }
}
