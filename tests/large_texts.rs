//! `redact` on large texts and under load, with the default limits.

use std::sync::Arc;

use axum::routing::post;
use axum::{Json, Router};
use futures_util::future::join_all;
use tokio::sync::Barrier;

use crate::support::puppet::*;
use crate::support::*;

const CARD: &str = "4111 1111 1111 1111";

/// About so many bytes of lines.
fn lines(bytes: usize, mut line: impl FnMut(&mut fastrand::Rng) -> String) -> String {
    let (mut text, mut random) = (String::new(), fastrand::Rng::with_seed(25));
    while text.len() < bytes {
        text += &(line(&mut random) + "\n");
    }
    text
}

#[tokio::test]
async fn megabytes_of_figures_pass_and_a_card_among_them_does_not() {
    let proxy = Proxy::before(&Agent::text_only().await, "guards = [{ policy = 'redact' }]").await;
    let kinds: [&dyn Fn(&mut fastrand::Rng) -> String; 4] = [
        &|it| format!("{} {} {}", it.u8(..10), it.u8(..10), it.u8(..10)),
        &|it| {
            format!("| {} | {} | {} |", it.u16(1000..3000), it.u16(100..200), it.u16(1000..10000))
        },
        &|it| {
            format!(
                "2026-03-{:02} {}.{:02} 5555 5555 5555 4444",
                it.u8(1..29),
                it.u16(..),
                it.u8(..100)
            )
        },
        &|it| format!("user{}@example.com", it.u16(..)),
    ];
    for line in kinds {
        let half = lines(1_000_000, line);
        let reply = proxy.send(&[text(&format!("{half}{CARD}\n{half}"))]).await;
        let got = reply.received()[0]["text"].as_str().unwrap();
        assert!(
            got.contains("\n[card number]\n")
                && !got.contains(CARD)
                && !got.contains(['@'])
                && !got.contains("5555 5555"),
            "{}",
            &half[..100]
        );
    }
}

#[tokio::test]
async fn a_question_and_a_long_log_stay_two_parts() {
    let proxy = Proxy::before(&Agent::text_only().await, "guards = [{ policy = 'redact' }]").await;
    let log = lines(500_000, |it| format!("login by user{}@example.com ok", it.u16(..)));
    let reply = proxy.send(&[text(&log), text("Is ana@example.com among them?")]).await;
    let masked = "login by [e-mail address] ok\n".repeat(log.lines().count());
    assert!(reply.received()[0]["text"] == masked);
    assert_eq!(reply.received()[1]["text"], "Is [e-mail address] among them?");
}

#[tokio::test]
async fn replies_that_arrive_together_all_wait_for_their_guard() {
    let proxy =
        Proxy::before(&puppet().await, "guards = [{ policy = 'redact', on = ['reply'] }]").await;
    let figures = lines(200_000, |it| format!("{} {}", it.u16(1000..3000), it.u8(..)));
    let call =
        answered(hello(), json!({ "message": saying(&[text(&format!("{CARD} and {figures}"))]) }));
    for reply in join_all((0..150).map(|_| proxy.post(&call))).await {
        assert!(
            words(&reply.json["result"]).starts_with("[card number] and"),
            "{}",
            reply.json["error"]
        );
    }
}

#[tokio::test]
async fn no_random_uuid_is_taken_for_a_value() {
    let proxy = Proxy::before(&Agent::text_only().await, "guards = [{ policy = 'redact' }]").await;
    let ids = lines(1_000_000, |it| {
        uuid::Builder::from_random_bytes(it.u128(..).to_le_bytes()).into_uuid().to_string()
    });
    assert!(proxy.send(&[text(&ids)]).await.received()[0]["text"] == ids);
}

#[tokio::test]
async fn messages_that_wait_for_transcripts_hold_none_of_a_guards_instances() {
    // No transcript is made before all have been asked for, which is more than a policy has instances.
    let all = Arc::new(Barrier::new(80));
    let transcribe = post(async move |_: axum::body::Bytes| {
        all.wait().await;
        Json(json!({ "text": CARD }))
    });
    let server = serve(Router::new().route("/audio/transcriptions", transcribe)).await;
    let config = format!(
        "guards = [{{ policy = 'redact' }}]
         [transcoders.audio]\nkind = 'openai'\nurl = {server:?}\nmodel = 'any'\nconcurrency = 80"
    );
    let proxy = &Proxy::before(
        &Agent::text_only().await,
        &format!("input_modes = ['audio/wav']\n{config}"),
    )
    .await;
    // Each clip differs, so that none shares another's transcript.
    let send = async |number: u8| {
        let mut clip = media::speech();
        *clip.last_mut().unwrap() = number;
        proxy.send(&[file("audio/wav", &clip)]).await
    };
    for reply in join_all((0..80).map(send)).await {
        assert_has(reply.received()[0]["text"].as_str().unwrap(), "[card number]");
    }
}
