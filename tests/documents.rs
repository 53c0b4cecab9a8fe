//! PDF and text files.

use crate::support::media::{SCREENSHOT, SHOWN, from_python};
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
        ("text/plain; charset=us-ascii", "café\r\n".as_bytes()),
        ("text/plain; format=flowed; Charset=\"ISO-8859-1\"", b"caf\xe9\r\n"),
        ("text/plain; charset=macintosh", b"caf\x8e\r\n"),
        ("text/plain; charset=utf-16le", &utf16[2..]),
    ];
    for (media_type, content) in saved {
        assert_eq!(proxy.transcript(file(media_type, content)).await, "café\r\n");
    }
}

#[tokio::test]
async fn a_file_with_no_readable_text_is_refused() {
    let proxy = start().await;
    let cases = [
        (pdf(""), "it has no text"),
        (
            pdf("pdf.cell(text='a')\npdf.set_encryption(owner_password='o', user_password='u')"),
            "it needs a password",
        ),
        (file("application/pdf", b"%PDF-1.7\n1 0 obj"), "cannot read the PDF"),
        (file("text/plain", b"caf\xe9"), "not UTF-8"),
        (file("text/plain; charset=shift_jis", b"caf\x81"), "not Shift_JIS"),
        (json!({ "url": "data:text/plain;base64,a" }), "not valid base64"),
        (json!({ "url": "data:text/plain,order #7" }), "write that as %23"),
    ];
    for (part, cause) in cases {
        proxy.send(&[part]).await.assert_error(-32005, cause);
    }
}

#[tokio::test]
async fn the_same_bytes_in_another_charset_are_another_text() {
    let proxy = start().await;
    for (charset, expected) in [("windows-1252", "é"), ("windows-1251", "й")] {
        assert_eq!(
            proxy.transcript(file(&format!("text/csv;charset={charset}"), b"\xe9")).await,
            expected
        );
        let url = json!({ "url": format!("DATA:;charset={charset},%E9"), "mediaType": "text/csv" });
        assert_eq!(proxy.transcript(url).await, expected);
    }
}

#[tokio::test]
async fn a_scan_that_is_not_read_is_said_to_be_so() {
    let scan = format!("pdf.image({SCREENSHOT:?}, w=190)");
    let (scans, mixed) =
        (format!("{scan}\npdf.add_page()\n{scan}"), "pdf.cell(text='Typed')\npdf.add_page()");
    let (scans, mixed) = (pdf(&scans), pdf(&format!("{mixed}\n{scans}")));
    let agent = Agent::text_only().await;

    let proxy = Proxy::before(&agent, "[limits]\npages = 1").await;
    proxy
        .send(std::slice::from_ref(&scans))
        .await
        .assert_error(-32005, "limit of 1 pages (limits.pages)");
    let read = proxy.transcript(mixed.clone()).await;
    for words in ["Typed", SHOWN, "(Page 3 was not read: there are more scans than the limit"] {
        assert_has(&read, words);
    }

    let proxy = Proxy::start_in(&[("PATH", "")], &agent.config("")).await;
    proxy.send(&[scans]).await.assert_error(-32005, "the package tesseract-ocr");
    assert_has(&proxy.transcript(mixed).await, "(Page 2 was not read: scans are not read until");
}
