//! The files that people really send, which `tests/files` makes with the programs that they use.

use crate::support::media::OCR;
use crate::support::python::python;
use crate::support::*;

/// Sends each file of a group to a text-only agent, and names all that did not arrive as they should.
async fn check(script: &str, group: &str) {
    let (folder, agent) = (Folder::with(&[]), Agent::text_only().await);
    let script = in_repository("tests/files").join(script);
    run(python().arg("-B").arg(script).arg(folder.path("")).arg(group));
    let more = format!("transcoders = {{ video = 'audio' }}\n{OCR}");
    let proxy = Proxy::before(&agent, &more).await;

    let samples = std::fs::read(folder.path("expected.json")).unwrap();
    let samples: Vec<Value> = serde_json::from_slice(&samples).unwrap();
    assert!(!samples.is_empty());
    let mut faults = Vec::new();
    for sample in samples {
        let (name, media_type) =
            (sample["file"].as_str().unwrap(), sample["media_type"].as_str().unwrap());
        let mut part = file(media_type, &std::fs::read(folder.path(name)).unwrap());
        if sample["send_as"] == "url" {
            let digits = part["raw"].as_str().unwrap();
            part = json!({ "url": format!("data:{media_type};base64,{digits}") });
        }
        part["filename"] = name.into();
        let calls = agent.calls().len();
        let reply = proxy.send(&[part]).await;
        let arrived = match reply.json["error"]["message"].as_str() {
            Some(error) => {
                assert_has(error, &format!("part 0 ({name:?}"));
                assert_eq!(agent.calls().len(), calls, "{name}");
                Err(error)
            }
            None => Ok(reply.received()[0]["text"].as_str().unwrap_or("(it went as it was)")),
        };
        let words = sample["words"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
        let missing = first_missing(arrived, words);
        faults
            .extend(missing.map(|words| format!("{name}: {words:?} does not hold of {arrived:?}")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn first_missing<'a>(
    arrived: Result<&str, &str>,
    mut words: impl Iterator<Item = &'a str>,
) -> Option<&'a str> {
    let plain = |text: &str| Vec::from_iter(text.to_lowercase().split_whitespace()).join(" ");
    let (whole, mut read) = (plain(arrived.unwrap_or_default()), 0);
    words.find(|words| match (arrived, words.strip_prefix("error: "), words.strip_prefix('!')) {
        (Err(error), Some(cause), _) => !error.contains(cause),
        (Ok(_), None, Some(absent)) => whole.contains(&plain(absent)),
        (Ok(_), None, None) => whole[read..].find(&plain(words)).map(|at| read += at).is_none(),
        _ => true,
    })
}

#[tokio::test]
async fn everyday_documents_arrive_whole() {
    check("everyday.py", "documents").await;
}

#[tokio::test]
async fn everyday_pictures_arrive_whole() {
    check("everyday.py", "pictures").await;
}

#[tokio::test]
async fn sound_of_every_day_arrives_whole() {
    check("everyday.py", "sound").await;
}

#[tokio::test]
async fn other_producers_documents_arrive_whole_or_are_refused() {
    check("other_producers.py", "documents").await;
}

#[tokio::test]
async fn other_producers_pictures_arrive_whole_or_are_refused() {
    check("other_producers.py", "pictures").await;
}

#[tokio::test]
async fn sound_from_other_producers_arrives_whole_or_is_refused() {
    check("other_producers.py", "sound").await;
}

#[tokio::test]
async fn documents_that_are_easily_misread_say_what_they_say() {
    check("misreads.py", "documents").await;
}

/// It takes tesseract's data for Russian, and none for Greek.
#[tokio::test]
async fn pictures_say_what_was_not_read() {
    check("misreads.py", "pictures").await;
}

#[tokio::test]
async fn a_type_whose_program_is_missing_goes_as_it_is_and_its_package_is_named() {
    let agent = Agent::text_only().await;
    let proxy = Proxy::start_in(&[("PATH", "")], &agent.config("")).await;
    for part in [file("image/heic", b"\0\0\0\x18ftypheic"), file("audio/amr", b"#!AMR\n")] {
        assert_eq!(proxy.send(std::slice::from_ref(&part)).await.received(), &[part]);
    }
    let card = proxy.get("/agents/a/.well-known/agent-card.json").await.json["defaultInputModes"]
        .to_string();
    assert!(card.contains("image/tiff") && !card.contains("image/heic"), "{card}");

    let gsm = media::ffmpeg(&media::speech(), "-ar 8000 -c:a libgsm_ms", "a.wav");
    proxy.send(&[file("audio/wav", &gsm)]).await.assert_error(-32005, "the package ffmpeg");
    let mut check = modalgate();
    check.env("PATH", "").current_dir(proxy.path("")).arg("check");
    let checked = outcome_async(check).await;
    for package in ["libheif-examples", "ffmpeg", "tesseract-ocr"] {
        assert_has(&format!("{checked:?}"), &format!("the package {package}"));
        proxy.logged(&format!("the package {package}")).await;
    }
}
