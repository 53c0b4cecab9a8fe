//! Follows a PDF page's content, to find what each glyph says, and where glyphs and pictures stand.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use encoding_rs::WINDOWS_1252;
use pdf_oxide::PdfDocument;
use pdf_oxide::content::{Matrix, Operator, TextElement, parse_content_stream};
use pdf_oxide::fonts::FontInfo;
use pdf_oxide::object::{Object, ObjectRef};
use unicode_bidi::{BidiClass, bidi_class};

use super::crop::Crop;
use super::shapes::{EVERYWHERE, Path, Rectangle, SLIVER, crop_to, holds, hull, overlap, placed};

/// Forms may draw each other, in a loop too.
const MAX_DEPTH: usize = 4;
const MAX_FORMS: usize = 1000;

pub struct Drawing {
    /// In the order in which they are drawn.
    pub glyphs: Vec<Glyph>,
    pub pictures: Vec<Rectangle>,
    /// For each of the pictures. None if all of it is cut off.
    pub crops: Vec<Option<Crop>>,
    /// The pictures and forms that the page and its forms list, and those that they draw.
    pub listed: HashSet<ObjectRef>,
    pub drawn: HashSet<ObjectRef>,
    /// Whether some of a picture is cropped, covered or faded.
    pub hides_picture: bool,
    /// Whether all of the content could be followed.
    pub is_complete: bool,
}

/// Its place is measured along and across its own baseline, so that turned text is like any other.
#[derive(Clone)]
pub struct Glyph {
    /// A ligature has several letters, in the order in which they are read.
    pub text: String,
    /// What it adds to the page's text, if that is something else.
    pub correction: Option<String>,
    pub left: f32,
    pub right: f32,
    pub baseline: f32,
    pub size: f32,
    /// In radians, clockwise from upright.
    pub angle: f32,
}

/// Places are as the matrix `to_page` makes them. Only what lies in `shown` can be seen.
pub fn of_page(
    document: &PdfDocument,
    page: usize,
    content: &[u8],
    to_page: Matrix,
    shown: Rectangle,
) -> Drawing {
    let drawing = Drawing {
        glyphs: Vec::new(),
        pictures: Vec::new(),
        crops: Vec::new(),
        listed: HashSet::new(),
        drawn: HashSet::new(),
        hides_picture: false,
        is_complete: true,
    };
    let mut reader = Reader { document, drawing, forms: 0, silent: HashMap::new() };
    let state = State {
        page: to_page,
        clip: shown,
        is_clip_exact: true,
        is_faded: false,
        is_masked: false,
        is_blended: false,
        line_width: 1.0,
        font: None,
        silent: Arc::default(),
        size: 0.0,
        letter_space: 0.0,
        word_space: 0.0,
        stretch: 1.0,
        leading: 0.0,
    };
    let resources = document.get_page_resources(page).ok();
    resources.iter().for_each(|it| reader.list(it));
    let is_read = resources.and_then(|it| reader.read(content, &it, state, 0)).is_some();
    Drawing { is_complete: is_read && reader.drawing.is_complete, ..reader.drawing }
}

/// Those that a character map pairs with `<>`. The library guesses a letter for them.
fn silent_codes(map: &[u8]) -> BTreeSet<u16> {
    let code = |at: usize| {
        let digits =
            map[..at].trim_ascii_end().strip_suffix(b">")?.rsplit(|it| *it == b'<').next()?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    memchr::memmem::find_iter(map, b"<>").filter_map(code).collect()
}

/// Some programs map the first glyph after a change of direction to the words before it as well.
fn own_part(mapped: &str) -> &str {
    let is_mixed =
        |it: &(&str, &str)| it.0.contains(is_right_to_left) != it.1.contains(is_right_to_left);
    mapped.trim_end().rsplit_once(' ').filter(is_mixed).map_or(mapped, |it| it.1)
}

pub fn is_right_to_left(letter: char) -> bool {
    matches!(bidi_class(letter), BidiClass::R | BidiClass::AL)
}

fn number(object: &Object) -> Option<f32> {
    object.as_real().or(object.as_integer().map(|it| it as f64)).map(|it| it as f32)
}

struct Reader<'a> {
    document: &'a PdfDocument,
    drawing: Drawing,
    forms: usize,
    /// For each font that is an object of its own, since a page may choose one for every glyph.
    silent: HashMap<ObjectRef, Arc<BTreeSet<u16>>>,
}

