//! Files that lose their personal data and stay what they are.

use std::process::Command;

use axum::routing::get;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::support::guests::{script, with_unruly};
use crate::support::media::{OCR, espeak, ffmpeg, speech};
use crate::support::puppet::{answered, hello, puppet, saying};
use crate::support::python::{Sdk, python};
use crate::support::*;

const REDACT: &str = "guards = [{ policy = 'redact' }]";
const NUMBER: &str = "4539 1488 0343 6467";
const SAID: &str = "My card number is 4 5 3 9, 1 4 8 8, 0 3 4 3, 6 4 6 7. Thank you very much.";
const PDF: &str = "application/pdf";

/// Runs a command of `tests/files/personal.py`.
fn personal(arguments: &[&str]) -> Vec<u8> {
    run(python().arg(in_repository("tests/files/personal.py")).args(arguments))
}

/// The same on files, which come before the other arguments.
fn examined(command: &str, files: &[&[u8]], more: &[&str]) -> Value {
    let folder = Folder::with(&[]);
    let paths = Vec::from_iter(files.iter().enumerate().map(|(number, content)| {
        folder.write(&number.to_string(), content);
        folder.path(&number.to_string()).display().to_string()
    }));
    let arguments =
        [command].into_iter().chain(paths.iter().map(String::as_str)).chain(more.iter().copied());
    serde_json::from_slice(&personal(&Vec::from_iter(arguments))).unwrap()
}

fn pdf_text(pdf: &[u8]) -> String {
    let folder = Folder::with(&[]);
    folder.write("a.pdf", pdf);
    let text = run(Command::new("pdftotext").arg(folder.path("a.pdf")).arg("-"));
    Vec::from_iter(String::from_utf8(text).unwrap().split_whitespace()).join(" ")
}

#[track_caller]
fn assert_is_clean(text: &str) {
    for value in ["4539", "1488", "0343", "6467", "ida.berg", "0132"] {
        assert!(!text.contains(value), "{value} is in {text}");
    }
}

fn content(part: &Value) -> Vec<u8> {
    STANDARD
        .decode(part["raw"].as_str().unwrap_or_else(|| panic!("it is no file: {part}")))
        .unwrap()
}

async fn start(modes: &[&str]) -> Proxy {
    Proxy::before(&Agent::accepting(modes).await, &format!("{REDACT}\n{OCR}")).await
}

async fn through(proxy: &Proxy, media_type: &str, sent: &[u8]) -> Value {
    proxy.send(&[file(media_type, sent)]).await.received()[0].clone()
}

#[tokio::test]
async fn a_picture_keeps_its_format_and_its_other_words_at_any_rotation() {
    let proxy = start(&["image/*"]).await;
    for (kind, angle) in [
        ("PNG", "90"),
        ("JPEG", "180"),
        ("WEBP", "270"),
        ("GIF", "0"),
        ("BMP", "33"),
        ("TIFF", "230"),
    ] {
        let (media_type, sent) =
            (format!("image/{}", kind.to_lowercase()), personal(&["picture", kind, angle]));
        let got = through(&proxy, &media_type, &sent).await;
        let [before, after] = [&sent, &content(&got)].map(|it| examined("look", &[it], &[angle]));
        assert_has(before["text"].as_str().unwrap(), NUMBER);
        assert_eq!(
            (&got["mediaType"], &after["format"], &after["size"]),
            (&json!(media_type), &json!(kind), &before["size"])
        );
        assert_is_clean(after["text"].as_str().unwrap());
        assert_has(after["text"].as_str().unwrap(), "thank the courier");
    }
    assert_eq!(proxy.last_decision().await["guards"][0]["reason"], "masked 1 [card number]");
}

#[tokio::test]
async fn only_the_pixels_of_a_value_change() {
    let proxy = start(&["image/*"]).await;
    // Each with a box around its number.
    for (command, within) in
        [(&["picture", "PNG"][..], [60, 80, 405, 130]), (&["two_directions"], [775, 80, 830, 430])]
    {
        let sent = personal(command);
        let changed = examined(
            "difference",
            &[&sent, &content(&through(&proxy, "image/png", &sent).await)],
            &[],
        );
        let changed: [i32; 4] = serde_json::from_value(changed).unwrap();
        assert!(
            changed.iter().zip(within).all(|(found, edge)| (found - edge).abs() < 15),
            "{changed:?}"
        );
    }
}

