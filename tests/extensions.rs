//! Methods that extensions define.

use axum::routing::{get, post};
use axum::{Json, Router};

use crate::support::*;

/// It answers with its name and the params that it got.
async fn vendor(name: &'static str, has_extension: bool) -> String {
    let mut card = card(&["text/plain"]);
    if has_extension {
        card["capabilities"]["extensions"] = json!([{ "uri": "urn:quota" }]);
    }
    let answer = async move |Json(call): Json<Value>| {
        Json(
            json!({ "jsonrpc": "2.0", "id": call["id"], "result": { "from": name, "got": call["params"] } }),
        )
    };
    serve(
        Router::new()
            .route("/.well-known/agent-card.json", get(Json(card)))
            .route("/", post(answer)),
    )
    .await
}

#[tokio::test]
async fn a_method_passes_where_nothing_relies_on_seeing_it_or_it_is_listed() {
    let (url, plain) = (vendor("first", true).await, vendor("second", false).await);
    let guard = "guards = [{ policy = 'redact' }]";
    let config = format!(
        "[agents.open]\nurl = {url:?}\n[agents.plain]\nurl = {plain:?}
        [agents.guarded]\nurl = {url:?}\n{guard}\n[agents.masking]\nurl = {url:?}\npolicy = 'redact'
        [agents.listed]\nurl = {plain:?}\nmethods = ['quota/get']\n{guard}
        [groups.unlisted]\nagents = ['open']\n[groups.mixed]\nagents = ['open', 'listed']"
    );
    let proxy = Proxy::start(&config).await;
    let quota = call("quota/get", json!({ "of": "me", "tenant": "another" }));
    for (route, from) in [("open", "first"), ("listed", "second"), ("mixed", "second")] {
        let reply = proxy.post_to(route, &quota).await.json;
        assert_eq!(
            reply,
            json!({ "jsonrpc": "2.0", "id": "call-1", "result": { "from": from, "got": { "of": "me" } } })
        );
    }
    for route in ["plain", "guarded", "masking", "unlisted"] {
        proxy.post_to(route, &quota).await.assert_error(-32601, "quota/get");
    }
    proxy.post_to("listed", &call("quota/set", json!([]))).await.assert_error(-32601, "quota/set");
}

#[tokio::test]
async fn under_auth_a_listed_method_is_for_those_who_may_call_the_agent() {
    let url = vendor("first", true).await;
    let proxy = Proxy::guarded(&format!(
        "[agents.a]\nurl = {url:?}\nmethods = ['quota/get']\nallow = ['alice']"
    ))
    .await;
    let quota = call("quota/get", json!([1]));
    assert_eq!(proxy.post_as(ALICE, &quota).await.json["result"]["got"], json!([1]));
    assert_eq!(
        [proxy.post_as(BOB, &quota).await.status, proxy.post(&quota).await.status],
        [403, 401]
    );
    proxy.post_as(ALICE, &call("quota/set", json!({}))).await.assert_error(-32601, "quota/set");

    let own = format!("[agents.a]\nurl = {url:?}\nmethods = ['message/send']");
    assert_has(&Folder::with(&[("modalgate.toml", &own)]).refusal("check").await, "A2A's own");
}
