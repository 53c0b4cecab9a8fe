//! Values that an agent sees as placeholders, and its caller gets back.

use axum::routing::post;

use crate::support::guests::with_unruly;
use crate::support::puppet::*;
use crate::support::python::Sdk;
use crate::support::*;

const RESTORE: &str =
    "guards = [{ policy = 'redact', on = ['forward', 'reply'], settings.restore = true }]";
const NAMES: &str = "guards = [{ policy = 'redact', on = ['forward', 'reply'], settings = { kinds = ['person', 'address'], restore = true } }]";

/// A message whose reply is a task with no parts at all.
fn submitting(words: &str) -> Value {
    answered(message(&[text(words)]), json!({ "task": task("SUBMITTED") }))
}

/// What the caller reads, if the agent answers `GetTask` with these words.
async fn polled(proxy: &Proxy, id: &str, said: &str) -> String {
    let status = json!({ "state": "TASK_STATE_COMPLETED", "message": saying(&[text(said)]) });
    let task = json!({ "id": id, "contextId": format!("of-{id}"), "status": status });
    words(&proxy.post(answered(call("GetTask", json!({ "id": id })), task)).await.json)
}

fn last_heard(agent: &Agent) -> String {
    words(
        &serde_json::from_str::<Value>(&agent.calls().last().unwrap().body).unwrap()["params"]["message"],
    )
}

#[tokio::test]
async fn values_come_back_on_any_replica_and_after_a_crash_and_are_stored_sealed() {
    for store in [Store::sqlite(), Store::postgres()] {
        let agent = puppet().await;
        let config = agent.config(RESTORE);
        let [first, second] = [store.proxy(&config).await, store.proxy(&config).await];
        first.post(submitting("I am ida@example.org.")).await;
        assert_eq!(last_heard(&agent), "I am [e-mail address 1].");
        first.signal("KILL");
        assert_eq!(polled(&second, "t", "Hello [e-mail address 1]").await, "Hello ida@example.org");

        second
            .post(with(
                submitting("Tell ken@example.org, not IDA@example.org."),
                "contextId",
                "c".into(),
            ))
            .await;
        assert_eq!(last_heard(&agent), "Tell [e-mail address 2], not [e-mail address 1].");
        let third = store.proxy(&config).await;
        assert_eq!(
            polled(&third, "t", "[e-mail address 2] and [e-mail address 3]").await,
            "ken@example.org and [e-mail address 3]"
        );
        assert_eq!(polled(&third, "other", "[e-mail address 1]").await, "[e-mail address 1]");

        let stored: Vec<Vec<u8>> = sqlx::query_scalar("SELECT value FROM state")
            .fetch_all(&mut store.connect().await)
            .await
            .unwrap();
        let shown = third.api("state?scope=agents.a/guards/redact").await;
        assert!(stored.len() > 2 && shown["entries"][0]["secret"] == true, "{shown}");
        assert!(
            !format!("{} {shown}", String::from_utf8_lossy(&stored.concat()))
                .contains("example.org")
        );
    }
}

#[tokio::test]
async fn a_replica_with_another_key_restores_nothing_and_says_why() {
    let (store, agent) = (Store::sqlite(), puppet().await);
    let config = format!("store.key.env = 'KEY'\n{}", store.config(&agent.config(RESTORE)));
    Proxy::start_in(&[("KEY", "one")], &config)
        .await
        .post(submitting("I am ida@example.org."))
        .await;
    for (key, read) in [("one", "ida@example.org"), ("other", "[e-mail address 1]")] {
        let proxy = Proxy::start_in(&[("KEY", key)], &config).await;
        assert_eq!(polled(&proxy, "t", "[e-mail address 1]").await, read);
        assert_eq!(proxy.log().concat().contains("store.key"), key == "other");
    }
}

#[tokio::test]
async fn a_placeholder_is_restored_however_a_stream_splits_it() {
    let proxy = &Proxy::before(&puppet().await, RESTORE).await;
    let check = async |seed: u64| {
        let (mut random, mut rest) = (
            fastrand::Rng::with_seed(seed),
            "So [1] we told [e-mail address 1] and bo@example.org about [card number 1].",
        );
        let mut events = vec![json!({ "task": task("SUBMITTED") })];
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(random.usize(1..12).min(rest.len()));
            events.push(chunk("x", &[text(piece)], events.len() > 1, false));
        }
        events.push(status("COMPLETED", None));
        // Every call is given the same context, and must still get its own address.
        let asked = message(&[text(&format!("I am user{seed}@example.org, 4111 1111 1111 1111"))]);
        let mut call = streaming(streamed(asked), &events);
        call["params"]["pace"] = 30.into();
        let read = String::from_iter(proxy.post(call).await.events().iter().map(words));
        assert_eq!(
            read,
            format!(
                "So [1] we told user{seed}@example.org and [e-mail address] about 4111 1111 1111 1111."
            ),
            "{events:?}"
        );
    };
    futures_util::future::join_all((0..20).map(check)).await;
}

