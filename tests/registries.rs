//! `policy publish` and `[policies.sources]`, against a real registry.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::{Method, StatusCode};
use axum::routing::get;

use crate::support::guests::{self, label};
use crate::support::registry::*;
use crate::support::*;

on_both_stores!(the_last_good_version_outlasts_a_bad_one_an_outage_and_a_restart);

async fn until_said(proxy: &Proxy, pointer: &str, expected: &str) {
    until(&format!("{pointer} says {expected}"), async || {
        let policy = proxy.api("policies/triage").await;
        policy.pointer(pointer).unwrap().to_string().contains(expected)
    })
    .await;
}

#[tokio::test]
async fn what_is_published_has_the_cncfs_layout() {
    let (registry, component) = (Registry::open().await, version(1));
    let published = publish(&component, &registry.reference("v1")).await;
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let get = |path: String| {
        let request = http.get(format!("http://{}/v2/team/triage/{path}", registry.host));
        Reply::to(request.header("accept", "application/vnd.oci.image.manifest.v1+json"))
    };
    let manifest = get("manifests/v1".into()).await;
    let pinned =
        format!("{}@{}", registry.reference("v1"), manifest.header("docker-content-digest"));
    assert_eq!(published["pinned"], pinned);
    let (config, layers) = (&manifest.json["config"], manifest.json["layers"].as_array().unwrap());
    let digest = format!("sha256:{}", sha256(&component));
    assert_eq!(
        json!([config["mediaType"], layers.len(), layers[0]["mediaType"], layers[0]["digest"]]),
        json!(["application/vnd.wasm.config.v0+json", 1, "application/wasm", digest])
    );
    let config = get(format!("blobs/{}", config["digest"].as_str().unwrap())).await.json;
    assert_eq!(
        json!([config["architecture"], config["os"], config["layerDigests"]]),
        json!(["wasm", "wasip2", [digest]])
    );
    assert_has(config["component"]["exports"][0].as_str().unwrap(), "modalgate:policy/router@");

    let (code, _, noted) = try_publish(b"oops", &registry.reference("v2"), &[]).await;
    assert_eq!((code, get("manifests/v2".into()).await.status), (1, 404), "{noted}");
}

#[tokio::test]
async fn a_published_version_goes_live_by_itself_after_a_push_and_before_the_folder() {
    let (registry, agent) = (Registry::open().await, Agent::text_only().await);
    let (tag, files) = (registry.reference("stable"), [("policies/triage.wasm", &version(0)[..])]);
    let proxy = Proxy::start_with(&following(&agent, &tag), &files).await;
    assert_eq!(proxy.deciding().await, label("triage", &version(0)));
    until_said(&proxy, "/registry/error", "404").await;

    let first = publish(&version(1), &tag).await;
    until_serving(&proxy, &version(1)).await;
    let policy = proxy.api("policies/triage").await;
    assert_eq!(
        json!([policy["source"], policy["registry"]]),
        json!(["registry", { "reference": tag, "error": null }])
    );

    proxy.write("triage.wasm", version(2));
    assert_has(&proxy.command(&["policy", "push", "triage.wasm"]).await.1, "the registry holds");
    publish(&version(3), &tag).await;
    until_said(&proxy, "/overrides/digest", &sha256(&version(3))[..12]).await;
    assert_eq!(proxy.deciding().await, label("triage", &version(2)));
    assert_has(&proxy.command(&["policy", "rollback", "triage"]).await.1, "from the registry");
    assert_eq!(proxy.deciding().await, label("triage", &version(3)));

    proxy.reconfigure(&following(&agent, first["pinned"].as_str().unwrap())).await;
    assert_eq!(proxy.deciding().await, label("triage", &version(1)));
}

