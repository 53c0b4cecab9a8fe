//! Transcoders of kind `agent`.

use std::sync::Arc;

use axum::routing::post;
use tokio::sync::Barrier;

use crate::support::guests::{order, with_unruly};
use crate::support::media::{OCR, SHOWN, screenshot};
use crate::support::python::Sdk;
use crate::support::specialist::{answering, repeating, saying, specialist};
use crate::support::*;

const ASK: &str = "transcoders = { file = 'ask', image = 'ask' }\n";

async fn consulting(url: &str, more: &str) -> Proxy {
    Proxy::before(&Agent::text_only().await, &format!("{ASK}{}", specialist(url, more))).await
}

fn table() -> Value {
    file("text/csv", b"a,b")
}

fn answer(reply: &Reply, part: usize) -> &str {
    reply.received()[part]["text"].as_str().unwrap()
}

#[tokio::test]
async fn each_sdks_agent_gets_the_part_and_the_text_and_its_answer_takes_the_parts_place() {
    for sdk in [Sdk::V1, Sdk::V03] {
        let expert = sdk.agent(&["--input-modes", "image/png"]);
        let proxy = consulting(&expert.url, "").await;
        let mut picture = file("image/png", &screenshot());
        picture["metadata"] = json!({ "page": 2 });
        let reply = proxy.send(&[text("What is this?"), picture, data()]).await;
        assert_eq!(reply.actions(), "native,transcode,native");

        let got = &answer(&reply, 1).parse::<Value>().unwrap()["parts"];
        assert_eq!(got.as_array().unwrap().len(), 2);
        assert_eq!(
            (&got[0]["text"], &got[1]["sha256"]),
            (&json!("What is this?"), &json!(sha256(&screenshot())))
        );
        let provenance = json!({
            "sourceMediaType": "image/png", "sha256": sha256(&screenshot()), "transcoder": "ask", "agent": "expert",
        });
        assert_eq!(reply.received()[1]["metadata"], json!({ "page": 2, "modalgate": provenance }));
    }
}

#[tokio::test]
async fn a_caller_and_a_specialist_may_both_speak_the_first_generation() {
    let proxy = consulting(&legacy::agent(&["text/csv"]).await, "").await;
    let reply = proxy.post_to("a", &legacy::send("t", &[legacy::file("text/csv", b"a,b")])).await;
    assert_eq!(reply.actions(), "transcode");
    let consultation = &proxy.api("decisions").await["decisions"][0]["consultations"][0];
    assert_eq!(
        (&consultation["agent_protocol"], &consultation["error"]),
        (&json!("0.1"), &Value::Null)
    );
}

#[tokio::test]
async fn the_outer_arm_routes_the_consultation_which_is_logged_under_its_request() {
    let (expert, _) = repeating(&["text/csv"]).await;
    let experiment = experiment::split(&Agent::text_only().await, 1, 1);
    let config = experiment.replace("[experiments", &format!("{ASK}[experiments"));
    let proxy = Proxy::start(&format!("{config}{}", specialist(&expert.url, ""))).await;
    let mut arms = std::collections::BTreeSet::new();
    for unit in 0..8 {
        let reply = proxy
            .post_with(message(&[text("see"), table()]), &[("modalgate-unit", &unit.to_string())])
            .await;
        let (heard, action) = if reply.arm() == "native" {
            ("see native", "native")
        } else {
            ("see a,b", "transcode")
        };
        assert_eq!(answer(&reply, 1), heard);

        let log = proxy.api("decisions").await["decisions"].take();
        assert_eq!(log.as_array().unwrap().len(), unit + 1);
        let consultation = &log[0]["consultations"][0];
        assert_eq!((&consultation["agent"], &consultation["part"]), (&json!("expert"), &json!(1)));
        assert_eq!(
            (&consultation["policy"], &consultation["parts"][1]["action"]),
            (&log[0]["policy"], &json!(action))
        );
        arms.insert(reply.arm().to_owned());
    }
    assert_eq!(arms.len(), 2);
    let arms = proxy.report().await["arms"].take();
    assert!(
        arms[0]["profile"]["file"]["transcode"].is_u64()
            && arms[1]["profile"]["file"]["native"].is_u64()
    );
    browser::Browser::open(&proxy.admin).await.wait_for("consulted expert").await;
}

