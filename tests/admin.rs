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
