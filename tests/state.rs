//! What policies remember: on one replica, between replicas, across restarts, and past its limits.

use futures_util::{StreamExt, stream};

use crate::support::guests::{UNRULY, script, with_unruly};
use crate::support::*;

const UNRULY_ROUTES: &str = "policy = 'unruly'\npolicy_timeout = '5s'";

/// A window that no test outlasts.
const AGE: u32 = u32::MAX;

on_both_stores!(
    replicas_share_state_which_outlasts_them,
    an_operator_clears_state_on_every_replica,
    feedback_on_a_label_reaches_every_replica_and_a_repeat_replaces_it,
);

async fn replica(store: &Store, agent: &Agent) -> Proxy {
    Proxy::start_with(
        &store.config(&agent.config(UNRULY_ROUTES)),
        &[("policies/unruly.wasm", &UNRULY)],
    )
    .await
}

async fn until_it_says(proxy: &Proxy, steps: Value, expected: Value) {
    until(&format!("{steps} gives {expected}"), async || {
        proxy.script(steps.clone()).await == expected
    })
    .await;
}

#[tokio::test]
async fn values_are_kept_and_forgotten_and_counts_are_exact_under_load() {
    let proxy = with_unruly(&Agent::text_only().await, UNRULY_ROUTES).await;
    let steps = json!([
        ["get", "k"],
        ["set", "k", "é\0", 60],
        ["get", "k"],
        ["set", "k", null, 0],
        ["get", "k"],
        ["set", "brief", "v", 1]
    ]);
    assert_eq!(
        proxy.script(steps).await,
        json!([null, { "Ok": null }, "é\0", { "Ok": null }, null, { "Ok": null }])
    );
    until_it_says(&proxy, json!([["get", "brief"]]), json!([null])).await;

    let counts = stream::iter(0..200).map(|_| proxy.script(json!([["count", "k", 1, AGE]])));
    let totals: Vec<_> = counts.buffer_unordered(10).collect().await;
    let totals = std::collections::BTreeSet::from_iter(
        totals.iter().map(|it| it[0]["Ok"].as_f64().unwrap() as u32),
    );
    assert_eq!(totals, (1..=200).collect());
    assert_eq!(proxy.script(json!([["count", "k", 0.5, AGE - 1]])).await[0]["Ok"], 0.5);
}

#[tokio::test]
async fn a_policy_that_waits_counts_once_and_draws_the_same_numbers() {
    let proxy = with_unruly(&Agent::text_only().await, UNRULY_ROUTES).await;
    let steps = json!([
        ["count", "k", 1, AGE],
        ["count", "k", 1, AGE],
        ["random"],
        ["set", "drawn $", "v", 60],
        ["transcript"],
        ["count", "k", 1, AGE]
    ]);
    let reply = proxy.post(script(steps, &[file("text/csv", b"a,b")])).await;
    let answers: Value = reply.received()[0]["text"].as_str().unwrap().parse().unwrap();
    assert_eq!(
        [0, 1, 4, 5].map(|at| answers[at]["Ok"].clone()),
        [json!(1.0), json!(2.0), json!("a,b"), json!(3.0)]
    );
    let kept = proxy.api("state?scope=agents.a/unruly").await;
    assert_eq!(
        (&kept["keys"], &kept["entries"][0]["key"]),
        (&json!(2), &json!(format!("drawn {}", answers[2])))
    );
    assert_ne!(proxy.script(json!([["random"]])).await[0], answers[2]);
}