#[tokio::test]
async fn the_messages_priority_reaches_the_consultation_from_its_header_or_its_metadata() {
    let (expert, _) = repeating(&["text/csv"]).await;
    let more = format!("policy = 'priority-threshold'\n{ASK}{}", specialist(&expert.url, ""));
    let proxy = Proxy::before(&Agent::text_only().await, &more).await;
    for (priority, heard) in [("low", "a,b"), ("high", "native")] {
        let by_header =
            proxy.post_with(message(&[table()]), &[("modalgate-priority", priority)]).await;
        let by_metadata = proxy
            .post(with(message(&[table()]), "metadata", json!({ "priority": priority })))
            .await;
        assert_eq!([answer(&by_header, 0), answer(&by_metadata, 0)], [heard; 2]);
    }
}

#[tokio::test]
async fn consultations_go_one_level_deep_whatever_the_names() {
    let (lead, (expert, heard)) = (Agent::text_only().await, repeating(&[]).await);
    let itself = specialist(
        &expert.url,
        &format!("{ASK}{OCR}[transcoders.file]\nkind = 'agent'\nagent = 'expert'"),
    );
    let proxy = with_unruly(
        &lead,
        &format!("{ASK}{itself}[agents.b]\nurl = {:?}\npolicy = 'unruly'", lead.url),
    )
    .await;
    assert_eq!(proxy.transcript(table()).await, "a,b");
    assert_has(&proxy.transcript(file("image/png", &screenshot())).await, SHOWN);
    // This policy names the specialist again when it is asked about the consultation.
    assert_eq!(
        answer(&proxy.post_to("b", &order("transcode", Some("ask"), &[table()])).await, 0),
        "a,b"
    );
    let log = proxy.api("decisions").await;
    assert_eq!(log["decisions"][0]["consultations"][0]["parts"][0]["transcoder"], "embedded-file");
    assert_eq!(heard.lock().unwrap().len(), 3);
}

#[tokio::test]
async fn consultations_run_at_once_and_are_never_cached() {
    let all_here = Arc::new(Barrier::new(3));
    let expert = answering(&["text/csv"], move |call| {
        let all_here = all_here.clone();
        async move {
            all_here.wait().await;
            saying(call["params"]["message"]["messageId"].as_str().unwrap())
        }
    });
    let proxy = consulting(&expert.await.url, "").await;
    let mut answers = std::collections::BTreeSet::new();
    for _ in 0..2 {
        let reply = proxy.send(&[table(), table(), table()]).await;
        answers.extend((0..3).map(|part| answer(&reply, part).to_owned()));
    }
    assert_eq!(answers.len(), 6);
}

