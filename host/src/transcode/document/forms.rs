//! The answers in a PDF form that its pages' text leaves out, or leaves in doubt.

use std::cell::LazyCell;

use encoding_rs::WINDOWS_1252;
use pdf_oxide::annotation_types::WidgetFieldType;
use pdf_oxide::extractors::forms::{FieldValue, FormExtractor};
use pdf_oxide::layout::TextSpan;
use pdf_oxide::object::Object;
use pdf_oxide::{Annotation, PdfDocument};

/// The flag of a field whose value is not shown.
const PASSWORD: u32 = 1 << 13;
const RADIO: u32 = 1 << 15;

pub const MARK: &str = "[x]";
const TICKED: &str = "Ticked";
const FILLED: &str = "Filled in";

/// Lists a page's answers after its text, each with the words beside it. The library puts an answer
/// on a line of its own, and a mark on every button of a group in which any is chosen. Those marks go,
/// unless the page `has_own_marks`.
pub fn with_answers(
    document: &PdfDocument,
    page: usize,
    mut text: String,
    has_own_marks: bool,
) -> String {
    let (mut answers, spans) =
        (Vec::new(), LazyCell::new(|| document.extract_spans(page).unwrap_or_default()));
    for widget in document.get_annotations(page).unwrap_or_default() {
        let flags = widget.field_flags.unwrap_or_default();
        let tick =
            |state: Option<&String>| state.filter(|it| !it.eq_ignore_ascii_case("off")).cloned();
        let (kind, answer) = match widget.field_type {
            _ if let Some(answer) = written_answer(document, &widget) => (FILLED, Some(answer)),
            // The library mistakes radio buttons for push buttons, so the flags decide.
            Some(_) if flags & RADIO != 0 => {
                text = if has_own_marks { text } else { text.replace(MARK, "") };
                (TICKED, tick(widget.appearance_state.as_ref()))
            }
            Some(WidgetFieldType::Checkbox { .. }) => {
                (TICKED, tick(widget.appearance_state.as_ref().or(widget.field_value.as_ref())))
            }
            _ => continue,
        };
        if let Some(answer) = answer.filter(|it| !it.trim().is_empty()) {
            let label = widget.rect.and_then(|place| label(&spans, place, kind == TICKED));
            let beside = label.map(|it| format!(", beside {it:?}")).unwrap_or_default();
            let name = widget.field_name.map(|it| format!("{it} = ")).unwrap_or_default();
            answers.push(format!("\n({kind}: {name}{}{beside}.)", answer.replace('\r', "\n")));
        }
    }
    text.trim_end().to_owned() + &answers.concat()
}

/// What is typed or chosen in a field, unless it is a password.
pub fn written_answer(document: &PdfDocument, widget: &Annotation) -> Option<String> {
    match widget.field_type.as_ref()? {
        WidgetFieldType::Text if widget.field_flags.unwrap_or_default() & PASSWORD == 0 => {
            widget.field_value.clone()
        }
        WidgetFieldType::Choice { .. } => chosen(document, widget),
        _ => None,
    }
}

/// A list may show other words than the value that it keeps.
fn chosen(document: &PdfDocument, widget: &Annotation) -> Option<String> {
    let value = widget.field_value.as_ref()?;
    let options =
        widget.raw_dict.as_ref().and_then(|it| document.resolve_object(it.get("Opt")?).ok());
    let mut options = options.iter().filter_map(Object::as_array).flatten();
    let shown = options.find_map(|option| {
        let text =
            |at: usize| Some(WINDOWS_1252.decode(option.as_array()?.get(at)?.as_string()?).0);
        text(1).filter(|_| text(0).is_some_and(|it| it == *value))
    });
    Some(shown.map_or_else(|| value.clone(), String::from))
}

/// The nearest words on the field's line. A label more often `follows` a box, and comes before any
/// other field, so those on the other side count as farther.
pub fn label(spans: &[TextSpan], place: [f64; 4], follows: bool) -> Option<&str> {
    let (after, before) = if follows { (1.0, 3.0) } else { (30.0, 1.0) };
    let [left, bottom, right, top] = place.map(|it| it as f32);
    let is_level = |span: &&TextSpan| {
        (bottom.min(top) - 2.0..top.max(bottom) + 2.0)
            .contains(&(span.bbox.y + span.bbox.height / 2.0))
    };
    let distance = |span: &TextSpan| match span.bbox.x >= left {
        true => (span.bbox.x - right).max(1.0) * after,
        false => (left - span.bbox.x - span.bbox.width).abs() * before,
    };
    let words = spans.iter().filter(is_level).filter(|it| it.text.contains(char::is_alphanumeric));
    let words = words.filter(|span| !(left - 1.0..right - 1.0).contains(&span.bbox.x));
    words.min_by(|a, b| distance(a).total_cmp(&distance(b))).map(|span| span.text.trim())
}

/// Those of fields that no page shows.
pub fn add_missing_answers(document: &PdfDocument, text: &mut String) {
    let fields = FormExtractor::extract_fields(document).unwrap_or_default();
    if fields.is_empty() {
        return;
    }
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let shown = squeezed(text);
    for field in fields.into_iter().filter(|it| it.flags.unwrap_or_default() & PASSWORD == 0) {
        let answers = match field.value {
            FieldValue::Text(answer) => vec![answer],
            FieldValue::Array(answers) => answers,
            _ => continue,
        };
        if answers.iter().any(|answer| !shown.contains(&squeezed(answer))) {
            let name = field.tooltip.filter(|it| !it.is_empty()).unwrap_or(field.full_name);
            text.push_str(&format!("\n\n{name}: {}", answers.join(", ").replace('\r', "\n")));
        }
    }
}
