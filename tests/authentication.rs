//! Who may call, and what becomes of their credentials.

use axum::http::StatusCode;
use axum::routing::post;
use jsonwebtoken::Algorithm::{ES256, EdDSA, HS256, RS256};

use crate::support::guests::{UNRULY, order};
use crate::support::issuer::{ISSUER, Issuer, Key};
use crate::support::*;

async fn hello(proxy: &Proxy, token: &str) -> Reply {
    proxy.post_as(token, &message(&[text("hi")])).await
}

#[tokio::test]
async fn a_stranger_gets_401_and_an_unlisted_caller_403_before_any_policy_runs() {
    let agent = Agent::text_only().await;
    let proxy = Proxy::guarded(&agent.config("allow = ['alice']")).await;
    let basic = [("authorization", "Basic s3cret-alice")];
    for reply in [
        proxy.send(&[data()]).await,
        hello(&proxy, "s3cret-alic").await,
        proxy.post_with("{", &basic).await,
        proxy.get("/agents/a/tasks/t").await,
        proxy.feedback("{}").await,
    ] {
        assert_eq!(reply.status, 401, "{reply:?}");
        assert!(reply.header("www-authenticate").starts_with("Bearer"));
        assert!(!reply.headers.contains_key("modalgate-policy"));
    }
    let reply = hello(&proxy, BOB).await;
    assert!(reply.status == 403 && !reply.headers.contains_key("modalgate-policy"), "{reply:?}");
    assert!(agent.calls().is_empty());
    hello(&proxy, ALICE).await.received();

    let card = proxy.get("/agents/a/.well-known/agent-card.json").await.json;
    let scheme = &card["securitySchemes"]["bearer"];
    assert_has(scheme["scheme"].as_str().unwrap(), "bearer");
    assert_has(scheme["httpAuthSecurityScheme"]["scheme"].as_str().unwrap(), "bearer");
    assert_eq!(card["security"], json!([{ "bearer": [] }]));
    assert!(card["securityRequirements"][0]["schemes"]["bearer"].is_object());
}

#[tokio::test]
async fn a_group_offers_a_caller_only_the_members_that_allow_it() {
    let url = Agent::text_only().await.url;
    let config = format!(
        "agents.staff = {{ url = {url:?}, allow = ['alice'] }}\nagents.open.url = {url:?}\ngroups.a.agents = ['staff', 'open']"
    );
    let proxy = Proxy::guarded(&config).await;
    assert_eq!(hello(&proxy, ALICE).await.header("modalgate-agent"), "staff");
    assert_eq!(hello(&proxy, BOB).await.header("modalgate-agent"), "open");
}

#[tokio::test]
async fn the_agent_gets_its_own_token_and_the_callers_goes_nowhere() {
    let agent = Agent::text_only().await;
    let config = agent.config("token = { file = 'own' }\npolicy = 'unruly'\ncapture = true\n[auth]\ntokens.alice = { file = 'alice' }");
    let files = [
        ("own", &b"agents-own"[..]),
        ("alice", ALICE.as_bytes()),
        ("policies/unruly.wasm", &UNRULY),
    ];
    let proxy = Proxy::start_with(&config, &files).await;
    let request = proxy.request("a?api_key=s3cret-query&lang=en").bearer_auth(ALICE);
    let request = request
        .header("modalgate-caller", "token:root")
        .header("cookie", "s3cret-cookie")
        .header("x-api-key", "s3cret-key")
        .header("x-jwt-assertion", "s3cret-jwt");
    let reply = Reply::to(request.json(&order("report", None, &[text("hi")]))).await;
    reply.received();
    hello(&proxy, "s3cret-wrong").await;

    let got = agent.calls().remove(0);
    assert_eq!(
        [&got.headers["authorization"], &got.headers["modalgate-caller"]],
        ["Bearer agents-own", "token:alice"]
    );
    assert_eq!(got.uri, "/?lang=en");
    until("it is recorded", async || {
        proxy.api("decisions").await.to_string().contains(reply.request_id())
    })
    .await;
    let stored = std::fs::read_dir(proxy.path(".modalgate"))
        .unwrap()
        .filter_map(|it| std::fs::read(it.unwrap().path()).ok());
    let stored = String::from_utf8_lossy(&stored.collect::<Vec<_>>().concat()).into_owned();
    assert_has(&stored, reply.request_id());
    for place in [
        format!("{:?}", got.headers),
        got.body,
        proxy.log().concat(),
        proxy.metrics().await,
        stored,
    ] {
        assert!(!place.contains("s3cret"));
    }

    proxy.write("alice", "rotated\r\n");
    until("the old token is refused", async || hello(&proxy, ALICE).await.status == 401).await;
    hello(&proxy, "rotated").await.received();
    proxy.write("alice", "");
    until("the token is revoked", async || hello(&proxy, "rotated").await.status == 401).await;
    assert_eq!(hello(&proxy, "").await.status, 401);
}