#[tokio::test]
async fn a_specialist_that_gives_no_answer_is_named_and_its_words_stay_out_of_the_records() {
    let task = |state: &str| {
        let status = json!({ "state": state, "message": { "parts": [text("the secret")] } });
        json!({ "result": { "task": { "id": "t", "status": status } } })
    };
    let cases = [
        (task("TASK_STATE_FAILED"), "ended its task as failed: the secret"),
        (task("TASK_STATE_REJECTED"), "ended its task as rejected"),
        (task("TASK_STATE_INPUT_REQUIRED"), "asked for more input: the secret"),
        (task("TASK_STATE_AUTH_REQUIRED"), "asked for credentials"),
        (
            json!({ "error": { "code": -32005, "message": "the secret" } }),
            "error -32005: the secret",
        ),
        (
            json!({ "result": { "task": {
                "status": { "state": "TASK_STATE_COMPLETED" },
                "artifacts": [{ "parts": [table()] }],
                "history": [{ "role": "ROLE_AGENT", "parts": [text("Working on it")] }],
            } } }),
            "no text or data",
        ),
        (saying(" "), "no text or data"),
        (json!({ "result": { "message": { "parts": 7 } } }), "`message.parts` is malformed"),
        (json!({}), "not with an A2A response"),
    ];
    let responses = Arc::new(cases.clone().map(|(response, _)| response));
    let expert = answering(&["text/csv"], move |call| {
        let case = call["params"]["message"]["parts"][0]["text"]
            .as_str()
            .map_or(0, |it| it.parse().unwrap());
        std::future::ready(responses[case].clone())
    });
    let (lead, expert) = (Agent::text_only().await, expert.await);
    let proxy = Proxy::before(&lead, &format!("{ASK}{}", specialist(&expert.url, ""))).await;
    for (case, (_, cause)) in cases.iter().enumerate() {
        let reply = proxy.send(&[text(&case.to_string()), table()]).await;
        reply.assert_error(-32603, "specialist expert gave no answer for part 1 (text/csv)");
        reply.assert_error(-32603, cause);
    }
    let log = proxy.api("decisions").await;
    assert_eq!(log["decisions"][0]["error"]["reason"], "SPECIALIST_FAILED");
    assert!(lead.calls().is_empty() && !format!("{log} {:?}", proxy.log()).contains("secret"));

    let (_port, url) = closed_port();
    consulting(&url, "")
        .await
        .send(&[table()])
        .await
        .assert_error(-32603, "agent expert is unreachable");
}

#[tokio::test]
async fn a_specialists_task_is_cancelled_at_the_deadline_and_when_the_caller_leaves() {
    let expert = Sdk::V1.agent(&["--input-modes", "text/csv"]);
    let config = specialist(&expert.url, "");
    let hasty = config.replace("kind =", "timeout = '3s'\nkind =");
    let (lead, slow) = (Agent::text_only().await, message(&[text("wait:600"), table()]));
    let proxy = Proxy::before(&lead, &format!("{ASK}{hasty}")).await;
    let count = async |state: &str| {
        let listed = proxy.post_to("expert", &call("ListTasks", json!({}))).await;
        listed.text.matches(state).count()
    };
    let late = proxy.post(&slow).await;
    late.assert_error(-32603, "specialist expert");
    late.assert_error(-32603, "timed out after 3s (transcoders.ask.timeout)");
    until("the late task is cancelled", async || count("TASK_STATE_CANCELED").await == 1).await;

    proxy.reconfigure(&lead.config(&format!("{ASK}{config}"))).await;
    tokio::select! {
        reply = proxy.post(&slow) => panic!("{reply:?}"),
        () = until("the specialist works", async || count("TASK_STATE_WORKING").await == 1) => {}
    }
    until("the left task is cancelled", async || count("TASK_STATE_CANCELED").await == 2).await;
    let decision = &proxy.api("decisions").await["decisions"][0];
    assert_eq!(decision["error"]["reason"], "CALLER_LEFT");
    assert_eq!(decision["consultations"][0]["error"]["reason"], "ABANDONED");
}