#[tokio::test]
async fn no_layer_page_or_frame_of_a_picture_keeps_a_value() {
    let proxy = start(&["image/*"]).await;
    for command in ["white_on_nothing", "mirrored", "boxed", "equally_bright"] {
        through(&proxy, "image/png", &personal(&[command])).await;
        assert_has(
            &format!("{command}: {}", proxy.last_decision().await["guards"][0]["reason"]),
            " [card number]",
        );
    }
    through(&proxy, "image/png", &personal(&["underlined"])).await;
    assert_has(&proxy.last_decision().await["guards"][0]["reason"].to_string(), "[e-mail address]");
    for (command, media_type, pages) in
        [("under_transparency", "image/png", 1), ("two_pages", "image/tiff", 2)]
    {
        let sent = personal(&[command]);
        assert_has(examined("look", &[&sent], &[])["text"].as_str().unwrap(), NUMBER);
        let after = examined("look", &[&content(&through(&proxy, media_type, &sent).await)], &[]);
        assert_is_clean(after["text"].as_str().unwrap());
        assert_eq!(after["pages"], pages);
    }
    assert_eq!(
        through(&proxy, "image/gif", &personal(&["animation"])).await["text"],
        "The first frame\n(The image is an animation, and only its first frame was read.)"
    );
}

#[tokio::test]
async fn a_picture_with_nothing_to_mask_loses_only_its_hidden_data() {
    let proxy = start(&["image/*"]).await;
    for kind in ["PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF"] {
        let media_type = format!("image/{}", kind.to_lowercase());
        let bare = personal(&["harmless", kind]);
        assert_eq!(through(&proxy, &media_type, &bare).await, file(&media_type, &bare), "{kind}");

        let tagged = personal(&["harmless", kind, "with metadata"]);
        let got = content(&through(&proxy, &media_type, &tagged).await);
        assert!(!String::from_utf8_lossy(&got).contains("ida.berg"), "{kind}");
        assert_eq!(examined("difference", &[&tagged, &got], &[]), Value::Null, "{kind}");
    }
}

#[tokio::test]
async fn a_pdf_with_nothing_to_mask_loses_only_its_hidden_data() {
    let proxy = start(&[PDF]).await;
    for plain in [personal(&["letter"]), personal(&["letter", "logo"])] {
        assert_eq!(through(&proxy, PDF, &plain).await, file(PDF, &plain));
    }
    for extra in [
        "author",
        "covered picture",
        "struck picture",
        "round picture",
        "trimmed picture",
        "faded picture",
        "blended picture",
        "keyed picture",
        "white text",
        "row of fields",
        "wrapped cell",
    ] {
        let got = content(&through(&proxy, PDF, &personal(&["letter", extra])).await);
        let held = examined("contents", &[&got], &[]);
        assert_is_clean(&format!("{} {}", held["seen"], pdf_text(&got)));
        assert_has(&pdf_text(&got), "The lamp arrived in one piece");
        assert!(!String::from_utf8_lossy(&got).contains("Ida Berg"));
        assert_eq!(
            held["seen"] == "",
            extra == "author",
            "only a page that hides something is drawn afresh"
        );
    }
    for extra in ["transparent picture", "faint picture"] {
        let sent = personal(&["letter", extra]);
        let [before, after] = [&sent, &content(&through(&proxy, PDF, &sent).await)]
            .map(|it| examined("contents", &[it], &[]));
        assert_has(before["seen"].as_str().unwrap(), NUMBER);
        assert_is_clean(after["seen"].as_str().unwrap());
        assert_has(after["objects"].as_str().unwrap(), "/SMask");
    }
    let tagged = personal(&["letter", "photograph"]);
    assert_ne!(content(&through(&proxy, PDF, &tagged).await), tagged);
    let tagged = personal(&["tagged_jpeg_2000"]);
    let names_her = |pdf: &[u8]| String::from_utf8_lossy(pdf).contains("Ida Berg");
    assert!(names_her(&tagged) && !names_her(&content(&through(&proxy, PDF, &tagged).await)));
}

