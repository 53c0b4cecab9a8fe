//! Who may use the admin listener.

use crate::support::*;

async fn status(proxy: &Proxy, path: &str, header: (&str, &str)) -> u16 {
    Reply::to(proxy.http.get(format!("{}{path}", proxy.admin)).header(header.0, header.1))
        .await
        .status
}

#[tokio::test]
async fn with_no_token_a_web_page_cannot_use_the_api() {
    let proxy = Proxy::before(&Agent::text_only().await, "").await;
    let cases = [
        (("host", "localhost:9090"), 200),
        (("origin", &*proxy.admin), 200),
        (("host", "rebound.example"), 403),
        (("origin", "http://example.com"), 403),
        (("origin", "null"), 403),
    ];
    for (header, expected) in cases {
        assert_eq!(status(&proxy, "/api/v1/policies", header).await, expected, "{header:?}");
    }
}

#[tokio::test]
async fn a_token_guards_everything_but_the_probes() {
    let config = Agent::text_only().await.config("[admin]\ntoken = { file = 'token' }");
    let proxy = Proxy::start_with(&config, &[("token", b"s3cret\n")]).await;
    assert_eq!(status(&proxy, "/api/v1/agents", ("authorization", "Bearer wrong")).await, 401);
    assert_eq!(status(&proxy, "/api/v1/agents", ("authorization", "bearer s3cret")).await, 200);
    for probe in ["/healthz", "/readyz"] {
        assert_eq!(status(&proxy, probe, ("host", "10.0.0.7:9090")).await, 200);
    }
}

#[tokio::test]
async fn a_malformed_query_gets_an_error_in_json() {
    let proxy = Proxy::before(&Agent::text_only().await, "").await;
    assert_has(proxy.api("decisions?limit=many").await["error"].as_str().unwrap(), "limit");
}

#[tokio::test]
async fn the_read_token_changes_nothing_and_reads_no_content() {
    let more =
        "policy = 'unruly'\ncapture = true\n[admin]\ntoken.file = 'full'\nread_token.file = 'read'";
    let files =
        [("full", &b"full"[..]), ("read", b"read"), ("policies/unruly.wasm", &guests::UNRULY)];
    let proxy = Proxy::start_with(&Agent::text_only().await.config(more), &files).await;
    proxy.script(json!([["set", "my secret", "my secret", 600]])).await;
    let ask = async |token: &str, method: &str, path: &str| {
        let request =
            proxy.http.request(method.parse().unwrap(), format!("{}/{path}", proxy.admin));
        Reply::to(request.bearer_auth(token)).await
    };
    let state = "api/v1/state?scope=agents.a/unruly";
    for path in [state, "api/v1/recordings"] {
        assert_has(&ask("full", "GET", path).await.text, "my secret");
    }
    for path in ["metrics", "api/v1/overview", "api/v1/policies", "api/v1/decisions", state] {
        let reply = ask("read", "GET", path).await;
        assert!(reply.status == 200 && !reply.text.contains("my secret"), "{reply:?}");
    }
    for (method, path) in [
        ("GET", "api/v1/recordings"),
        ("DELETE", state),
        ("PUT", "api/v1/policies/unruly"),
        ("DELETE", "api/v1/policies/unruly"),
        ("POST", "api/v1/agents/a/dry-run"),
        ("POST", "api/v1/experiments/e/stop"),
    ] {
        assert_eq!(ask("read", method, path).await.status, 403, "{method} {path}");
    }
    assert_eq!(ask("read", "GET", "api/v1/overview").await.json["read_only"], true);

    let alone = Agent::text_only().await.config("[admin]\nread_token.file = 'read'");
    let folder = Folder::with(&[("modalgate.toml", &alone), ("read", "read")]);
    assert_has(&folder.refusal("check").await, "admin.read_token needs admin.token");
}