async fn the_last_good_version_outlasts_a_bad_one_an_outage_and_a_restart(store: Store) {
    let (mut registry, agent) = (Registry::open().await, Agent::text_only().await);
    let (tag, good) = (registry.reference("stable"), guests::bundled("priority-threshold"));
    let config =
        following(&agent, &tag).replace("[policies]", "settings.threshold = 0.2\n[policies]");
    publish(&good, &tag).await;
    let proxy = store.proxy(&config).await;
    assert_eq!(proxy.deciding().await, label("triage", &good));
    until("it is saved", async || {
        let query = sqlx::query("SELECT name FROM pulled_policies");
        query.fetch_optional(&mut store.connect().await).await.unwrap().is_some()
    })
    .await;

    publish(&guests::bundled("rate-limit"), &tag).await;
    until_said(&proxy, "/error", "refuses the settings").await;
    assert_eq!(proxy.deciding().await, label("triage", &good));
    assert_eq!(store.proxy(&config).await.deciding().await, label("triage", &good));

    proxy.write("triage.wasm", guests::version("priority-threshold", 1));
    for undo in ["rollback", "remove"] {
        proxy.command(&["policy", "push", "triage.wasm"]).await;
        assert_has(&proxy.command(&["policy", undo, "triage"]).await.1, "from the registry");
        assert_eq!(proxy.deciding().await, label("triage", &good));
    }

    registry.stop();
    until_said(&proxy, "/registry/error", "unreachable").await;
    assert_eq!(proxy.deciding().await, label("triage", &good));
    drop(proxy);
    let proxy = store.proxy(&config).await;
    assert_eq!(proxy.deciding().await, label("triage", &good));
    assert_eq!(proxy.metric(r#"policy_source_error{policy="triage"}"#).await, 1);

    let pinned = config.replace(&tag, &format!("{tag}@sha256:{}", "0".repeat(64)));
    let folder = Folder::with(&[("modalgate.toml", &store.config(&pinned))]);
    assert_has(&folder.refusal("check").await, "cannot pull");

    registry.resume().await;
    let mended = guests::version("priority-threshold", 2);
    publish(&mended, &tag).await;
    until_serving(&proxy, &mended).await;
    assert_eq!(proxy.metric(r#"policy_source_error{policy="triage"}"#).await, 0);

    assert_has(&proxy.command(&["policy", "remove", "triage"]).await.2, "none to remove");
    proxy.reconfigure(&agent.config("")).await;
    assert_eq!(proxy.command(&["policy", "remove", "triage"]).await.0, 0);
    assert_has(&proxy.command(&["policy", "remove", "triage"]).await.2, "no policy named");
}

#[tokio::test]
async fn a_component_that_does_not_match_its_digest_never_serves() {
    let (registry, agent) = (Registry::open().await, Agent::text_only().await);
    publish(&version(1), &registry.reference("v1")).await;
    std::fs::write(registry.blob(&sha256(&version(1))), version(2)).unwrap();
    let folder = Folder::with(&[("modalgate.toml", &following(&agent, &registry.reference("v1")))]);
    assert_has(&folder.refusal("check").await, "the component does not match its digest");
}

#[tokio::test]
async fn a_registry_that_rations_downloads_is_asked_ever_less_often() {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let times = asked.clone();
    let ration = async move |method: Method| {
        times.lock().unwrap().extend((method == Method::GET).then(Instant::now));
        StatusCode::TOO_MANY_REQUESTS
    };
    let url = serve(Router::new().route("/v2/triage/manifests/latest", get(ration))).await;
    let (tag, agent) =
        (format!("{}/triage", url.replace("http:", "oci:")), Agent::text_only().await);
    let files = [("policies/triage.wasm", &version(0)[..])];
    let proxy = Proxy::start_with(&following(&agent, &tag), &files).await;
    until_said(&proxy, "/registry/error", "429").await;
    until("it has asked four times", async || asked.lock().unwrap().len() >= 4).await;

    // A busy machine can only lengthen a pause.
    for (pair, least) in asked.lock().unwrap().windows(2).zip([200, 400, 800]) {
        assert!(pair[1] - pair[0] >= Duration::from_millis(least), "{pair:?}");
    }
}