#[tokio::test]
async fn an_answer_is_gathered_from_chunks_or_waited_for() {
    let chunk = |id: &str, words: &str, append: bool| json!({ "artifactUpdate": { "artifact": { "artifactId": id, "parts": [text(words)] }, "append": append } });
    let events = [
        json!({ "task": { "id": "t", "status": { "state": "TASK_STATE_WORKING" } } }),
        chunk("1", "a draft", false),
        chunk("1", "A cra", false),
        chunk("2", "No more.", false),
        chunk("1", "ck.", true),
        json!({ "statusUpdate": { "status": { "state": "TASK_STATE_COMPLETED", "message": { "parts": [text("Done")] } } } }),
    ];
    let stream = events
        .map(|it| format!("data: {}\n\n", json!({ "jsonrpc": "2.0", "id": 1, "result": it })))
        .concat();
    let streaming =
        serve_agent(&["text/csv"], post(([("content-type", "text/event-stream")], stream))).await;
    assert_eq!(
        consulting(&streaming.url, "").await.transcript(table()).await,
        "A crack.\nNo more."
    );

    let slow = answering(&["text/csv"], async |call| match call["method"].as_str().unwrap() {
        "SendStreamingMessage" => {
            json!({ "error": { "code": -32004, "message": "the card is wrong" } })
        }
        "SendMessage" => {
            json!({ "result": { "task": { "id": "t", "status": { "state": "TASK_STATE_WORKING" } } } })
        }
        _ => json!({ "result": {
            "id": "t", "status": { "state": "TASK_STATE_COMPLETED" }, "artifacts": [{ "parts": [data()] }],
        } }),
    });
    assert_eq!(consulting(&slow.await.url, "").await.transcript(table()).await, r#"{"order":7}"#);
}

#[tokio::test]
async fn a_specialist_has_its_own_allow_list_and_never_gets_the_callers_credentials() {
    let (lead, expert) = (Agent::text_only().await, Agent::accepting(&["text/csv"]).await);
    let proxy = Proxy::guarded(
        &lead.config(&format!("{ASK}{}", specialist(&expert.url, "allow = ['alice']"))),
    )
    .await;
    let refused = proxy.post_as(BOB, &message(&[table()])).await;
    assert_eq!((refused.status, expert.calls().len()), (403, 0));
    proxy.post_as(ALICE, &message(&[table()])).await;
    assert_eq!(expert.calls()[0].headers["modalgate-caller"], "token:alice");

    let secrets = [("authorization", "Bearer s3cret"), ("cookie", "s3cret"), ("x-own", "s3cret")];
    let reply = consulting(&expert.url, "").await.post_with(message(&[table()]), &secrets).await;
    let headers = &expert.calls()[1].headers;
    assert_eq!(headers["modalgate-request-id"], reply.request_id());
    assert!(!format!("{headers:?}").contains("s3cret"));
}

#[tokio::test]
async fn the_card_and_check_know_of_specialists() {
    let (expert, _) = repeating(&["image/tiff", "audio/midi"]).await;
    let proxy = consulting(&expert.url, "policy = 'text-bottleneck'").await;
    let modes = eventually("the specialist's card is known", async || {
        let card = proxy.get("/agents/a/.well-known/agent-card.json").await;
        Some(card.json["defaultInputModes"].to_string()).filter(|it| it.contains("image/tiff"))
    });
    let modes = modes.await;
    assert!(modes.contains("image/png") && !modes.contains("audio/midi"), "{modes}");
    assert_has(
        &proxy.run(&["check"]).await.1,
        "expert names policy text-bottleneck, but a consultation for a",
    );

    for (table, cause) in
        [("agent = 'nobody'", "there is no [agents.nobody]"), ("", "needs `agent`")]
    {
        proxy.write(
            "other.toml",
            expert.config(&format!("[transcoders.ask]\nkind = 'agent'\n{table}")),
        );
        assert_has(&proxy.run(&["check", "--config", "other.toml"]).await.2, cause);
    }
}

#[tokio::test]
async fn the_lead_is_told_of_files_in_a_specialists_answer() {
    let drawing = answering(&["text/csv"], async |_| {
        let parts = [text("See the chart."), file("image/png", b"chart")];
        json!({ "result": { "message": { "messageId": "r", "role": "ROLE_AGENT", "parts": parts } } })
    });
    assert_eq!(
        consulting(&drawing.await.url, "").await.transcript(table()).await,
        "See the chart.\n(The specialist also sent files, which are not shown.)"
    );
}
