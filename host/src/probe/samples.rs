//! A real part for each input mode.

use anyhow::Result;
use serde_json::{Value, json};

use super::plan::Plan;
use crate::a2a::media::{self, Modality};
use crate::samples::{PICTURE, SPEECH};
use crate::upstream::client::file_part;

pub fn is_text(mode: &str) -> bool {
    media::mode_accepts(mode, Modality::Text, "text/plain")
}

/// The sample's media type, and its part. The user's own samples come first.
pub fn for_mode(mode: &str, plan: &Plan) -> Result<Option<(String, Value)>> {
    let text = &plan.texts.text;
    if is_text(mode) {
        return Ok(Some(("text".into(), json!({ "text": text }))));
    }
    if media::mode_accepts(mode, Modality::Data, "application/json") {
        return Ok(Some(("data".into(), json!({ "data": { "question": text } }))));
    }
    let mut files = plan.samples.clone();
    files.extend([SPEECH, PICTURE].map(|(name, content)| file_part(name, content)));
    #[cfg(feature = "media")]
    for format in [image::ImageFormat::Jpeg, image::ImageFormat::WebP, image::ImageFormat::Gif]
        .into_iter()
        .filter(|it| it.to_mime_type() == mode)
    {
        let mut encoded = std::io::Cursor::new(Vec::new());
        image::load_from_memory(PICTURE.1)?.into_rgb8().write_to(&mut encoded, format)?;
        files.push(file_part(
            &format!("screenshot.{}", format.extensions_str()[0]),
            encoded.get_ref(),
        ));
    }
    files.push(file_part("order.pdf", &pdf()));
    files.push(file_part("order.csv", b"order,state\n7,shipped\n"));
    files.push(file_part("order.md", b"# Order 7\n\nIt has shipped.\n"));
    let mut typed = files
        .into_iter()
        .map(|part| (part["mediaType"].as_str().unwrap_or_default().to_owned(), part));
    Ok(typed.find(|(media_type, _)| {
        media::mode_accepts(mode, Modality::of_file(media_type), media_type)
    }))
}

/// One page with one line of text.
fn pdf() -> Vec<u8> {
    let drawing = "BT /F1 18 Tf 72 720 Td (Order 7 has shipped.) Tj ET";
    let objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 4 0 R /Resources << /Font << /F1 5 0 R >> >> >>",
        &format!("<< /Length {} >>\nstream\n{drawing}\nendstream", drawing.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ];
    let (mut file, mut index) =
        (String::from("%PDF-1.4\n"), String::from("xref\n0 6\n0000000000 65535 f \n"));
    for (number, object) in (1..).zip(objects) {
        index += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!("{file}{index}trailer\n<< /Size 6 /Root 1 0 R >>\nstartxref\n{}\n%%EOF\n", file.len())
        .into()
}