#[tokio::test]
async fn each_place_has_its_own_state_and_neither_a_shadow_nor_a_replay_changes_the_live_one() {
    let agent = Agent::text_only().await;
    let more = format!(
        "{UNRULY_ROUTES}\nshadow = 'unruly'\ncapture = true
        guards = [{{ policy = 'unruly' }}, {{ policy = 'unruly', name = 'twin' }}]
        [experiments.x]\nagents = ['a']\narms = [{{ name = 'inherits' }}, {{ name = 'own', policy = 'unruly' }}]"
    );
    let (proxy, mut inherited) = (with_unruly(&agent, &more).await, 0.0);
    for unit in 0..20 {
        let call = script(json!([["count", "k", 1, AGE]]), &[text("hi")]);
        inherited += f64::from(
            proxy.post_with(call, &[("modalgate-unit", &unit.to_string())]).await.arm()
                == "inherits",
        );
        until("the shadow has decided", async || {
            proxy.api("decisions").await["decisions"].as_array().unwrap().len() > unit
        })
        .await;
    }
    proxy.write("candidate.wasm", &*UNRULY);
    assert_eq!(proxy.replay_counts(&["candidate.wasm"]).await, [20, 0, 0]);
    for (scope, total) in [
        ("agents.a/unruly", inherited),
        ("experiments.x.arms.own/unruly", 20.0 - inherited),
        ("agents.a/shadow/unruly", 20.0),
        ("agents.a/guards/unruly", 20.0),
        ("agents.a/guards/twin/unruly", 20.0),
    ] {
        assert_eq!(
            proxy.api(&format!("state?scope={scope}")).await["entries"][0]["total"],
            total,
            "{scope}"
        );
    }
}

