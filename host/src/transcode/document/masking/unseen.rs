//! Finds out whether a PDF holds words or pixels that its pages do not show, and that so have not been read.

use std::collections::HashSet;

use image::DynamicImage;
use pdf_oxide::PdfDocument;
use pdf_oxide::extractors::extract_image_from_xobject;
use pdf_oxide::object::{Object, ObjectRef};
use pdf_oxide::optional_content::compute_default_off_ocgs;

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
    !listed.is_subset(&drawn)
        || !compute_default_off_ocgs(document).is_empty()
        || drawn.into_iter().any(|it| has_masked_pattern(document, it).unwrap_or(true))
}

fn is_covered(document: &PdfDocument, page: &Page<'_>) -> bool {
    let notes = || document.get_annotations(page.index).unwrap_or_default();
    let may_cover = |kind: Option<&str>| {
        !matches!(kind, Some("Link" | "Widget" | "Text" | "Popup" | "Highlight"))
    };
    !page.drawing.is_complete
        || page.drawing.hides_picture
        || (!page.drawing.pictures.is_empty()
            && notes().iter().any(|it| may_cover(it.subtype.as_deref())))
}

/// Whether a picture has more than one colour where its mask makes it transparent. None if that cannot be told.
fn has_masked_pattern(document: &PdfDocument, id: ObjectRef) -> Option<bool> {
    let picture = document.load_object(id).ok()?;
    let entries = picture.as_dict()?;
    let Some(mask) = entries.get("SMask") else {
        // A list only names the colours that are left out.
        return Some(entries.get("Mask").is_some_and(|it| it.as_array().is_none()));
    };
    let decoded = |object: &Object, id: Option<ObjectRef>| -> Option<DynamicImage> {
        extract_image_from_xobject(Some(document), object, id, None).ok()?.to_dynamic_image().ok()
    };
    let alpha = decoded(&document.resolve_object(mask).ok()?, mask.as_reference())?.into_luma8();
    let colours = decoded(&picture, Some(id))?.into_rgb8();
    let mut unseen = colours.pixels().zip(alpha.pixels()).filter(|(_, alpha)| alpha[0] == 0);
    let has_pattern = unseen.next().is_some_and(|first| unseen.any(|it| it != first));
    (colours.dimensions() == alpha.dimensions()).then_some(has_pattern)
}
