//! The OpenAI-compatible transcoder against a server that fails on cue, and the queue and cache
//! that every transcoder has.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, Uri};
use futures_util::future::{join_all, select};

use crate::support::*;

const HEARD: (u16, &str) = (200, r#"{"text":" Hello. "}"#);

/// A request's path, `Authorization` header and body.
type Seen = Arc<Mutex<Vec<[String; 3]>>>;

/// The server gives these answers in turn, and then none.
async fn start(answers: &[(u16, &'static str)], more: &str) -> (Proxy, Seen) {
    let (seen, answers) = (Seen::default(), answers.to_vec());
    let requests = seen.clone();
    let server = Router::new().fallback(async move |uri: Uri, headers: HeaderMap, body: Bytes| {
        let request = [
            uri.path(),
            headers["authorization"].to_str().unwrap(),
            &String::from_utf8_lossy(&body),
        ]
        .map(String::from);
        let turn = requests.lock().map(|mut seen| (seen.len(), seen.push(request)).0).unwrap();
        let Some(&(status, body)) = answers.get(turn) else { return std::future::pending().await };
        (
            StatusCode::from_u16(status).unwrap(),
            [("retry-after-ms", "1.5"), ("retry-after", "60")],
            body,
        )
    });
    let config = Agent::text_only().await.config(&format!(
        "transcoders = {{ audio = 'remote', image = 'remote' }}\n[transcoders.remote]\nkind = 'openai'\n\
         url = '{}/v1/'\nmodel = 'the-model'\ntoken = {{ file = 'key' }}\n{more}",
        serve(server).await
    ));
    (Proxy::start_with(&config, &[("key", b"sk-secret")]).await, seen)
}

fn clip(content: &str) -> Value {
    file("audio/mpeg", content.as_bytes())
}

#[tokio::test]
async fn audio_and_images_go_to_their_endpoints_after_retries() {
    let described = (200, r#"{"choices":[{"message":{"content":"A cup."}}]}"#);
    let (proxy, seen) = start(&[(429, ""), (503, ""), HEARD, described], "").await;
    assert_eq!(proxy.transcript(clip("the sound")).await, "Hello.");
    assert_eq!(proxy.transcript(file("image/png", b"abc")).await, "A cup.");

    let seen = seen.lock().unwrap();
    assert_eq!(seen[2][..2], ["/v1/audio/transcriptions", "Bearer sk-secret"]);
    for piece in
        ["name=\"model\"\r\n\r\nthe-model\r\n", "filename=\"audio.mp3\"", "\r\n\r\nthe sound\r\n"]
    {
        assert_has(&seen[2][2], piece);
    }
    assert_eq!(seen[3][0], "/v1/chat/completions");
    assert_has(&seen[3][2], r#""image_url":{"url":"data:image/png;base64,YWJj"}"#);
}

#[tokio::test]
async fn a_failing_server_is_asked_a_bounded_number_of_times() {
    let cases = [
        (
            (500, r#"{"error":{"message":"on fire, sk-secret"}}"#),
            3,
            -32603,
            "on attempt 3: on fire",
        ),
        ((400, r#"{"detail":"bad format"}"#), 1, -32005, "bad format"),
        ((400, r#"[{"error":{"message":"in a list"}}]"#), 1, -32005, "in a list"),
        ((422, r#"{"detail":[{"msg":"field required"}]}"#), 1, -32005, "field required"),
        ((401, r#"{"error":{"message":"wrong key sk-secret"}}"#), 1, -32603, "check `token`"),
        ((200, "<html>"), 1, -32603, "not JSON"),
        ((200, "{}"), 1, -32603, "no `text`"),
    ];
    for (answer, attempts, code, cause) in cases {
        let (proxy, seen) = start(&[answer; 9], "").await;
        let reply = proxy.send(&[clip("a")]).await;
        reply.assert_error(code, cause);
        assert_eq!(seen.lock().unwrap().len(), attempts);
        assert!(!(reply.text + &proxy.log().concat()).contains("sk-secret"));
    }
}

#[tokio::test]
async fn a_description_may_come_in_blocks_or_after_thoughts_and_a_refusal_is_reported() {
    let messages = [
        r#"{"content":[{"type":"thinking","text":"Hm."},{"type":"text","text":"A "},{"type":"text","text":"cup."}]}"#,
        r#"{"content":"<think>Hm.</think>\nA cup.","refusal":null}"#,
        r#"{"content":"Hm.</think>A <think>Or?</think>cup."}"#,
        r#"{"content":null,"refusal":"Not this picture."}"#,
        r#"{"content":"<think>Hm, and"}"#,
    ];
    let (proxy, _) = start(
        &messages.map(|it| (200, &*format!(r#"{{"choices":[{{"message":{it}}}]}}"#).leak())),
        "",
    )
    .await;
    for picture in [b"a", b"b", b"c"] {
        assert_eq!(proxy.transcript(file("image/png", picture)).await, "A cup.");
    }
    for (picture, cause) in
        [(b"d", "the model refused: Not this picture."), (b"e", "no description")]
    {
        proxy.send(&[file("image/png", picture)]).await.assert_error(-32603, cause);
    }
}

#[tokio::test]
async fn what_openai_refuses_is_converted_first() {
    let described = (200, r#"{"choices":[{"message":{"content":"Seen."}}]}"#);
    let (proxy, seen) = start(&[HEARD, HEARD, described, described], "").await;
    let large = media::ffmpeg(&media::speech(), "-af apad=whole_dur=140 -ac 2 -ar 48000", "a.wav");
    let config = std::fs::read_to_string(proxy.path("modalgate.toml")).unwrap();
    proxy.reconfigure(&format!("limits.body = '64MiB'\n{config}")).await;
    let animation = |frames| {
        media::ffmpeg(
            &media::screenshot(),
            &format!("-vf scale=64:64,loop={frames}:1,hue=h=n*40"),
            "a.gif",
        )
    };
    let mut texts = Vec::new();
    for part in [
        file("audio/aac", &media::ffmpeg(&media::speech(), "-ac 2", "a.aac")),
        file("audio/wav", &large),
        file("image/gif", &animation(3)),
        file("image/gif", &animation(0)),
    ] {
        texts.push(proxy.transcript(part).await);
    }
    let notes = Vec::from_iter(texts.iter().map(|it| it.contains("only its first frame was read")));
    assert_eq!(notes, [false, false, true, false]);
    let seen = seen.lock().unwrap();
    for ([_, _, body], sent) in
        seen.iter().zip(["audio.flac", "audio.flac", "data:image/jpeg", "data:image/gif"])
    {
        assert!(body.contains(sent) && body.len() < 1_000_000, "no {sent} in {} bytes", body.len());
    }
}

#[tokio::test]
async fn a_silent_server_times_out() {
    let (proxy, _) = start(&[], "timeout = '200ms'").await;
    proxy.send(&[clip("a")]).await.assert_error(-32603, "timed out after 200ms");
}

#[tokio::test]
async fn a_full_queue_refuses_at_once_and_other_traffic_flows() {
    let (proxy, seen) = start(&[], "concurrency = 1\nqueue = 0").await;
    let others = async {
        until("the transcoder is busy", async || seen.lock().unwrap().len() == 1).await;
        let reply = proxy.send(&[clip("b")]).await;
        reply.assert_error(-32603, "queue is full");
        assert_eq!((reply.status, reply.header("retry-after")), (503, "1"));
        proxy.send(&[text("hi")]).await.received();
    };
    let first = Box::pin(proxy.post(message(&[clip("a")])));
    assert!(matches!(
        select(first, Box::pin(others)).await,
        futures_util::future::Either::Right(_)
    ));
}

#[tokio::test]
async fn the_same_part_is_transcoded_once_for_each_caller() {
    let (proxy, seen) = start(&[HEARD; 9], "").await;
    let callers = ["Bearer a", "Bearer b"].into_iter().cycle().take(8);
    join_all(callers.map(async |it| {
        proxy.post_with(message(&[clip("a")]), &[("authorization", it)]).await.received().len()
    }))
    .await;
    assert_eq!(seen.lock().unwrap().len(), 2);
}

#[tokio::test]
async fn limits_apply_and_a_cut_description_is_refused() {
    let cut =
        (200, r#"{"choices":[{"finish_reason":"length","message":{"content":"The total is"}}]}"#);
    let (proxy, seen) = start(&[cut], "[limits]\naudio = '1s'\nimage_pixels = 100").await;
    proxy.send(&[file("audio/wav", &media::speech())]).await.assert_error(-32005, "limits.audio");
    proxy
        .send(&[file("image/png", &media::screenshot())])
        .await
        .assert_error(-32005, "limits.image_pixels");
    assert!(seen.lock().unwrap().is_empty());
    proxy
        .send(&[file("image/png", b"abc")])
        .await
        .assert_error(-32603, "cut its description short");
}