#[tokio::test]
async fn an_agents_redirect_is_not_followed_and_its_401_is_not_the_callers() {
    let target = Agent::text_only().await;
    let moved = (StatusCode::TEMPORARY_REDIRECT, [("location", target.url.clone())]);
    let proxy =
        Proxy::guarded(&serve_agent(&[], post(moved)).await.config("token = { file = 'bob' }"))
            .await;
    hello(&proxy, ALICE).await.assert_error(-32006, "HTTP 307");
    assert!(target.calls().is_empty());

    let proxy =
        Proxy::guarded(&serve_agent(&[], post(StatusCode::UNAUTHORIZED)).await.config("")).await;
    let reply = hello(&proxy, ALICE).await;
    assert_eq!(
        (reply.status, &reply.json["error"]["data"][0]["reason"]),
        (200, &json!("AGENT_REFUSED_CREDENTIALS"))
    );
}

#[tokio::test]
async fn a_jwt_counts_only_if_it_is_the_issuers_for_this_audience_and_in_date() {
    let [rsa, ec, ed, shared] = [("rsa", RS256), ("ec", ES256), ("ed", EdDSA), ("hmac", HS256)]
        .map(|(id, it)| Key::new(id, it));
    let (issuer, agent) =
        (Issuer::publishing(&[&rsa, &ec, &ed, &shared]).await, Agent::text_only().await);
    let proxy =
        Proxy::before(&agent, &format!("allow = ['jwt:{ISSUER}#bob']\n{}", issuer.config())).await;
    let now = jsonwebtoken::get_current_timestamp();
    let refused = [
        (ec.sign(json!({ "exp": now - 60 })), "expired"),
        (ec.sign(json!({ "exp": null })), "exp"),
        (ec.sign(json!({ "nbf": now + 3600 })), "yet"),
        (ec.sign(json!({ "iss": "https://other.example.com" })), "another issuer"),
        (ec.sign(json!({ "aud": "others" })), "another audience"),
        (ec.sign(json!({ "aud": null })), "aud"),
        (ec.sign(json!({ "sub": "" })), "sub"),
        (Key::new("ec", ES256).sign(json!({})), "none of the issuer's keys"),
        (shared.sign(json!({})), "token"),
    ];
    for (token, cause) in refused {
        let reply = hello(&proxy, &token).await;
        reply.assert_error(-32600, cause);
        assert_eq!(reply.status, 401);
    }
    assert_eq!(hello(&proxy, &ec.sign(json!({ "sub": "eve" }))).await.status, 403);
    assert!(agent.calls().is_empty());

    for key in [rsa, ec, ed] {
        hello(&proxy, &key.sign(json!({ "aud": ["others", "agents"] }))).await.received();
        let headers = agent.calls().pop().unwrap().headers;
        assert_eq!(headers["modalgate-caller"], format!("jwt:{ISSUER}#bob"));
        assert_eq!(headers.get("authorization"), None);
    }
}

#[tokio::test]
async fn the_issuers_keys_rotate_with_no_restart() {
    let [old, new] = ["old", "new"].map(|id| Key::new(id, ES256));
    let (issuer, agent) = (Issuer::publishing(&[&old]).await, Agent::text_only().await);
    let on_demand = Proxy::before(&agent, &issuer.config()).await;
    let on_schedule = Proxy::before(&agent, &(issuer.config() + "jwks_ttl = '100ms'")).await;
    let [old_token, new_token] = [&old, &new].map(|key| key.sign(json!({})));
    for proxy in [&on_demand, &on_schedule] {
        hello(proxy, &old_token).await.received();
    }
    issuer.publish(&[&new]);
    hello(&on_demand, &new_token).await.received();
    until("the old key is refused", async || hello(&on_schedule, &old_token).await.status == 401)
        .await;
}

#[tokio::test]
async fn while_there_are_no_keys_a_jwt_gets_503_and_a_static_token_works() {
    let (_socket, down) = closed_port();
    let jwt = format!("[auth.jwt]\nissuer = {ISSUER:?}\naudience = 'agents'\njwks_url = {down:?}");
    let proxy = Proxy::guarded(&Agent::text_only().await.config(&jwt)).await;
    assert_eq!(hello(&proxy, &Key::new("k", ES256).sign(json!({}))).await.status, 503);
    hello(&proxy, ALICE).await.received();
}

#[tokio::test]
async fn a_policy_reads_the_callers_claims() {
    let key = Key::new("k", ES256);
    let config = format!("policy = 'unruly'\n{}", Issuer::publishing(&[&key]).await.config());
    let proxy = guests::with_unruly(&Agent::text_only().await, &config).await;
    let token = key.sign(json!({ "roles": ["staff"] }));
    for (name, expected) in [("roles", r#"["staff"]"#), ("sub", r#""bob""#), ("other", "none")] {
        let reply = proxy.post_as(&token, &order("claim", Some(name), &[text("hi")])).await;
        assert_eq!(reply.received()[0]["text"], expected);
    }
}