#[tokio::test]
async fn passing_a_limit_is_told_counted_and_logged() {
    let proxy = with_unruly(
        &Agent::text_only().await,
        &format!("{UNRULY_ROUTES}\n[policies]\nstate = '80KiB'"),
    )
    .await;
    let large = "v".repeat(60_000);
    let steps = json!([
        ["set", "k".repeat(1025), "v", 60],
        ["set", "k", "v".repeat(70_000), 60],
        ["count", "k", null, 60],
        ["count", "k", 1, 0],
        ["set", "one", large, 60],
        ["set", "two", large, 60],
        ["set", "one", null, 60],
        ["set", "two", large, 60],
    ]);
    let answers = proxy.script(steps).await;
    for (at, cause) in
        [(0, "1024 bytes"), (1, "64 KiB"), (2, "finite"), (3, "1 second"), (5, "policies.state")]
    {
        assert_has(answers[at]["Err"].as_str().unwrap(), cause);
    }
    assert_eq!([4, 6, 7].map(|at| answers[at].clone()), [0; 3].map(|_| json!({ "Ok": null })));
    assert_eq!(proxy.metric(r#"state_refusals_total{scope="agents.a/unruly"}"#).await, 5);
    assert_eq!(proxy.logged("state was not kept").await["scope"], "agents.a/unruly");
    let endless = Value::from(vec![json!(["get", "k"]); 1025]);
    proxy.post(script(endless, &[text("hi")])).await.assert_error(-32603, "1024 calls");
}

async fn replicas_share_state_which_outlasts_them(store: Store) {
    let agent = Agent::text_only().await;
    let (mut one, two) = (replica(&store, &agent).await, replica(&store, &agent).await);
    let read = json!([["get", "k\0"], ["get", "gone"], ["count", "n", 0, AGE]]);
    one.script(json!([
        ["set", "k\0", "first", 600],
        ["set", "gone", "v", 600],
        ["count", "n", 2, AGE]
    ]))
    .await;
    until_it_says(&two, read.clone(), json!(["first", "v", { "Ok": 2.0 }])).await;
    two.script(json!([
        ["set", "k\0", "second\0", 600],
        ["set", "gone", null, 0],
        ["count", "n", 3, AGE]
    ]))
    .await;
    until_it_says(&one, read.clone(), json!(["second\0", null, { "Ok": 5.0 }])).await;

    one.script(json!([["count", "n", 1, AGE]])).await;
    one.signal("TERM");
    one.process.wait().unwrap();
    drop(two);
    assert_eq!(
        replica(&store, &agent).await.script(read).await,
        json!(["second\0", null, { "Ok": 6.0 }])
    );
}

async fn an_operator_clears_state_on_every_replica(store: Store) {
    let agent = Agent::text_only().await;
    let (one, two) = (replica(&store, &agent).await, replica(&store, &agent).await);
    let read = json!([["get", "k"], ["count", "n", 0, AGE]]);
    two.script(json!([["set", "k", "v", 600], ["count", "n", 7, AGE]])).await;
    until_it_says(&one, read.clone(), json!(["v", { "Ok": 7.0 }])).await;
    assert_has(&one.command(&["state", "list"]).await.1, "agents.a/unruly");
    assert_has(
        &one.command(&["state", "list", "agents.a/unruly", "--prefix=n"]).await.1,
        "1 of 2 keys",
    );
    assert_has(&one.command(&["state", "clear", "agents.a/other"]).await.2, "no state in");
    assert_has(
        &one.command(&["state", "clear", "agents.a/unruly", "--key=x"]).await.2,
        "has no key",
    );

    assert_eq!(one.command(&["state", "clear", "agents.a/unruly", "--key=n"]).await.0, 0);
    until_it_says(&two, read.clone(), json!(["v", { "Ok": 0.0 }])).await;
    two.script(json!([["count", "n", 1, AGE]])).await;
    until_it_says(&one, read.clone(), json!(["v", { "Ok": 1.0 }])).await;
    one.command(&["state", "clear", "agents.a/unruly"]).await;
    until_it_says(&two, read.clone(), json!([null, { "Ok": 0.0 }])).await;
    assert_eq!(replica(&store, &agent).await.script(read).await, json!([null, { "Ok": 0.0 }]));
}

#[tokio::test]
async fn while_the_store_is_down_each_replica_counts_on_and_afterwards_they_add_up() {
    let (store, agent) = (Store::postgres(), Agent::text_only().await);
    let replicas = [replica(&store, &agent).await, replica(&store, &agent).await];
    store.stop();
    for proxy in &replicas {
        assert_eq!(
            proxy.script(json!([["count", "n", 1, AGE], ["count", "n", 1, AGE]])).await[1]["Ok"],
            2.0
        );
    }
    replicas[0].logged("policies' state is not being shared").await;
    store.start();
    for proxy in &replicas {
        until_it_says(proxy, json!([["count", "n", 0, AGE]]), json!([{ "Ok": 4.0 }])).await;
    }
}

#[tokio::test]
async fn two_replicas_hold_one_budget() {
    let (store, agent) = (Store::postgres(), Agent::text_only().await);
    let config = agent.config("guards = [{ policy = 'rate-limit', on = ['request'], settings = { limit = 10, window = '36500d', per = 'header:X-Tenant' } }]");
    let (one, two) = (store.proxy(&config).await, store.proxy(&config).await);
    let send = async |proxy: &Proxy, tenant| {
        proxy.post_with(message(&[text("hi")]), &[("x-tenant", tenant)]).await
    };
    for _ in 0..6 {
        send(&one, "acme").await.received();
    }
    let spent = async |proxy: &Proxy| {
        proxy.api("state?scope=agents.a/guards/rate-limit").await["entries"][0]["total"].clone()
    };
    until("the other replica knows", async || spent(&two).await == 6.0).await;
    for left in ["3", "2", "1", "0"] {
        assert_eq!(send(&two, "acme").await.header("ratelimit-remaining"), left);
    }
    until("the first knows", async || spent(&one).await == 10.0).await;
    for proxy in [&one, &two] {
        let refused = send(proxy, "acme").await;
        refused.assert_error(-32603, "10 messages in 36500d");
        assert!(
            refused.status == 429 && refused.header("retry-after").parse::<u32>().unwrap() > 86_400
        );
    }
    send(&one, "other").await.received();
    assert_eq!(agent.calls().len(), 11);
}

async fn feedback_on_a_label_reaches_every_replica_and_a_repeat_replaces_it(store: Store) {
    let agent = Agent::text_only().await;
    let (one, two) = (replica(&store, &agent).await, replica(&store, &agent).await);
    let labelled = async |label: &str| {
        one.post(with(
            script(json!([["options", { "label": label }]]), &[text("hi")]),
            "contextId",
            "c".into(),
        ))
        .await
    };
    let (first, second) = (labelled("old").await, labelled("old").await);
    assert_eq!(
        one.script(json!([["outcomes", "old", "modalgate.error_rate"]])).await,
        json!([[2, 0.0, 0.0]])
    );
    assert!(
        one.script(json!([["outcomes", "old", "modalgate.latency_ms"]])).await[0][1].as_f64()
            > Some(0.0)
    );

    for (key, id, value) in [
        ("request_id", first.request_id(), 9),
        ("request_id", first.request_id(), 1),
        ("task_id", second.task()["id"].as_str().unwrap(), 3),
        ("context_id", "c", 5),
    ] {
        let reply = two.feedback(json!({ key: id, "metric": "m", "value": value })).await;
        assert_eq!((reply.status, reply.json), (200, json!({ "experiments": 0, "labels": 1 })));
    }
    let read = json!([["outcomes", "old", "m"], ["outcomes", "new", "m"]]);
    // The task and the context both name the second message, which has one value.
    assert_eq!(two.script(read.clone()).await, json!([[2, 3.0, 8.0], [0, 0.0, 0.0]]));
    labelled("new").await;
    two.feedback(json!({ "context_id": "c", "metric": "m", "value": 7 })).await;
    drop(two);
    until_it_says(&one, read.clone(), json!([[2, 2.0, 2.0], [1, 7.0, 0.0]])).await;
    assert_eq!(
        replica(&store, &agent).await.script(read).await,
        json!([[2, 2.0, 2.0], [1, 7.0, 0.0]])
    );
    assert_eq!(
        one.feedback(json!({ "context_id": "other", "metric": "m", "value": 1 })).await.status,
        404
    );
}

#[tokio::test]
async fn only_its_caller_gives_feedback_on_a_labelled_message() {
    let proxy = Proxy::guarded(
        &Agent::accepting(&["text/csv"]).await.config("policy = 'adaptive'\nsettings.metric = 'm'"),
    )
    .await;
    let sent = proxy.post_as(ALICE, &message(&[file("text/csv", b"a,b")])).await;
    for (token, status) in [(BOB, 404), (ALICE, 200)] {
        let feedback = json!({ "request_id": sent.request_id(), "metric": "m", "value": 1 });
        let reply = Reply::to(
            proxy.http.post(format!("{}/feedback", proxy.url)).bearer_auth(token).json(&feedback),
        )
        .await;
        assert_eq!(reply.status, status);
    }
}

#[tokio::test]
async fn a_replay_uses_recorded_counts_and_makes_others_afresh() {
    let proxy = Proxy::before(
        &Agent::text_only().await,
        "policy = 'rate-limit'\nsettings = { limit = 9, window = '36500d', per = 'all' }",
    )
    .await;
    for _ in 0..3 {
        proxy.send(&[text("hi")]).await.received();
    }
    assert_eq!(proxy.replay_counts(&["rate-limit"]).await, [3, 0, 0]);
    assert_eq!(
        proxy
            .replay_counts(&[
                "rate-limit",
                "--settings={ limit = 2, window = '3650d', per = 'all' }"
            ])
            .await,
        [2, 1, 0]
    );
}

#[tokio::test]
async fn a_new_version_is_not_replayed_on_empty_state_where_the_live_ones_calls_were_not_kept() {
    let proxy = with_unruly(&Agent::text_only().await, UNRULY_ROUTES).await;
    // It reads the message's metadata, so what it counted is not recorded.
    proxy.post(script(json!([["count", "k", 1, AGE]]), &[text("hi")])).await.received();
    proxy.last_decision().await;
    let recording = &proxy.api("recordings").await["recordings"][0]["recording"];
    assert_eq!(recording["calls"]["has_read_content"], true, "{recording}");

    let settings = r#"--settings={"do":"script","with":"[[\"count\",\"k\",1,60]]"}"#;
    let asked = async |file| {
        proxy.write(file, &*UNRULY);
        proxy.command(&["policy", "replay", "--timeout=5s", file, settings]).await.1
    };
    let (successor, other) = (asked("unruly.wasm").await, asked("other.wasm").await);
    assert!(
        successor.contains("it asks for") && !other.contains("it asks for"),
        "{successor}{other}"
    );
}
