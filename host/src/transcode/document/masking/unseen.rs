//! Finds out whether a PDF holds words or pixels that its pages do not show, and that so have not been read.

use std::collections::HashSet;

use pdf_oxide::optional_content::compute_default_off_ocgs;
use pdf_oxide::{AnnotationFlags, PdfDocument};

use super::reading::Page;

pub fn may_exist(document: &PdfDocument) -> bool {
    let (mut listed, mut drawn) = (HashSet::new(), HashSet::new());
    for index in 0..document.page_count().unwrap_or_default() {
        let Some(page) = Page::open(document, index).ok().filter(|it| !is_covered(document, it))
        else {
            return true;
        };
        listed.extend(page.drawing.listed);
        drawn.extend(page.drawing.drawn);
    }
    // A page that was cut out of a longer file may still list the pictures of the others.
    !listed.is_subset(&drawn) || !compute_default_off_ocgs(document).is_empty()
}

fn is_covered(document: &PdfDocument, page: &Page<'_>) -> bool {
    let notes = document.get_annotations(page.index).unwrap_or_default();
    let may_cover = |kind: Option<&str>| {
        !matches!(kind, Some("Link" | "Widget" | "Text" | "Popup" | "Highlight"))
    };
    !page.drawing.is_complete
        || page.drawing.hides_picture
        || notes.iter().filter(|it| may_cover(it.subtype.as_deref())).any(|it| {
            !page.drawing.pictures.is_empty()
                || it.flags.is_hidden()
                || it.flags.contains(AnnotationFlags::NO_VIEW)
        })
}