#[tokio::test]
async fn what_follows_a_restored_value_in_a_stream_is_not_taken_for_more_of_it() {
    let proxy = Proxy::before(&puppet().await, RESTORE).await;
    let mut events = vec![json!({ "task": task("SUBMITTED") })];
    for piece in [
        "Call [phone",
        " number 1]",
        " 5",
        " times or write [e-mail address 1]",
        ".Next",
        " please.",
    ] {
        events.push(chunk("x", &[text(piece)], events.len() > 1, false));
    }
    events.push(status("COMPLETED", None));
    let asked = message(&[text("My phone is 020 7946 0958, and I am ida@example.org")]);
    let mut call = streaming(streamed(asked), &events);
    call["params"]["pace"] = 30.into();
    assert_eq!(
        String::from_iter(proxy.post(call).await.events().iter().map(words)),
        "Call 020 7946 0958 5 times or write ida@example.org.Next please."
    );
}

#[tokio::test]
async fn two_agents_that_give_the_same_ids_share_no_values() {
    let agent = puppet().await;
    let config = format!("{RESTORE}\n{}[agents.b]\nurl = {:?}", agent.config(""), agent.url);
    let proxy = Proxy::start(&config).await;
    proxy.post_to("a", &submitting("I am ida@example.org.")).await;
    proxy.post_to("b", &submitting("I am ken@example.org.")).await;
    assert_eq!(polled(&proxy, "t", "[e-mail address 1]").await, "ida@example.org");
}

#[tokio::test]
async fn a_task_whose_values_are_not_kept_gets_no_number_twice() {
    let agent = puppet().await;
    let proxy = Proxy::before(&agent, RESTORE).await;
    proxy.post(with(submitting("Tell ken@example.org."), "taskId", "t".into())).await;
    let said = format!("[e-mail address 1] wrote: {}", last_heard(&agent));
    assert!(!said.contains("ken"));
    assert_eq!(polled(&proxy, "t", &said).await, "[e-mail address 1] wrote: Tell ken@example.org.");
}

#[tokio::test]
async fn messages_that_arrive_together_never_give_two_values_one_number() {
    let agent = puppet().await;
    let proxy = Proxy::before(&agent, RESTORE).await;
    // Long enough that the guard's runs overlap.
    let filler = "and so on ".repeat(20_000);
    let send = |at: usize| {
        let message = submitting(&format!("user{at}@example.org|{filler}"));
        proxy.post(with(message, "contextId", "shared".into()))
    };
    futures_util::future::join_all((0..24).map(send)).await;
    let heard = agent.calls().into_iter().map(|it| {
        let (_, rest) = it.body.split_once("[e-mail address").unwrap();
        rest.split_once(']').unwrap().0.to_owned()
    });
    let mut numbers = Vec::from_iter(heard.map(|it| it.trim().parse::<u32>().unwrap()));
    numbers.sort();
    assert_eq!(numbers, Vec::from_iter(1..=24));
}

#[tokio::test]
async fn without_room_in_the_state_a_value_gets_a_plain_mask() {
    let agent = puppet().await;
    let proxy = Proxy::before(&agent, &format!("{RESTORE}\n[policies]\nstate = '2KiB'")).await;
    proxy
        .post(submitting(&String::from_iter((0..200).map(|it| format!("user{it}@example.org ")))))
        .await;
    assert_eq!(last_heard(&agent), "[e-mail address] ".repeat(200));
    assert_has(
        proxy.last_decision().await["guards"][0]["reason"].as_str().unwrap(),
        "nothing will be restored, since the policy's state is at its limit",
    );
}

