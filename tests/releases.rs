//! A store in format 1, and the components built for interface 1.1.0, work as they did.

use crate::support::experiment::total;
use crate::support::guests::order;
use crate::support::issuer::{Issuer, Key};
use crate::support::release::{Upgraded, assert_still_said, component, items, told};
use crate::support::*;

on_both_stores!(
    the_admin_api_says_all_that_the_release_said,
    replay_finds_what_the_release_found,
    a_recorded_conversation_keeps_its_arm_and_its_phase,
    feedback_on_an_old_id_counts_in_its_phase_and_replaces_the_old_value,
    a_task_keeps_its_owner_and_its_member,
    a_0_1_caller_keeps_its_names,
    a_new_decision_is_listed_before_the_old_ones,
    an_old_decision_is_found_by_its_ids_and_its_caller,
    a_rollback_unwinds_the_releases_pushes,
);

async fn upgrade(store: &Store) -> Upgraded {
    let policies = [("threshold", "priority-threshold-1.1.0"), ("unruly", "unruly-1.1.0")];
    let agents = vec![
        ("desk", Agent::text_only().await),
        ("studio", Agent::accepting(&["text/plain", "audio/*", "image/*"]).await),
        ("expert", Agent::accepting(&["text/plain", "text/csv"]).await),
    ];
    Upgraded::start(store, "store-1", &policies, agents).await
}

async fn the_admin_api_says_all_that_the_release_said(store: Store) {
    upgrade(&store).await.assert_same_answers().await;
}

async fn replay_finds_what_the_release_found(store: Store) {
    upgrade(&store).await.assert_same_replays().await;
}

async fn a_recorded_conversation_keeps_its_arm_and_its_phase(store: Store) {
    let upgraded = upgrade(&store).await;
    let (hello, mut sent) = (message(&[data()]), 0);
    let request = |call: &Value| upgraded.request(ALICE, "agents/desk", call);
    for old in items(&upgraded.said["conversations"]) {
        let by_id = [("contextId", "context_id"), ("taskId", "task_id")]
            .map(|(field, key)| request(&with(hello.clone(), field, old[key].clone())));
        let by_unit = old["unit"].as_str().map(|it| request(&hello).header("modalgate-unit", it));
        for request in by_id.into_iter().chain(by_unit) {
            let reply = Reply::to(request).await;
            reply.received();
            assert_eq!(reply.header("modalgate-arm"), old["arm"], "{old}");
            sent += 1;
        }
    }

    let (now, then) = (upgraded.proxy.report().await, &upgraded.said["api"]["experiments/x"]);
    assert_still_said(&now["phases"], &then["phases"], "phases");
    assert_eq!(total(&now, "/units"), total(then, "/units"));
    let requests = |it: &Value| total(it, "/requests") + it["diverted"].as_u64().unwrap();
    assert_eq!(requests(&now), requests(then) + sent);
}

async fn feedback_on_an_old_id_counts_in_its_phase_and_replaces_the_old_value(store: Store) {
    let upgraded = upgrade(&store).await;
    let old = &upgraded.said["rated"];
    let path = format!("experiments/x?phase={}", old["phase"].as_str().unwrap());
    let arm = old["arm"].as_str().unwrap().strip_prefix("x/").unwrap();
    // The release took a value for each of these metrics but the first.
    for (kind, metric) in [
        ("request_id", "late"),
        ("request_id", "by_request_id"),
        ("task_id", "by_task_id"),
        ("context_id", "by_context_id"),
        ("unit", "by_unit"),
    ] {
        let body = json!({ kind: old[kind], "metric": metric, "value": 3 });
        assert_eq!(upgraded.post(BOB, "feedback", &body).await.status, 404, "{body}");
        assert_eq!(upgraded.post(ALICE, "feedback", &body).await.json["experiments"], 1, "{body}");
        let report = upgraded.proxy.api(&path).await;
        let measured = items(&report["arms"]).iter().find(|it| it["name"] == arm).unwrap();
        assert_still_said(&measured["metrics"][metric], &json!({ "n": 1, "mean": 3.0 }), metric);
    }
}

async fn a_task_keeps_its_owner_and_its_member(store: Store) {
    upgrade(&store).await.assert_same_owners_and_members().await;
}

async fn a_0_1_caller_keeps_its_names(store: Store) {
    let upgraded = upgrade(&store).await;
    let old = &upgraded.said["alias"];
    let get = call("tasks/get", json!({ "id": old["id"] }));
    upgraded.through_group(BOB, &get).await.0.assert_error(-32001, "not found");

    let mut next = legacy::send(old["id"].as_str().unwrap(), &[legacy::text("hi")]);
    next["params"]["sessionId"] = old["sessionId"].clone();
    let (reply, reached) = upgraded.through_group(ALICE, &next).await;
    let task = &reply.json["result"];
    assert_eq!([&task["id"], &task["sessionId"]], [&old["id"], &old["sessionId"]], "{reply:?}");
    let [("studio", params)] = &reached[..] else { panic!("{reached:?}") };
    assert_eq!(params["message"]["taskId"], old["task_id"]);
}

