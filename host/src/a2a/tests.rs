use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use bytes::Bytes;
use serde_json::{Value, json};

use super::call::Call;
use super::card::Card;
use super::invariants;
use super::media::{self, Modality};
use super::payload::Payload;
use super::protocol::Protocol;
use super::reply::Reply;
use super::scanner::Scanner;
use super::sse::{self, Events};

const SAMPLE: &str = r#"{"jsonrpc":"2.0","id":-1.5e+3,"method":"SendMessage","params":{"message":{"parts":[
    {"text":"é\n\ud83d\ude00"},{"raw":"QUJD","mediaType":"a/b"},{"data":[true,false,null,{},0.5]}]}}}"#;

/// The sample with up to three bytes changed, added or removed.
fn mutated(random: &mut fastrand::Rng) -> Bytes {
    let mut bytes = SAMPLE.as_bytes().to_vec();
    for _ in 0..random.usize(1..=3) {
        let (at, byte) =
            (random.usize(..bytes.len()), *random.choice(b"\"\\{}[]:,u0d8.-+ \n\0\xff=").unwrap());
        match random.u8(..3) {
            0 => bytes[at] = byte,
            1 => bytes.insert(at, byte),
            _ => _ = bytes.remove(at),
        }
    }
    bytes.into()
}

#[test]
fn the_scanner_and_the_index_agree_with_a_full_parse() {
    let (mut random, mut indexed) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..50_000 {
        let json = mutated(&mut random);
        let parsed = serde_json::from_slice::<Value>(&json);
        // A number beyond a float's range is valid JSON that only serde_json refuses.
        if parsed.as_ref().is_err_and(|error| error.to_string().contains("out of range")) {
            continue;
        }
        let mut scanner = Scanner::new(&json);
        assert_eq!(scanner.skip().and_then(|()| scanner.end()).is_ok(), parsed.is_ok(), "{json:?}");
        if let Ok(Call { message: Some(message), .. }) = Call::parse(json.clone(), 9).1 {
            let parts = message
                .parts
                .iter()
                .map(|part| serde_json::from_slice::<Value>(&part.written().1).unwrap());
            assert_eq!(parts.collect::<Value>(), parsed.unwrap()["params"]["message"]["parts"]);
            indexed += 1;
        }
    }
    assert!(indexed > 500);
}

#[test]
fn any_range_of_a_payload_decodes_in_any_spelling() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..2000 {
        let bytes: Vec<u8> = (0..random.usize(..40)).map(|_| random.u8(..)).collect();
        let standard = STANDARD.encode(&bytes);
        let spellings = [
            standard.replace('/', "\\/"),
            standard.replace('A', "A\\r\\n"),
            URL_SAFE_NO_PAD.encode(&bytes),
        ];
        for spelling in spellings {
            let payload = Payload::from_json(&format!("\"{spelling}\"").into()).unwrap();
            let (offset, length) = (random.usize(..45), random.usize(..45));
            let expected: Vec<u8> = bytes.iter().skip(offset).take(length).copied().collect();
            assert_eq!((payload.size(), payload.read(offset, length)), (bytes.len(), expected));
        }
    }
}

#[test]
fn only_base64_digits_make_a_payload() {
    for byte in 0..=u8::MAX {
        let valid = Payload::from_json(&vec![b'"', b'A', byte, b'"'].into()).is_some();
        assert_eq!(valid, byte.is_ascii_alphanumeric() || b"+/-_".contains(&byte), "{byte}");
    }
    for text in ["A", "AA==AA==", "A===", "data:audio/wav;base64,AAAA"] {
        assert_eq!(Payload::from_json(&format!("\"{text}\"").into()), None);
    }
}

#[test]
fn events_are_the_same_wherever_reads_fall() {
    let stream = b"data: 1\r\n\r\n: ping\n\ndata: a\rdata:b\r\rid: 2\r\ndata: \xe2\x80\xa8\n\r\n";
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..500 {
        let (mut events, mut popped, mut rest) = (Events::default(), Vec::new(), &stream[..]);
        while !rest.is_empty() {
            events.push(rest.split_off(..random.usize(1..=rest.len().min(9))).unwrap());
            popped.extend(std::iter::from_fn(|| events.pop()));
        }
        assert_eq!(popped.concat(), stream);
        assert_eq!(
            popped.iter().filter_map(sse::data).collect::<Vec<_>>(),
            [" 1", " a\nb", " \u{2028}"]
        );
    }
}

