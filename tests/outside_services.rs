//! Key sets, the model hub and a connection pooler, as they really behave.

use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use aws_lc_rs::signature::{ECDSA_P521_SHA512_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use axum::routing::get;
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::Algorithm;
use tokio::sync::watch;

use crate::support::issuer::{ISSUER, Issuer, Key};
use crate::support::*;

async fn status(proxy: &Proxy, token: &str) -> u16 {
    proxy
        .post_with(message(&[text("hi")]), &[("authorization", &format!("Bearer {token}"))])
        .await
        .status
}

#[tokio::test]
async fn a_set_with_no_usable_key_replaces_no_good_one_and_cognitos_tokens_are_taken() {
    let key = Key::new("one", Algorithm::ES256);
    let issuer = Issuer::publishing(&[&key]).await;
    let proxy =
        Proxy::before(&Agent::text_only().await, &(issuer.config() + "jwks_ttl = '50ms'")).await;
    for (claims, expected) in [
        (json!({ "aud": null, "client_id": "agents" }), 200),
        (json!({ "aud": null, "client_id": "other" }), 401),
        (json!({ "aud": "other", "client_id": "agents" }), 401),
    ] {
        assert_eq!(status(&proxy, &key.sign(claims)).await, expected);
    }
    issuer.publish(&[]);
    proxy.logged("has no public key").await;
    assert_eq!(status(&proxy, &key.sign(json!({}))).await, 200);
}

#[tokio::test]
async fn a_new_es512_key_is_kept_though_the_caller_who_caused_its_fetch_hangs_up() {
    let pair = EcdsaKeyPair::generate(&ECDSA_P521_SHA512_FIXED_SIGNING).unwrap();
    let (x, y) = pair.public_key().as_ref()[1..].split_at(66);
    let jwk = json!({ "kty": "EC", "crv": "P-521", "alg": "ES512", "x": URL_SAFE_NO_PAD.encode(x), "y": URL_SAFE_NO_PAD.encode(y) });
    let token = |subject: &str, signed_for: &str| {
        let head = |subject: &str| {
            let claims = json!({ "iss": ISSUER, "aud": "agents", "sub": subject, "exp": 4e9 });
            [json!({ "alg": "ES512" }), claims]
                .map(|it| URL_SAFE_NO_PAD.encode(it.to_string()))
                .join(".")
        };
        let signature =
            pair.sign(&aws_lc_rs::rand::SystemRandom::new(), head(signed_for).as_bytes()).unwrap();
        format!("{}.{}", head(subject), URL_SAFE_NO_PAD.encode(signature))
    };
    let (fetches, (release, released)) = (Arc::new(AtomicUsize::new(0)), watch::channel(false));
    let count = fetches.clone();
    let keys = get(async move || {
        let turn = count.fetch_add(1, Ordering::Relaxed);
        released.clone().wait_for(|it| *it || turn != 1).await.unwrap();
        // Later fetches bring no key, so only the one that was left behind can have brought the new one.
        let sets = [json!([{ "kty": "OKP", "crv": "Ed25519", "x": "A".repeat(43) }]), json!([jwk])];
        Json(json!({ "keys": sets.get(turn).unwrap_or(&json!([])) }))
    });
    let url = serve(Router::new().route("/", keys)).await;
    let table = format!("[auth.jwt]\nissuer = {ISSUER:?}\naudience = 'agents'\njwks_url = {url:?}");
    let (proxy, good) =
        (Proxy::before(&Agent::text_only().await, &table).await, token("bob", "bob"));
    tokio::select! {
        _ = status(&proxy, &good) => panic!("the keys have not come"),
        () = until("they are being fetched", async || fetches.load(Ordering::Relaxed) == 2) => {}
    }
    proxy.metrics().await;
    release.send(true).unwrap();
    assert_eq!(
        [status(&proxy, &good).await, status(&proxy, &token("eve", "bob")).await],
        [200, 401]
    );
}

#[tokio::test]
async fn a_stalled_download_times_out_and_none_begins_offline() {
    let hub = serve(Router::new().fallback(std::future::pending::<()>)).await;
    for (variable, cause) in [
        ("HF_HUB_DOWNLOAD_TIMEOUT", "nothing came for 1s"),
        ("HF_HUB_OFFLINE", "HF_HUB_OFFLINE is set"),
    ] {
        let (folder, mut pull) = (Folder::with(&[]), modalgate());
        pull.args(["models", "pull", "audio"])
            .env("HF_ENDPOINT", &hub)
            .env("HF_HUB_CACHE", folder.path("hub"))
            .env(variable, "1");
        let (code, _, said) = outcome_async(pull).await;
        assert_eq!(code, 1);
        assert_has(&said, cause);
    }
}

#[tokio::test]
async fn two_replicas_share_a_store_behind_pgbouncer() {
    let (store, port) = (Store::postgres(), free_port());
    let sockets = store.url.split_once("host=").unwrap().1;
    let settings = format!(
        "[databases]\npostgres = host={sockets} user=test\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
         unix_socket_dir =\nauth_type = any\npool_mode = session\ndefault_pool_size = 30\nignore_startup_parameters = extra_float_digits\n"
    );
    std::fs::write(format!("{sockets}/pgbouncer.ini"), settings).unwrap();
    let mut pgbouncer = Command::new("/usr/sbin/pgbouncer");
    let _pooler = Server::listening(
        store.as_owner(&mut pgbouncer).arg("pgbouncer.ini").stderr(Stdio::null()),
        port,
    )
    .await;

    let url = Agent::text_only().await.url;
    let config = format!(
        "store.url = 'postgres://test@127.0.0.1:{port}/postgres'\nagents.m.url = {url:?}\ngroups.a.agents = ['m']"
    );
    let (one, other) = tokio::join!(Proxy::start(&config), Proxy::start(&config));
    let id = one.send(&[text("hi")]).await.task()["id"].take();
    assert_eq!(
        other.post(call("GetTask", json!({ "id": id }))).await.header("modalgate-agent"),
        "m"
    );
    assert_eq!(other.last_decision().await["task_id"], id);
}

#[tokio::test]
async fn a_download_is_retried_after_a_429_and_resumed_where_it_broke_off() {
    let (weights, ranges) = (vec![7; 3000], Arc::new(Mutex::new(Vec::new())));
    let (digest, seen) = (sha256(&weights), ranges.clone());
    let serve_weights = async move |method: axum::http::Method, headers: axum::http::HeaderMap| {
        let response =
            axum::http::Response::builder().header("x-repo-commit", "00").header("etag", &digest);
        let range = headers.get("range").map(|it| it.to_str().unwrap().to_owned());
        let start = range.as_ref().map_or(0, |it| it[6..it.len() - 1].parse().unwrap());
        let mut seen = seen.lock().unwrap();
        seen.extend((method == "GET").then_some(start));
        let broken = futures_util::stream::once(async {
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            Err(std::io::Error::other("gone"))
        });
        let first = futures_util::stream::iter([Ok(weights[..1000].to_vec())]);
        match (seen.len(), range) {
            (1, _) => response
                .status(429)
                .header("ratelimit", r#""resolvers";r=0;t=0"#)
                .body(axum::body::Body::empty()),
            (_, None) => response
                .body(axum::body::Body::from_stream(futures_util::StreamExt::chain(first, broken))),
            _ => response.status(206).body(weights[start..].to_vec().into()),
        }
        .unwrap()
    };
    let routes = Router::new()
        .route("/openai/whisper-base/resolve/main/model.safetensors", get(serve_weights));
    let hub = serve(routes.fallback(([("x-repo-commit", "00")], "{}"))).await;
    let (folder, mut pull) = (Folder::with(&[]), modalgate());
    pull.args(["models", "pull", "audio"])
        .env("HF_ENDPOINT", &hub)
        .env("HF_HUB_CACHE", folder.path("hub"));
    let (code, _, said) = outcome_async(pull).await;
    assert_eq!((code, &ranges.lock().unwrap()[..]), (0, &[0, 0, 1000][..]), "{said}");
    assert_eq!(
        folder.read("hub/models--openai--whisper-base/snapshots/00/model.safetensors"),
        "\x07".repeat(3000)
    );
}

#[tokio::test]
async fn a_url_with_no_host_or_with_several_finds_the_server_that_takes_writes() {
    let (standby, primary, agent) =
        (Store::postgres(), Store::postgres(), Agent::text_only().await);
    let [standby_socket, primary_socket] =
        [&standby, &primary].map(|it| it.url.split_once("host=").unwrap().1);
    let set_read_only = async |store: &Store, value: &str| {
        let sql = format!("ALTER SYSTEM SET default_transaction_read_only = {value}");
        sqlx::raw_sql(sqlx::AssertSqlSafe(sql)).execute(&mut store.connect().await).await.unwrap();
        store.stop();
        store.start();
    };
    set_read_only(&standby, "on").await;
    let (_held, dead) = closed_port();
    let [first, second] = [standby_socket, primary_socket].map(|it| it.replace('/', "%2F"));
    let mut proxies = Vec::new();
    for url in [
        format!("postgresql://test:p%40ss+word@/postgres?host={primary_socket}"),
        format!("postgresql://test@/postgres?host={standby_socket},{primary_socket}"),
        format!(
            "postgresql://test@{},{first},{second}/postgres?target_session_attrs=read-write",
            &dead[7..]
        ),
    ] {
        let proxy = Proxy::start(&format!("store.url = {url:?}\n{}", agent.config(""))).await;
        let id = proxy.send(&[text("hi")]).await.request_id().to_owned();
        until("it is logged", async || proxy.api("decisions").await.to_string().contains(&id))
            .await;
        proxies.push(proxy);
    }

    // The other server has no tables, which shows that it is the one that answers.
    primary.stop();
    set_read_only(&standby, "off").await;
    until("it has moved", async || {
        proxies[2].api("decisions").await.to_string().contains("does not exist")
    })
    .await;
}
