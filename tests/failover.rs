//! Groups of replicas: their order, and what a dead member costs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::future::join_all;

use crate::support::python::Sdk;
use crate::support::*;

/// The group `a`. Its members need no card, so the proxy cannot know from that which are dead.
fn group(urls: &[&str], more: &str) -> String {
    let names = Vec::from_iter((0..urls.len()).map(|number| format!("m{number}")));
    let members = names
        .iter()
        .zip(urls)
        .map(|(name, url)| format!("[agents.{name}]\nurl = {url:?}\ninput_modes = ['text']\n"));
    format!("{}[groups.a]\nagents = {names:?}\n{more}\n", members.collect::<String>())
}

async fn member(proxy: &Proxy) -> String {
    let reply = proxy.send(&[text("hi")]).await;
    reply.received();
    reply.header("modalgate-agent").into()
}

#[tokio::test]
async fn a_dead_member_is_left_out_until_it_answers_again() {
    let ((socket, dead), live) = (closed_port(), Agent::text_only().await);
    let proxy = Proxy::start(&group(&[&dead, &live.url], "")).await;
    proxy.send(&[text("hi")]).await.assert_error(-32603, "m0 is unreachable");

    let proxy = Proxy::start(&group(&[&dead, &live.url], "failover = true")).await;
    assert_eq!(member(&proxy).await, "m1");
    let decision = proxy.last_decision().await;
    assert_eq!(
        [
            &decision["attempts"][0]["agent"],
            &decision["attempts"][0]["reason"],
            &decision["member"]
        ],
        ["m0", "AGENT_UNREACHABLE", "m1"]
    );
    for _ in 0..20 {
        assert_eq!(member(&proxy).await, "m1");
    }
    assert_eq!(
        proxy
            .metric(r#"failed_attempts_total{agent="a",member="m0",reason="agent_unreachable"}"#)
            .await,
        1
    );
    assert_eq!(proxy.metric(r#"agent_down{agent="m0"}"#).await, 1);

    let routes = Router::new().route("/", post(async |call: Json<Value>| Agent::answer(&call)));
    tokio::spawn(axum::serve(socket.listen(16).unwrap(), routes).into_future());
    until("it is offered again", async || member(&proxy).await == "m0").await;
}

#[tokio::test]
async fn any_number_of_dead_members_is_passed_and_all_are_tried_when_all_are_dead() {
    let (dead, live) = ([(); 4].map(|()| closed_port()), Agent::text_only().await);
    let mut urls = Vec::from_iter(dead.iter().map(|(_, url)| url.as_str()));
    let proxy = Proxy::start(&group(&urls, "failover = true")).await;
    for _ in 0..2 {
        proxy.send(&[text("hi")]).await.assert_error(-32603, "m3 is unreachable");
    }
    urls.push(&live.url);
    assert_eq!(member(&Proxy::start(&group(&urls, "failover = true")).await).await, "m4");
}

#[tokio::test]
async fn a_message_that_may_have_arrived_is_not_sent_again() {
    let breaks =
        serve_agent(&[], post(async || -> String { std::panic::resume_unwind(Box::new(())) }))
            .await;
    let live = Agent::text_only().await;
    let proxy = Proxy::start(&group(&[&breaks.url, &live.url], "failover = true")).await;
    proxy.send(&[text("hi")]).await.assert_error(-32603, "m0 broke off");
    assert!(live.calls().is_empty());
}

#[tokio::test]
async fn a_conversation_stays_with_its_member_and_a_dead_one_gains_none() {
    let ((_socket, dead), live) = (closed_port(), Sdk::V1.agent(&[]));
    let other = Agent::text_only().await;
    let config = group(
        &[&dead, &live.url, &other.url],
        "failover = true\n[auth.tokens]\nalice = { file = 'token' }",
    );
    let proxy = Proxy::start_with(&config, &[("token", b"secret")]).await;
    let turn = async || {
        let call = with(message(&[text("hi")]), "contextId", "mine".into());
        proxy.post_with(call, &[("authorization", "Bearer secret")]).await
    };
    for _ in 0..2 {
        assert_eq!(turn().await.header("modalgate-agent"), "m1");
    }
    drop(live);
    for _ in 0..2 {
        turn().await.assert_error(-32603, "agent m1");
    }
    assert!(other.calls().is_empty());
}

#[tokio::test]
async fn least_busy_members_take_turns_and_a_busy_one_waits() {
    let heard = Arc::new(AtomicUsize::new(0));
    let count = heard.clone();
    let stuck = post(async move || {
        count.fetch_add(1, Ordering::Relaxed);
        std::future::pending::<()>().await
    });
    let stuck = serve(
        Router::new().route("/", stuck).route("/.well-known/agent-card.json", get(Json(card(&[])))),
    )
    .await;
    let [one, two] = [Agent::text_only().await, Agent::text_only().await];
    let proxy = Proxy::start(&group(&[&stuck, &one.url, &two.url], "order = 'least-busy'")).await;
    tokio::spawn(proxy.request("a").json(&message(&[text("hi")])).send());
    until("the first is busy", async || heard.load(Ordering::Relaxed) == 1).await;
    for _ in 0..10 {
        member(&proxy).await;
    }
    assert_eq!([one.calls().len(), two.calls().len()], [5, 5]);
}

#[tokio::test]
async fn killing_one_of_three_replicas_under_load_fails_only_what_it_had_been_sent() {
    const CALLERS: usize = 6;
    let mut replicas = Vec::from([(); 3].map(|()| Sdk::V1.agent(&[])));
    let proxy = Proxy::start(&group(
        &Vec::from_iter(replicas.iter().map(|it| it.url.as_str())),
        "order = 'least-busy'",
    ))
    .await;
    let sent = AtomicUsize::new(0);
    let caller = async || {
        let mut replies = Vec::new();
        while sent.fetch_add(1, Ordering::Relaxed) < 240 {
            replies.push(proxy.send(&[text("hi")]).await);
        }
        replies
    };
    let kill = async {
        until("the load runs", async || sent.load(Ordering::Relaxed) > 60).await;
        replicas.pop();
    };
    let (replies, ()) = tokio::join!(join_all([(); CALLERS].map(|()| caller())), kill);
    let (mut served, mut lost) = (BTreeMap::<_, usize>::new(), 0);
    for reply in replies.iter().flatten() {
        if reply.json["error"].is_null() {
            *served.entry(reply.header("modalgate-agent")).or_default() += 1;
        } else {
            reply.assert_error(-32603, "m2 broke off");
            lost += 1;
        }
    }
    assert!(lost <= CALLERS && served.len() == 3, "{lost} lost, {served:?}");
}

#[tokio::test]
async fn least_busy_cannot_do_without_failover() {
    let folder = Folder::with(&[(
        "modalgate.toml",
        &group(&["http://127.0.0.1:1"], "order = 'least-busy'\nfailover = false"),
    )]);
    assert_has(&folder.refusal("check").await, "needs `failover`");
}

#[tokio::test]
async fn each_guard_and_byte_is_recorded_under_its_own_attempt() {
    let ((_socket, dead), live) = (closed_port(), Agent::text_only().await);
    let config = group(&[&dead, &live.url], "failover = true");
    let config = config.replace("[agents.m1]", "guards = [{ policy = 'redact' }]\n[agents.m1]");
    let proxy = Proxy::start(&config).await;
    let parts = [text("Charge 4111 1111 1111 1111.")];
    assert_eq!(proxy.send(&parts).await.received(), &parts);
    let decision = proxy.last_decision().await;
    let first = &decision["attempts"][0];
    assert_eq!(
        json!([first["guards"][0]["result"], first["bytes_forwarded"]]),
        json!(["change", 0])
    );
    assert_eq!(decision["guards"], Value::Null, "{decision}");
    assert_eq!(decision["bytes"]["forwarded"], live.calls()[0].body.len());
}
