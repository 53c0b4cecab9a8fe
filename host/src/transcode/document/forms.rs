//! The answers in a PDF form that its pages' text leaves out, or leaves in doubt.

use pdf_oxide::PdfDocument;
use pdf_oxide::annotation_types::WidgetFieldType;
use pdf_oxide::extractors::forms::{FieldValue, FormExtractor};
use pdf_oxide::layout::TextSpan;

/// The flag of a field whose value is not shown.
const PASSWORD: u32 = 1 << 13;
const RADIO: u32 = 1 << 15;

/// Lists the ticked boxes after a page's text, each with the words beside it.
pub fn with_ticks(document: &PdfDocument, page: usize, mut text: String) -> String {
    let mut ticks = Vec::new();
    for widget in document.get_annotations(page).unwrap_or_default() {
        // The library mistakes radio buttons for push buttons, so the flags decide.
        let state = match (widget.field_type, widget.field_flags.unwrap_or_default() & RADIO) {
            (Some(WidgetFieldType::Checkbox { .. }), 0) => {
                widget.appearance_state.or(widget.field_value)
            }
            (_, RADIO) => {
                // It marks every button of a group in which any is chosen.
                text = text.replace("[x]", "");
                widget.appearance_state
            }
            _ => continue,
        };
        if let Some(state) = state.filter(|it| !it.is_empty() && !it.eq_ignore_ascii_case("off")) {
            let spans = document.extract_spans(page).unwrap_or_default();
            let label = widget.rect.and_then(|place| label(&spans, place));
            let beside = label.map(|it| format!(", beside {it:?}")).unwrap_or_default();
            let name = widget.field_name.map(|it| format!("{it} = ")).unwrap_or_default();
            ticks.push(format!("\n(Ticked: {name}{state}{beside}.)"));
        }
    }
    text.trim_end().to_owned() + &ticks.concat()
}

/// The nearest words on the box's line. A label more often follows its box, so those before it
/// count as farther.
fn label(spans: &[TextSpan], place: [f64; 4]) -> Option<&str> {
    let [left, bottom, right, top] = place.map(|it| it as f32);
    let is_level = |span: &&TextSpan| {
        (bottom.min(top) - 2.0..top.max(bottom) + 2.0)
            .contains(&(span.bbox.y + span.bbox.height / 2.0))
    };
    let distance = |span: &TextSpan| match span.bbox.x >= left {
        true => span.bbox.x - right,
        false => (left - span.bbox.x - span.bbox.width).abs() * 3.0,
    };
    let words = spans.iter().filter(is_level).filter(|it| it.text.contains(char::is_alphanumeric));
    words.min_by(|a, b| distance(a).total_cmp(&distance(b))).map(|span| span.text.trim())
}

/// The library cuts an answer that is too long for its box.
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
