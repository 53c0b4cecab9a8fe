//! PDF and text files.

use crate::support::media::{SCREENSHOT, from_python};
use crate::support::*;

fn pdf(pages: &str) -> Value {
    let font = "/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf";
    let start = format!(
        "from fpdf import FPDF\npdf = FPDF()\npdf.add_font('d', fname={font:?})\npdf.set_font('d')"
    );
    file(
        "application/pdf",
        &from_python(&format!("{start}\npdf.add_page()\n{pages}\nout.write(pdf.output())")),
    )
}

async fn start() -> Proxy {
    Proxy::before(&Agent::text_only().await, "policy = 'text-bottleneck'").await
}

#[tokio::test]
async fn a_pdf_gives_the_text_of_every_page() {
    let pages = "pdf.cell(text='The ofﬁce is 12 m².')\npdf.add_page()\npdf.cell(text='Größe')\npdf.add_page()";
    let read = start().await.transcript(pdf(pages)).await;
    assert_eq!(
        read.split_whitespace().collect::<Vec<_>>().join(" "),
        "The office is 12 m². Größe (Page 3 contains no readable text.)"
    );
}

#[tokio::test]
async fn a_text_file_reads_the_same_however_it_was_saved() {
    let proxy = start().await;
    let utf16: Vec<u8> = "\u{feff}café\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let saved = [
        ("text/plain", "café\r\n".as_bytes()),
        ("text/csv", "\u{feff}café\r\n".as_bytes()),
        ("application/ld+json", &utf16),
    ];
    for (media_type, content) in saved {
        assert_eq!(proxy.transcript(file(media_type, content)).await, "café\r\n");
    }
}

#[tokio::test]
async fn a_file_with_no_readable_text_is_refused() {
    let proxy = start().await;
    let cases = [
        (pdf(&format!("pdf.image({SCREENSHOT:?})")), "the PDF has no text"),
        (
            pdf("pdf.cell(text='a')\npdf.set_encryption(owner_password='o', user_password='u')"),
            "cannot read the PDF",
        ),
        (file("application/pdf", b"%PDF-1.7\n1 0 obj"), "cannot read the PDF"),
        (file("text/plain", b"caf\xe9"), "not UTF-8"),
    ];
    for (part, cause) in cases {
        proxy.send(&[part]).await.assert_error(-32005, cause);
    }
}