#[tokio::test]
async fn a_pdf_loses_what_it_lists_but_does_not_show() {
    let proxy = start(&[PDF]).await;
    for [what, how] in
        [["picture", "undrawn"], ["form", "undrawn"], ["picture", "layer"], ["picture", "rule"]]
    {
        let sent = personal(&["unshown", what, how]);
        assert_has(&examined("contents", &[&sent], &[]).to_string(), NUMBER);
        let got = content(&through(&proxy, PDF, &sent).await);
        assert!(!examined("contents", &[&got], &[]).to_string().contains(NUMBER), "{what}, {how}");
        assert_has(&pdf_text(&got), "The lamp arrived in one piece");
    }
    for (how, holder) in [("pattern", "/Pattern"), ("stamp", "/Stamp")] {
        let sent = personal(&["unshown", "picture", how]);
        let got = content(&through(&proxy, PDF, &sent).await);
        let holds = |it: &[u8]| String::from_utf8_lossy(it).contains(holder);
        assert!(holds(&sent) && !holds(&got), "{how}");
        assert_has(&pdf_text(&got), "The lamp arrived in one piece");
    }
}

#[tokio::test]
async fn a_pdf_loses_its_values_wherever_they_lie() {
    let sent = personal(&["form"]);
    let before = examined("contents", &[&sent], &[]);
    assert_has(before["objects"].as_str().unwrap(), "555 0132");
    let got = content(&through(&start(&[PDF]).await, PDF, &sent).await);
    let (after, text) = (examined("contents", &[&got], &[]), pdf_text(&got));
    assert_is_clean(&format!("{text} {}", after["seen"]));
    assert!(!after["objects"].as_str().unwrap().contains("ida.berg") && after["pages"] == 2);
    for words in [
        "Refund request from Łódź for card [card number]",
        "Broken shade",
        "Sideways reply to [e-mail address] arrives soon",
    ] {
        assert_has(&text, words);
    }
    for words in ["Refund request", "Broken shade", "thank the courier", "arrives soon"] {
        assert_has(after["seen"].as_str().unwrap(), words);
    }
}

#[tokio::test]
async fn a_text_file_stays_a_file_and_any_other_goes_as_text() {
    let proxy = start(&["*/*"]).await;
    let utf16 = Vec::from_iter(
        format!("\u{feff}Café,{NUMBER}\r\n").encode_utf16().flat_map(u16::to_le_bytes),
    );
    let got = through(&proxy, "text/csv; charset=utf-16", &utf16).await;
    assert_eq!(
        (content(&got), &got["mediaType"]),
        ("\u{feff}Café,[card number]\r\n".into(), &json!("text/csv; charset=utf-8"))
    );
    assert_eq!(
        content(&through(&proxy, "application/json", br#"{"card": 4539148803436467}"#).await),
        br#"{"card": "[card number]"}"#
    );
    assert_eq!(through(&proxy, "text/plain", b"Hello").await, file("text/plain", b"Hello"));
    let mail =
        through(&proxy, "message/rfc822", format!("Subject: Lamp\r\n\r\nUse {NUMBER}.").as_bytes())
            .await;
    assert_has(mail["text"].as_str().unwrap(), "Use [card number].");
    let rtf = through(&proxy, "text/rtf", br"{\rtf1 {4539 1488 }{\insrsid7 0343 6467}}").await;
    assert_eq!(rtf["text"], "[card number]");
    proxy
        .send(&[file("application/zip", b"PK\x03\x04")])
        .await
        .assert_error(-32005, "cannot be checked");
}

#[tokio::test]
async fn a_link_is_fetched_once_and_goes_on_as_the_file_that_was_read() {
    let fetches = std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0));
    let changing =
        get(async move || match fetches.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
            0 => "Hello",
            _ => NUMBER,
        });
    let url = serve(axum::Router::new().route("/note.txt", changing)).await;
    let more = format!("{REDACT}\n[limits]\nfetch_hosts = ['127.0.0.1']");
    let proxy = Proxy::before(&Agent::accepting(&["*/*"]).await, &more).await;
    let reply =
        proxy.send(&[json!({ "url": format!("{url}/note.txt"), "mediaType": "text/plain" })]).await;
    assert_eq!(content(&reply.received()[0]), b"Hello");
}

