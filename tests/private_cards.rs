//! Cards that an agent gives only for a caller's own credentials.

use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};

use crate::support::*;

/// Alice's card takes tables and Bob's does not, and each names its caller's tenant.
async fn agent() -> String {
    let own_card = get(async |headers: HeaderMap| {
        let (name, mode) = match headers.get("authorization").map(|it| it.as_bytes()) {
            Some(b"Bearer alice") => ("alice", "text/csv"),
            Some(b"Bearer bob") => ("bob", "text/plain"),
            _ => {
                return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer realm=agent")])
                    .into_response();
            }
        };
        let mut card = card(&[mode]);
        card["supportedInterfaces"][0]["tenant"] = name.into();
        card["skills"] = json!([{ "id": format!("secret-of-{name}") }]);
        Json(card).into_response()
    });
    let endpoint = post(async |Json(call): Json<Value>| {
        Agent::answer(&with(call.clone(), "tenant", call["params"]["tenant"].clone()))
    });
    serve(Router::new().route("/.well-known/agent-card.json", own_card).route("/", endpoint)).await
}

async fn card_for(proxy: &Proxy, route: &str, name: &str) -> Reply {
    Reply::to(
        proxy
            .http
            .get(format!("{}/agents/{route}/.well-known/agent-card.json", proxy.url))
            .bearer_auth(name),
    )
    .await
}

#[tokio::test]
async fn each_caller_is_routed_by_its_own_card_and_gets_no_other() {
    let public = Agent::text_only().await.url;
    let proxy = Proxy::start(&format!(
        "agents.a.url = {:?}\nagents.b.url = {public:?}\ngroups.g.agents = ['a', 'b']",
        agent().await
    ))
    .await;
    for (name, action) in [("alice", "native"), ("bob", "transcode"), ("alice", "native")] {
        let reply = proxy
            .post_with(
                message(&[file("text/csv", b"a,b")]),
                &[("authorization", &format!("Bearer {name}"))],
            )
            .await;
        assert_eq!(
            (reply.actions(), &reply.task()["history"][0]["tenant"]),
            (action, &json!(name))
        );
        for route in ["a", "g"] {
            let served = card_for(&proxy, route, name).await;
            assert_eq!(served.json["skills"][0]["id"], format!("secret-of-{name}"));
            assert_eq!(served.header("cache-control"), "private, no-store");
        }
    }
    let refusals = [
        card_for(&proxy, "a", "eve").await,
        proxy.get("/agents/a/.well-known/agent.json").await,
        proxy.send(&[text("hi")]).await,
    ];
    for refusal in refusals {
        assert_eq!(
            (refusal.status, refusal.header("www-authenticate")),
            (401, "Bearer realm=agent")
        );
    }
    proxy.last_decision().await;
    let recordings = proxy.api("recordings").await.to_string();
    assert!(recordings.contains("text/csv") && !recordings.contains("secret-of"), "{recordings}");
    let others = card_for(&proxy, "g", "eve").await;
    assert!(
        others.status == 200
            && !(others.text + &proxy.api("agents").await.to_string()).contains("secret-of")
    );
}

#[tokio::test]
async fn under_auth_a_callers_token_never_goes_to_the_agent() {
    let config = format!("agents.a.url = {:?}\nauth.tokens.alice.file = 'token'", agent().await);
    let proxy = Proxy::start_with(&config, &[("token", b"alice")]).await;
    assert_eq!(card_for(&proxy, "a", "alice").await.status, 502);
    proxy
        .post_with(message(&[text("hi")]), &[("authorization", "Bearer alice")])
        .await
        .assert_error(-32006, "set its `token`");
}