#[tokio::test]
async fn not_even_capture_records_a_secret() {
    let proxy = with_unruly(&Agent::text_only().await, "policy = 'unruly'\ncapture = true").await;
    proxy.script(json!([["get", "k"], ["set-secret", "k", "hush-$", 60]])).await;
    assert_eq!(proxy.script(json!([["get", "k"]])).await, json!(["hush-null"]));
    proxy.last_decision().await;
    let recorded = reqwest::get(format!("{}/api/v1/recordings", proxy.admin))
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert!(recorded.contains("captured") && !recorded.contains("hush-null"), "{recorded}");
}

#[tokio::test]
async fn presidio_counts_characters_and_a_policy_gets_bytes() {
    let analyze = post(async |axum::Json(asked): axum::Json<Value>| {
        match (asked["text"].as_str().unwrap(), &asked["language"]) {
            ("Ça va, Zoë?", language) if language == "fr" => Ok(axum::Json(
                json!([{ "entity_type": "PERSON", "start": 7, "end": 10, "score": 0.85 }]),
            )),
            (text, _) => Err((axum::http::StatusCode::INTERNAL_SERVER_ERROR, text.to_owned())),
        }
    });
    let url = serve(axum::Router::new().route("/analyze", analyze)).await;
    let recognizer = format!(
        "policy = 'unruly'\n[recognizer]\nkind = 'presidio'\nurl = {url:?}\nlanguage = 'fr'"
    );
    let proxy = with_unruly(&Agent::text_only().await, &recognizer).await;
    let answers = proxy
        .script(json!([["entities", "Ça va, Zoë?"], ["entities", "Ida Berg"], ["entities", " "]]))
        .await;
    assert_eq!(
        answers,
        json!([{ "Ok": [["person", 8, 12]] }, { "Err": "the recognizer answered HTTP 500" }, { "Ok": [] }])
    );
    assert!(!proxy.log().concat().contains("Ida Berg"));
}

#[tokio::test]
async fn the_embedded_recognizer_finds_names_however_they_are_typed_and_wherever_they_stand() {
    let agent = puppet().await;
    let proxy = Proxy::before(&agent, NAMES).await;
    let filler = "The lamp was packed with care and left the shop in the morning, ".repeat(60);
    for (said, heard) in [
        (
            "hi this is ida berg and my router is broken".into(),
            "hi this is [person 1] and my router is broken".into(),
        ),
        (
            "Café for Zoë O'Neill at 12 Mill Lane, Leeds. Thanks!".into(),
            "Café for [person 1] at [address 1]. Thanks!".into(),
        ),
        (
            format!("{filler}and then Maria Lopez signed for it."),
            format!("{filler}and then [person 1] signed for it."),
        ),
    ] {
        proxy.post(submitting(&said)).await;
        assert_eq!(last_heard(&agent), heard);
    }
    proxy
        .post(submitting(&"Some words. ".repeat(30_000)))
        .await
        .assert_error(-32005, "at most 256.0 KiB");
}

#[tokio::test]
async fn the_embedded_recognizer_lets_an_sdk_client_read_its_own_name_in_a_flowing_reply() {
    let folder = Folder::with(&[]);
    let log = format!("--log={}", folder.path("heard.jsonl").display());
    let agent = Sdk::V1.agent(&[&log, "--pause=0.1", "--says=Hello [person 1], good to hear from you. We are looking for the parcel right now. It is on its way to you, [person 1]."]);
    let proxy = Proxy::start(&format!("[agents.a]\nurl = {:?}\n{NAMES}", agent.url)).await;
    let got = run(Sdk::V1.peer("client").arg(format!("{}/agents/a", proxy.url)).args([
        "--stream",
        "--all",
        "--text=I am Ida Berg.",
    ]));
    let got: Value = serde_json::from_slice(&got).unwrap();
    assert_eq!(folder.lines("heard.jsonl")[0]["parts"][0]["text"], "I am [person 1].");

    let whole = "Hello Ida Berg, good to hear from you. We are looking for the parcel right now. It is on its way to you, Ida Berg.";
    let chunks = got["events"].as_array().unwrap().iter().zip(got["seconds"].as_array().unwrap());
    let chunks = Vec::from_iter(
        chunks.filter(|(it, _)| it["artifactUpdate"]["artifact"]["artifactId"] == "said"),
    );
    assert_eq!(String::from_iter(chunks.iter().map(|(it, _)| words(it))), whole);
    assert_eq!(words(&got["task"]["artifacts"][1]), whole);
    // Were it held whole, its first chunk would come with its last.
    assert!(chunks[0].1.as_f64().unwrap() + 0.5 < chunks[chunks.len() - 1].1.as_f64().unwrap());
}