#[tokio::test]
async fn a_reply_and_a_dry_run_give_the_masked_picture() {
    let sent = file("image/png", &personal(&["picture", "PNG"]));
    let proxy =
        Proxy::before(&puppet().await, "guards = [{ policy = 'redact', on = ['reply'] }]").await;
    let reply = proxy
        .post(answered(hello(), json!({ "message": saying(std::slice::from_ref(&sent)) })))
        .await;
    let replied = content(&reply.json["result"]["message"]["parts"][0]);
    assert_is_clean(examined("look", &[&replied], &[])["text"].as_str().unwrap());

    let proxy = start(&["image/png"]).await;
    let request = reqwest::Client::new().post(format!("{}/api/v1/agents/a/dry-run", proxy.admin));
    let tried = Reply::to(request.json(&json!({ "message": { "parts": [sent] } }))).await;
    assert_eq!(content(&tried.json["parts"][0]), replied);
}

#[tokio::test]
async fn a_specialist_gets_the_masked_file() {
    let (lead, expert) = (Agent::text_only().await, Agent::accepting(&["text/csv"]).await);
    let proxy = Proxy::before(&lead, &format!("guards = [{{ policy = 'redact', settings.restore = true }}]\ntranscoders.file = 'ask'\n{}", specialist::specialist(&expert.url, ""))).await;
    proxy.send(&[file("text/csv", NUMBER.as_bytes())]).await;
    let asked: Value = expert.calls()[0].body.parse().unwrap();
    assert_eq!(
        content(asked["params"]["message"]["parts"].as_array().unwrap().last().unwrap()),
        b"[card number]"
    );
}

#[tokio::test]
async fn without_tesseract_no_picture_passes_unread() {
    let config = Agent::accepting(&["image/*"]).await.config(&format!("{REDACT}\n{OCR}"));
    let proxy = Proxy::start_in(&[("PATH", "")], &config).await;
    proxy
        .send(&[file("image/png", &personal(&["picture", "PNG"]))])
        .await
        .assert_error(-32005, "tesseract");
}

#[tokio::test]
async fn a_plan_that_masks_what_it_has_not_read_fails() {
    let proxy = with_unruly(&Agent::accepting(&["*/*"]).await, "policy = 'unruly'").await;
    let parts = [text("hi"), file("text/csv", "é secret".as_bytes())];
    let plan = async |reads: bool, mask: Value| {
        let steps = json!([if reads { json!(["file-text", 1]) } else { json!(["task"]) }, ["options", { "mask": mask }]]);
        proxy.post(script(steps, &parts)).await
    };
    assert_eq!(
        content(&plan(true, json!({ "1": [[5, 9], [3, 6]] })).await.received()[1]),
        "é [masked]".as_bytes()
    );
    plan(false, json!({ "1": [[3, 9]] }))
        .await
        .assert_error(-32603, "without having its `file-text`");
    plan(true, json!({ "1": [[1, 9]] }))
        .await
        .assert_error(-32603, "not a range of whole characters");
    plan(true, json!({ "1": [[3, 99]] }))
        .await
        .assert_error(-32603, "not a range of whole characters");
    plan(true, json!({ "0": [] })).await.assert_error(-32603, "which is not a file");
}

/// As 16-bit samples at 8 kHz.
fn samples(clip: &[u8]) -> Vec<u8> {
    ffmpeg(clip, "-ar 8000 -ac 1 -f s16le", "raw")
}

#[tokio::test]
async fn sound_keeps_its_format_its_length_and_its_other_words() {
    let (proxy, listener) =
        (start(&["audio/*"]).await, Proxy::before(&Agent::text_only().await, "").await);
    for (media_type, name) in [
        ("audio/wav", "a.wav"),
        ("audio/mpeg", "a.mp3"),
        ("audio/ogg", "a.opus"),
        ("audio/mp4", "a.m4a"),
    ] {
        let sent = ffmpeg(&espeak("en-us", SAID), "-metadata artist=ida.berg", name);
        let got = through(&proxy, media_type, &sent).await;
        let masked = content(&got);
        assert_eq!(got["mediaType"], media_type);
        assert!(!String::from_utf8_lossy(&masked).contains("ida.berg"));
        assert!(samples(&sent).len().abs_diff(samples(&masked).len()) < 2400, "{name}");
        assert_eq!(name == "a.wav", samples(&sent)[..8000] == samples(&masked)[..8000]);
        let heard = listener.transcript(file(media_type, &masked)).await;
        assert!(heard.matches(char::is_numeric).count() < 2, "{heard}");
        assert_has(&heard.to_lowercase(), "thank you very much");
    }
}

