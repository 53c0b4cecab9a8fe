//! What interface 1.1.0 lets a policy ask.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::routing::post;

use crate::support::guests::{order, with_unruly};
use crate::support::*;

#[tokio::test]
async fn a_policy_reads_what_was_said() {
    let proxy = with_unruly(&Agent::accepting(&["audio/*"]).await, "policy = 'unruly'").await;
    let heard = async |with, part| {
        proxy.post(order("transcript", with, &[part])).await.received()[0]["text"].to_string()
    };
    assert!(
        heard(None, file("audio/wav", &media::speech()))
            .await
            .contains(&media::SPOKEN.to_uppercase())
    );
    assert_has(&heard(None, file("audio/wav", b"RIFF....WAVE")).await, "no text:");
    assert_has(&heard(Some("nonesuch"), data()).await, "no transcoder named");
    assert_has(&heard(None, text("hi")).await, "no transcoder takes");
}

#[tokio::test]
async fn the_wait_for_a_transcript_is_outside_the_deadline_and_is_made_once() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let slowly = post(async move |_: axum::body::Bytes| {
        counted.fetch_add(1, Ordering::Relaxed);
        tokio::time::sleep(Duration::from_millis(1500)).await;
        axum::Json(json!({ "text": "at last" }))
    });
    let server = serve(axum::Router::new().route("/audio/transcriptions", slowly)).await;
    let config = format!(
        "policy = 'unruly'\npolicy_timeout = '1s'\n[transcoders.audio]\nkind = 'openai'\nurl = {server:?}\nmodel = 'm'"
    );
    let proxy = with_unruly(&Agent::text_only().await, &config).await;
    let speech = [file("audio/wav", &media::speech())];
    assert_eq!(
        proxy.post(order("transcript", None, &speech)).await.received()[0]["text"],
        "AT LAST"
    );
    assert_eq!(
        proxy.post(order("transcode", None, &speech)).await.received()[0]["text"],
        "at last"
    );
    assert_eq!(calls.load(Ordering::Relaxed), 1);
}

#[tokio::test]
async fn a_decision_gets_64_transcripts() {
    let proxy = with_unruly(&Agent::text_only().await, "policy = 'unruly'").await;
    assert_eq!(
        proxy.post(order("all-transcripts", None, &vec![data(); 64])).await.received().len(),
        64
    );
    proxy
        .post(order("all-transcripts", None, &vec![data(); 65]))
        .await
        .assert_error(-32603, "more than 64 transcripts");
}

#[tokio::test]
async fn a_policy_sees_a_parts_metadata_the_agents_health_and_the_transcoders_load() {
    let endpoint = post(async |call: axum::Json<Value>| {
        match call["params"]["message"]["parts"][0]["text"] == "fail" {
            true => axum::response::IntoResponse::into_response("not JSON"),
            false => Agent::answer(&call),
        }
    });
    let proxy =
        with_unruly(&serve_agent(&["text/plain"], endpoint).await, "policy = 'unruly'").await;
    for words in ["hi", "fail", "hi"] {
        proxy.send(&[text(words)]).await;
    }
    let reply = proxy
        .post(order("surroundings", None, &[json!({ "data": 1, "metadata": { "label": ["a"] } })]))
        .await;
    let expected = json!({
        "health": [3, 1, 0, true, true],
        "load": [[0, 0, 256], null],
        "label": [r#"["a"]"#, null],
        "out_of_range": [true, null, true],
    });
    assert_eq!(reply.received()[0]["text"].as_str().unwrap().parse::<Value>().unwrap(), expected);
}
