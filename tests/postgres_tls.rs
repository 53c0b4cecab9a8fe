//! A PostgreSQL URL's demands on TLS are met as libpq meets them, or the URL is refused.

use crate::support::*;

#[tokio::test]
async fn the_server_is_verified_against_sslrootcert_alone() {
    let (own, other, agent) =
        (certificates::issue(), certificates::issue(), Agent::text_only().await);
    let (_store, port) = Store::postgres_with_tls(&own);
    let [own, other] = [&own, &other].map(|it| it.path("ca.pem").display().to_string());
    // The certificate names 127.0.0.1, and its CA is also the system's.
    for (host, mode, roots, is_trusted) in [
        ("127.0.0.1", "require", &*own, true),
        ("127.0.0.1", "require", &other, false),
        ("localhost", "verify-ca", &own, true),
        ("127.0.0.1", "verify-ca", &other, false),
        ("127.0.0.1", "verify-full", &own, true),
        ("localhost", "verify-full", &own, false),
        ("127.0.0.1", "verify-full", &other, false),
        ("127.0.0.1", "verify-full", "system", true),
        ("localhost", "verify-full", "system", false),
    ] {
        let url =
            format!("postgres://test@{host}:{port}/postgres?sslmode={mode}&sslrootcert={roots}");
        let config = format!("store.url = '{url}'\n{}", agent.config(""));
        let proxy = Proxy::start_in(&[("SSL_CERT_FILE", &own)], &config).await;
        let answer = proxy.api("decisions").await;
        assert_eq!(answer["decisions"].is_array(), is_trusted, "{url}: {answer}");
        assert!(
            is_trusted || answer["error"].as_str().unwrap().contains("certificate"),
            "{answer}"
        );
    }
}

#[tokio::test]
async fn a_demand_that_cannot_be_met_refuses_the_url() {
    let agent = Agent::text_only().await;
    for (query, cause) in [
        ("sslmode=require&channel_binding=require", "channel_binding=require is not supported"),
        ("sslmode=verify-full&sslcrl=revoked.pem", "sslcrl"),
        ("sslmode=verify-ca", "needs sslrootcert"),
        ("sslmode=require&sslrootcert=system", "needs sslmode=verify-full"),
        ("sslmode=require&sslrootcert=missing.pem", "missing.pem"),
    ] {
        let config = format!(
            "store.url = 'postgres://me:hush@127.0.0.1:1/db?{query}'\n{}",
            agent.config("")
        );
        let noted = Folder::with(&[("modalgate.toml", &config)]).refusal("check").await;
        assert_has(&noted, cause);
        assert!(!noted.contains("hush"), "{noted}");
    }
}