async fn an_old_decision_is_found_by_its_ids_and_its_caller(store: Store) {
    let upgraded = upgrade(&store).await;
    let old = items(&upgraded.said["api"]["decisions?limit=1000"]["decisions"]);
    let search = async |filter: &str, value: &Value| {
        let path = format!("decisions?limit=1000&{filter}={}", value.as_str().unwrap());
        items(&upgraded.proxy.api(&path).await["decisions"]).len()
    };
    let last = old.iter().find(|it| it["arm"].is_string() && it["task_id"].is_string()).unwrap();
    for (filter, field) in
        [("id", "task_id"), ("id", "context_id"), ("caller", "caller"), ("arm", "arm")]
    {
        let expected = old.iter().filter(|it| it[field] == last[field]).count();
        assert_eq!(search(filter, &last[field]).await, expected, "{field}");
    }
    let with_unit = items(&upgraded.said["conversations"]).iter().find(|it| it["unit"].is_string());
    assert_ne!(search("id", &with_unit.unwrap()["unit"]).await, 0);
}

async fn a_new_decision_is_listed_before_the_old_ones(store: Store) {
    upgrade(&store).await.assert_a_new_decision_comes_first().await;
}

async fn a_rollback_unwinds_the_releases_pushes(store: Store) {
    let upgraded = upgrade(&store).await;
    let (code, _, noted) = upgraded.proxy.command(&["policy", "rollback", "triage"]).await;
    assert_eq!(code, 0, "{noted}");
    // Of three pushes, the release had already undone the last.
    let first = items(&upgraded.said["api"]["policies/triage"]["history"]).last().unwrap();
    let reply = upgraded.post(ALICE, "agents/expert", &message(&[text("hi")])).await;
    let label = format!("triage@{}", first["digest"].as_str().unwrap());
    assert_eq!(reply.header("modalgate-policy"), label);
}

/// A proxy that routes by the component, before an agent that takes tables and speech.
async fn running(name: &str, more: &str) -> Proxy {
    let agent = Agent::accepting(&["text/plain", "text/csv", "audio/*"]).await;
    let config = agent.config(&format!("policy = 'old'\npolicy_timeout = '10s'\n{more}"));
    let frozen = component(&format!("{name}-1.1.0"));
    let proxy = Proxy::start_with(&config, &[("policies/old.wasm", &frozen)]).await;
    assert_eq!(proxy.api("policies/old").await["interface"], "1.1.0");
    proxy
}

fn mixed() -> Value {
    message(&[text("a"), data(), file("text/csv", b"a,b"), file("text/markdown", b"# a")])
}

#[tokio::test]
async fn capability_only_for_1_1_0_decides_as_it_did() {
    let proxy = running("capability-only", "").await;
    assert_eq!(proxy.post(mixed()).await.actions(), "native,native,native,transcode");
    let untouched = [file("audio/wav", b"sound"), file("application/zip", b"PK")];
    assert_eq!(proxy.send(&untouched).await.received(), &untouched);
}

#[tokio::test]
async fn text_bottleneck_for_1_1_0_decides_as_it_did() {
    let proxy = running("text-bottleneck", "").await;
    assert_eq!(proxy.post(mixed()).await.actions(), "native,transcode,transcode,transcode");
    let refused = proxy.send(&[text("a"), file("application/zip", b"PK")]).await;
    refused.assert_error(-32005, "part 1 (application/zip)");
}

#[tokio::test]
async fn priority_threshold_for_1_1_0_decides_as_it_did() {
    let proxy = running("priority-threshold", "settings.threshold = 0.75").await;
    for (priority, action) in [("", "transcode"), ("0.74", "transcode"), ("0.75", "native")] {
        let reply = proxy.post_with(mixed(), &[("modalgate-priority", priority)]).await;
        assert_eq!(reply.actions(), format!("native,native,{action},transcode"), "{priority}");
    }
}

#[tokio::test]
async fn a_component_for_1_1_0_reads_the_message_as_it_did() {
    let proxy = running("unruly", "").await;
    let report = order("report", None, &[text("hi"), file("text/csv", b"abcde")]);
    let reply = proxy.post_with(report, &[("x-team", "blue"), ("cookie", "hush")]).await;
    let seen: Value = told(&reply).parse().unwrap();
    let expected = json!({
        "parts": [
            { "modality": "Modality::Text", "text": "hi" },
            { "modality": "Modality::File", "media_type": "text/csv", "size": 5, "bytes": b"bcd" },
        ],
        "accepts": [true, true],
        "headers": ["blue", null, null, null, null],
        "out_of_range": [null, [], null],
    });
    assert_still_said(&seen, &expected, "the report");
    assert_has(seen["card"].as_str().unwrap(), "echo");
    proxy.post(order("log", Some("still here"), &[data()])).await.received();
    assert_has(&proxy.logged("policy says").await.to_string(), "still here");
}

#[tokio::test]
async fn a_component_for_1_1_0_gets_answers_from_the_host_functions_of_1_1_0() {
    let key = Key::new("k", jsonwebtoken::Algorithm::ES256);
    let proxy = running("unruly", &Issuer::publishing(&[&key]).await.config()).await;
    let token = key.sign(json!({ "roles": ["staff"] }));
    let ask = async |what, argument, part| {
        told(&proxy.post_as(&token, &order(what, argument, &[part])).await).to_owned()
    };

    assert_eq!(ask("transcript", None, file("text/csv", b"a,b")).await, "A,B");
    assert_has(&ask("transcript", Some("nonesuch"), data()).await, "no text: ");
    assert_eq!(ask("claim", Some("roles"), data()).await, r#"["staff"]"#);
    assert_eq!(ask("claim", Some("other"), data()).await, "none");

    let seen =
        ask("surroundings", None, json!({ "data": 1, "metadata": { "label": ["a"] } })).await;
    let expected = json!({
        "health": [4, 0, 0, true, true],
        "load": [[0, 0, 256], null],
        "label": [r#"["a"]"#, null],
        "out_of_range": [true, null, true],
    });
    assert_eq!(seen.parse::<Value>().unwrap(), expected);
}