/// What `q` saves, of all that places text and pictures.
#[derive(Clone)]
struct State {
    page: Matrix,
    /// The rectangle around what can be seen, and whether all of that can.
    clip: Rectangle,
    is_clip_exact: bool,
    is_faded: bool,
    is_masked: bool,
    is_blended: bool,
    line_width: f32,
    font: Option<Arc<FontInfo>>,
    /// The codes to which the font's map gives no letters, since another glyph has the whole cluster's.
    silent: Arc<BTreeSet<u16>>,
    size: f32,
    letter_space: f32,
    word_space: f32,
    stretch: f32,
    leading: f32,
}

impl Reader<'_> {
    fn read(
        &mut self,
        content: &[u8],
        resources: &Object,
        mut state: State,
        depth: usize,
    ) -> Option<()> {
        let (mut saved, mut marks, mut path) = (Vec::new(), Vec::new(), Path::default());
        // Where the line starts, and how far along it the next glyph stands.
        let (mut line, mut along) = (Matrix::identity(), 0.0);
        for operator in parse_content_stream(content).ok()? {
            let moved = |x: f32, y: f32| (Matrix::translation(x, y).multiply(&line), 0.0);
            match operator {
                Operator::SaveState => saved.push(state.clone()),
                Operator::RestoreState => state = saved.pop().unwrap_or(state),
                Operator::Cm { a, b, c, d, e, f } => {
                    state.page = Matrix { a, b, c, d, e, f }.multiply(&state.page);
                }
                Operator::Tf { ref font, size } => {
                    let font = self.resource(resources, "Font", font);
                    let id = font.as_ref().and_then(Object::as_reference);
                    state.font =
                        font.and_then(|it| self.document.get_or_load_font_for_rendering(&it).ok());
                    let map = state.font.as_ref().and_then(|it| it.to_unicode.as_ref());
                    let find =
                        || Arc::new(map.map(|it| silent_codes(it.raw_data())).unwrap_or_default());
                    state.silent = id
                        .map_or_else(find, |id| self.silent.entry(id).or_insert_with(find).clone());
                    state.size = size;
                }
                Operator::SetExtGState { ref dict_name } => {
                    let settings = self.resource(resources, "ExtGState", dict_name);
                    let settings = settings.and_then(|it| self.document.resolve_object(&it).ok());
                    let [alpha, mask, blend] =
                        ["ca", "SMask", "BM"].map(|key| self.entry(settings.as_ref()?, key));
                    state.is_faded =
                        alpha.as_ref().and_then(number).map_or(state.is_faded, |it| it < 1.0);
                    state.is_masked = mask.map_or(state.is_masked, |it| it.as_dict().is_some());
                    state.is_blended = blend.map_or(state.is_blended, |it| {
                        !matches!(it.as_name(), Some("Normal" | "Compatible"))
                    });
                }
                Operator::Tc { char_space } => state.letter_space = char_space,
                Operator::Tw { word_space } => state.word_space = word_space,
                Operator::Tz { scale } => state.stretch = scale / 100.0,
                Operator::TL { leading } => state.leading = leading,
                Operator::BeginText => (line, along) = (Matrix::identity(), 0.0),
                Operator::Tm { a, b, c, d, e, f } => {
                    (line, along) = (Matrix { a, b, c, d, e, f }, 0.0)
                }
                Operator::Td { tx, ty } => (line, along) = moved(tx, ty),
                Operator::TD { tx, ty } => ((line, along), state.leading) = (moved(tx, ty), -ty),
                Operator::TStar => (line, along) = moved(0.0, -state.leading),
                Operator::Tj { text } => self.show(&text, &state, &line, &mut along),
                Operator::Quote { text } | Operator::DoubleQuote { text, .. } => {
                    (line, along) = moved(0.0, -state.leading);
                    self.show(&text, &state, &line, &mut along);
                }
                Operator::TJ { array } => array.iter().for_each(|element| match element {
                    TextElement::String(text) => self.show(text, &state, &line, &mut along),
                    TextElement::Offset(by) => along -= by / 1000.0 * state.size * state.stretch,
                }),
                Operator::BeginMarkedContent { .. } => marks.push(None),
                Operator::BeginMarkedContentDict { properties, .. } => {
                    let text = self.entry(&properties, "ActualText");
                    let text =
                        text.and_then(|it| Some(WINDOWS_1252.decode(it.as_string()?).0.into()));
                    marks.push(text.map(|text| (self.drawing.glyphs.len(), text)));
                }
                Operator::EndMarkedContent => {
                    marks
                        .pop()
                        .flatten()
                        .into_iter()
                        .for_each(|(first, text)| self.join(first, text));
                }
                Operator::Do { name } => {
                    self.drawing.is_complete &=
                        self.object(resources, &name, state.clone(), depth).is_some();
                }
                Operator::InlineImage { .. } => self.add_picture(&state),
                other => self.paint(&other, &mut path, &mut state),
            }
        }
        Some(())
    }

    fn show(&mut self, codes: &[u8], state: &State, line: &Matrix, along: &mut f32) {
        let Some(font) = &state.font else { return self.drawing.is_complete = false };
        let place = line.multiply(&state.page);
        // At right angles to the baseline, even if the letters are slanted.
        let (length, area) = (place.a.hypot(place.b), place.a * place.d - place.b * place.c);
        let (up_x, up_y) = (-place.b / length * area.signum(), place.a / length * area.signum());
        let height = area.abs() / length;
        let measured = |along: f32| {
            let point = place.transform_point(along, 0.0);
            (point.x * up_y - point.y * up_x, point.x * up_x + point.y * up_y)
        };
        for bytes in codes.chunks(if font.subtype == "Type0" { 2 } else { 1 }) {
            let code = bytes.iter().fold(0, |code, byte| code << 8 | u16::from(*byte));
            let width = font.get_glyph_width(code) * font.font_matrix_a * state.size;
            let width = (width + state.letter_space) * state.stretch;
            let ((start, baseline), (end, _)) = (measured(*along), measured(*along + width));
            let text = font.char_to_unicode(code.into()).unwrap_or_default();
            let said = if state.silent.contains(&code) { "" } else { own_part(&text) };
            self.drawing.glyphs.push(Glyph {
                correction: (said != text.trim() && said != text).then(|| said.into()),
                text,
                left: start.min(end),
                right: start.max(end),
                baseline,
                size: height * state.size.abs(),
                angle: up_x.atan2(up_y),
            });
            *along += width + if bytes == b" " { state.word_space * state.stretch } else { 0.0 };
        }
    }

    /// Makes one glyph, which says `text`, of those from `first` on.
    fn join(&mut self, first: usize, text: String) {
        let joined = self.drawing.glyphs.drain(first..).reduce(|all, next| {
            let widest = if next.right - next.left > all.right - all.left { &next } else { &all };
            let (left, right) = (all.left.min(next.left), all.right.max(next.right));
            Glyph { left, right, baseline: widest.baseline, ..all }
        });
        self.drawing.glyphs.extend(joined.map(|glyph| Glyph { text, correction: None, ..glyph }));
    }

    /// Follows the operators that may crop or cover a picture.
    fn paint(&mut self, operator: &Operator, path: &mut Path, state: &mut State) {
        let point = |x: f32, y: f32| placed(&state.page, [x, y, 0.0, 0.0]);
        match *operator {
            Operator::SetLineWidth { width } => state.line_width = width,
            Operator::Rectangle { x, y, width, height } => {
                path.pieces.push(placed(&state.page, [x, y, width, height]))
            }
            Operator::MoveTo { x, y } => path.pieces.push(point(x, y)),
            Operator::LineTo { x, y } => path.extend(point(x, y), false),
            Operator::CurveTo { x1, y1, x2, y2, x3, y3 } => {
                path.extend(hull(hull(point(x1, y1), point(x2, y2)), point(x3, y3)), true)
            }
            Operator::CurveToV { x2: x, y2: y, x3, y3 }
            | Operator::CurveToY { x1: x, y1: y, x3, y3 } => {
                path.extend(hull(point(x, y), point(x3, y3)), true)
            }
            Operator::ClipNonZero | Operator::ClipEvenOdd => {
                let around = path.pieces.iter().copied().reduce(hull);
                state.clip = overlap(&state.clip, &around.unwrap_or(EVERYWHERE));
                state.is_clip_exact &= path.pieces.len() == 1 && path.corners <= 4;
            }
            Operator::Fill
            | Operator::FillEvenOdd
            | Operator::FillStroke
            | Operator::FillStrokeEvenOdd
            | Operator::CloseFillStroke
            | Operator::CloseFillStrokeEvenOdd => {
                std::mem::take(path).pieces.iter().for_each(|it| self.cover(it));
            }
            Operator::Stroke | Operator::CloseAndStroke => {
                let half = state.line_width * state.page.a.hypot(state.page.b) / 2.0;
                for [left, bottom, right, top] in
                    std::mem::take(path).pieces.into_iter().filter(|_| 2.0 * half > SLIVER)
                {
                    self.cover(&[left - half, bottom - half, right + half, top + half]);
                }
            }
            Operator::PaintShading { .. } => self.cover(&state.clip),
            Operator::EndPath => *path = Path::default(),
            _ => {}
        }
    }

    fn add_picture(&mut self, state: &State) {
        let picture = placed(&state.page, [0.0, 0.0, 1.0, 1.0]);
        self.cover(&picture);
        let (is_whole, has_room) =
            (holds(&state.clip, &picture), self.drawing.pictures.len() < MAX_FORMS);
        self.drawing.hides_picture |= !(is_whole && state.is_clip_exact && has_room)
            || state.is_faded
            || state.is_masked
            || state.is_blended;
        if has_room {
            let shown = overlap(&state.clip, &picture);
            self.drawing.pictures.push(picture);
            self.drawing.crops.push(if is_whole {
                Some(Crop::default())
            } else {
                crop_to(shown, &state.page)
            });
        }
    }

    fn cover(&mut self, by: &Rectangle) {
        let is_large = |it: Rectangle| it[2] - it[0] > SLIVER && it[3] - it[1] > SLIVER;
        self.drawing.hides_picture |=
            self.drawing.pictures.iter().any(|it| is_large(overlap(it, by)));
    }

    /// A picture or a form.
    fn object(
        &mut self,
        resources: &Object,
        name: &str,
        mut state: State,
        depth: usize,
    ) -> Option<()> {
        let form = self.resource(resources, "XObject", name)?;
        let is_new = form.as_reference().is_some_and(|it| self.drawing.drawn.insert(it));
        let form = self.document.resolve_object(&form).ok()?;
        if self.entry(&form, "Subtype")?.as_name()? != "Form" {
            self.add_picture(&state);
            return Some(());
        }
        self.forms += 1;
        (depth < MAX_DEPTH && self.forms <= MAX_FORMS).then_some(())?;
        let numbers = |key: &str| {
            Vec::from_iter(
                self.entry(&form, key)
                    .iter()
                    .filter_map(Object::as_array)
                    .flatten()
                    .filter_map(number),
            )
        };
        if let [a, b, c, d, e, f] = numbers("Matrix")[..] {
            state.page = Matrix { a, b, c, d, e, f }.multiply(&state.page);
        }
        if let [left, bottom, right, top] = numbers("BBox")[..] {
            let edges = placed(&state.page, [left, bottom, right - left, top - bottom]);
            state.clip = overlap(&state.clip, &edges);
        }
        let own = self.entry(&form, "Resources");
        own.iter().filter(|_| is_new).for_each(|it| self.list(it));
        self.read(
            &form.decode_stream_data().ok()?,
            own.as_ref().unwrap_or(resources),
            state,
            depth + 1,
        )
    }

    fn list(&mut self, resources: &Object) {
        let values = |of: &Object, kind: &str| match self.entry(of, kind) {
            Some(Object::Dictionary(entries)) => entries.into_values().collect(),
            _ => Vec::new(),
        };
        // A pattern's content is not followed, so its pictures never count as drawn.
        let patterns = values(resources, "Pattern")
            .into_iter()
            .filter_map(|it| self.entry(&self.document.resolve_object(&it).ok()?, "Resources"));
        let mut objects = values(resources, "XObject");
        objects.extend(patterns.flat_map(|it| values(&it, "XObject")));
        self.drawing.listed.extend(objects.iter().filter_map(Object::as_reference));
    }

    fn entry(&self, dictionary: &Object, key: &str) -> Option<Object> {
        self.document.resolve_object(dictionary.as_dict()?.get(key)?).ok()
    }

    /// It may be a reference.
    fn resource(&self, resources: &Object, kind: &str, name: &str) -> Option<Object> {
        self.entry(resources, kind)?.as_dict()?.get(name).cloned()
    }
}