#[tokio::test]
async fn sound_that_another_voice_drowns_out_is_still_masked() {
    let folder = Folder::with(&[]);
    folder.write(
        "other.wav",
        espeak("en-us", &"Yes of course, I am listening, please go on. ".repeat(3)),
    );
    let mix = format!(
        "-i {} -filter_complex [0]volume=0.1[faint];[faint][1]join",
        folder.path("other.wav").display()
    );
    let proxy = start(&["audio/*"]).await;
    through(&proxy, "audio/wav", &ffmpeg(&espeak("en-us", SAID), &mix, "a.wav")).await;
    assert_eq!(proxy.last_decision().await["guards"][0]["reason"], "masked 1 [card number]");
}

#[tokio::test]
async fn sound_with_nothing_to_mask_loses_only_its_tags() {
    let proxy = start(&["audio/*"]).await;
    for (media_type, name) in [
        ("audio/wav", "a.wav"),
        ("audio/mpeg", "a.mp3"),
        ("audio/ogg", "a.opus"),
        ("audio/flac", "a.flac"),
        ("audio/webm", "a.webm"),
        ("audio/mp4", "a.m4a"),
    ] {
        let bare = ffmpeg(&speech(), "", name);
        assert!(through(&proxy, media_type, &bare).await == file(media_type, &bare), "{name}");
        let got = content(
            &through(&proxy, media_type, &ffmpeg(&speech(), "-metadata title=ida.berg", name))
                .await,
        );
        assert!(!String::from_utf8_lossy(&got).contains("ida.berg"), "{name}");
    }
    let placed = ffmpeg(&speech(), "-metadata location=+59.3293+018.0686/", "a.m4a");
    let got = content(&through(&proxy, "audio/mp4", &placed).await);
    assert_eq!(
        [placed, got].map(|it| String::from_utf8_lossy(&it).contains("loci")),
        [true, false]
    );
}

#[tokio::test]
async fn sound_a_card_and_a_form_reach_an_sdk_agent_as_files_without_the_number() {
    let (sent, kept) = (Folder::with(&[]), Folder::with(&[]));
    let files = [
        ("card.jpg", personal(&["photograph"])),
        ("form.pdf", personal(&["form"])),
        ("note.mp3", ffmpeg(&espeak("en-us", SAID), "", "a.mp3")),
    ];
    let agent = Sdk::V1.agent(&[
        "--input-modes=text/plain,image/jpeg,application/pdf,audio/mpeg",
        "--strict",
        &format!("--keep={}", kept.path("").display()),
    ]);
    let proxy = Proxy::start(&format!("[agents.a]\nurl = {:?}\n{REDACT}", agent.url)).await;
    let arguments = files.each_ref().map(|(name, content)| {
        sent.write(name, content);
        format!("--file={}", sent.path(name).display())
    });
    Sdk::V1.send(&format!("{}/agents/a", proxy.url), &arguments.each_ref().map(String::as_str));

    let [card, form, note] = files.map(|(name, _)| std::fs::read(kept.path(name)).unwrap());
    let seen = examined("look", &[&card], &["12"]);
    assert_eq!((&seen["size"], &seen["exif"]), (&json!([1500, 1100]), &json!(0)));
    let heard = Proxy::before(&Agent::text_only().await, "")
        .await
        .transcript(file("audio/mpeg", &note))
        .await;
    assert_is_clean(&format!("{} {} {heard}", seen["text"], pdf_text(&form)));
    assert_eq!(
        proxy.last_decision().await["guards"][0]["reason"].as_str().unwrap().split(',').next(),
        Some("masked 4 [card number]")
    );
}