#[test]
fn modes_match_by_alias_wildcard_and_bare_word() {
    let cases = [
        ("AUDIO/X-WAV; rate=8000", "audio/wav", true),
        ("audio/mp3", "audio/mpeg", true),
        ("image/jpg", "image/jpeg", true),
        ("image/*", "image/webp", true),
        ("*/*", "application/zip", true),
        ("Voice", "audio/ogg", true),
        ("vision", "image/gif", true),
        ("file", "application/pdf", true),
        ("text", "text/csv", true),
        ("image/png", "image/webp", false),
        ("audio/*", "video/webm", false),
        ("file", "audio/wav", false),
        ("text", "application/pdf", false),
    ];
    for (mode, media_type, expected) in cases {
        let in_skill =
            json!({ "name": "a", "defaultInputModes": null, "skills": [{ "inputModes": [mode] }] });
        let card = Card::from_value(in_skill).unwrap();
        assert_eq!(card.accepts(Modality::of_file(media_type), media_type), expected, "{mode}");
    }
}

#[test]
fn a_file_is_classed_by_its_type_then_its_first_bytes_then_its_name() {
    let (png, webm) = (&b"\x89PNG\r\n\x1a\n"[..], &b"\x1a\x45\xdf\xa3 V_VP9 A_OPUS"[..]);
    let cases = [
        (Some("image/jpeg"), None, png, Some("image/jpeg")),
        (Some("application/octet-stream"), Some("a.wav"), png, Some("image/png")),
        (None, Some("A.MP3"), b"", Some("audio/mpeg")),
        (None, Some("stock.csv?sig=abc"), b"", Some("text/csv")),
        (None, None, b"hello", Some("application/octet-stream")),
        (None, None, webm, Some("video/webm")),
        (Some("audio/webm"), None, webm, Some("audio/webm")),
        (Some("text/plain"), None, b"BMW and ID3 tags", Some("text/plain")),
        (Some("audio/wav"), None, png, None),
        (Some("image/png"), None, b"%PDF-1.4", None),
    ];
    for (declared, name, head, expected) in cases {
        assert_eq!(
            media::classify(declared, name, head).ok().as_deref(),
            expected,
            "{declared:?} {name:?}"
        );
    }
}

#[test]
fn the_endpoint_keeps_the_configured_origin() {
    let cases = [
        ("http://a:1", "http://0.0.0.0:8000/rpc", "http://a:1/rpc"),
        ("http://a:1/x", "http://a:1/y", "http://a:1/y"),
        ("http://a:1/x", "https://public/x/", "http://a:1/x/"),
        ("http://a:1/x", "https://public/xy", "http://a:1/x"),
        ("http://a:1", "http://a:1/rpc?agent=7", "http://a:1/rpc?agent=7"),
        ("http://gateway/team/a", "http://inner:8000/", "http://gateway/team/a"),
    ];
    for (configured, declared, expected) in cases {
        let interface =
            json!({ "url": declared, "protocolBinding": "JSONRPC", "protocolVersion": "1.0" });
        let card =
            Card::from_value(json!({ "name": "a", "supportedInterfaces": [interface] })).unwrap();
        assert_eq!(card.endpoints(&configured.parse().unwrap(), None)[0].url.as_str(), expected);
    }
}

#[test]
fn a_reply_gives_its_own_ids_and_state() {
    let status = json!({ "state": "TASK_STATE_INPUT_REQUIRED", "message": { "taskId": "inner" } });
    let results = [
        json!({ "task": { "id": "t", "contextId": "c", "status": status, "history": [{ "contextId": "x" }] } }),
        json!({ "id": "t", "context_id": "c", "status": { "state": 6 } }),
        json!({ "statusUpdate": { "taskId": "t", "contextId": "c", "status": status } }),
    ];
    for result in results {
        let reply = Reply::parse(
            &json!({ "id": "call", "result": result }).to_string().into(),
            Protocol::V1,
        )
        .unwrap();
        let read = (reply.ids.task.as_deref(), reply.ids.context.as_deref(), reply.state);
        assert_eq!(read, (Some("t"), Some("c"), Some(super::task_state::TaskState::InputRequired)));
    }
}

#[test]
fn the_fuzzers_seeds_keep_the_invariants() {
    let seeds = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds");
    for (target, check) in
        [("request", invariants::request as fn(&[u8])), ("stream", invariants::stream)]
    {
        let files = Vec::from_iter(std::fs::read_dir(seeds.join(target)).unwrap().flatten());
        assert!(!files.is_empty());
        for file in files {
            println!("{}", file.path().display());
            check(&std::fs::read(file.path()).unwrap());
        }
    }
}

#[test]
fn a_long_payload_is_checked_at_every_place() {
    let read =
        |text: &[u8]| Payload::scan(&mut Scanner::new(&[b"\"", text, b"\""].concat().into()));
    let digits = b"Az09+/-_".repeat(200);
    assert_eq!(read(&digits).unwrap().unwrap().size(), 1200);
    for (at, stray) in (0..digits.len() - 2).zip(b"=.:@[`{*,\x7f\x80\0".iter().cycle()) {
        let mut text = digits.clone();
        text[at] = *stray;
        assert_eq!(read(&text), Ok(None), "{stray} at {at}");
    }
}
