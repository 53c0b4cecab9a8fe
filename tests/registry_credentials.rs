//! Docker's credentials, against a real registry that asks for a password or a token.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::extract::Query;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jsonwebtoken::{Algorithm, EncodingKey, Header};

use crate::support::guests::label;
use crate::support::registry::*;
use crate::support::*;

/// Publishes and pulls as the user `ci`, after failing with no credentials and with wrong ones.
async fn logs_in(registry: &Registry, environment: &[(&str, &str)]) {
    let (docker, tag) = (Folder::with(&[]), registry.reference("v1"));
    let folder = docker.path("");
    let environment = [environment, &[("DOCKER_CONFIG", folder.to_str().unwrap())]].concat();
    let log_in = |password: &str| {
        let auth = STANDARD.encode(format!("ci:{password}"));
        docker.write(
            "config.json",
            json!({ "auths": { &registry.host: { "auth": auth } } }).to_string(),
        );
    };
    assert_has(&try_publish(&version(1), &tag, &environment).await.2, "run `docker login");
    log_in("hunter2");
    let noted = try_publish(&version(1), &tag, &environment).await.2;
    assert!(noted.contains("401") && !noted.contains("hunter2"), "{noted}");
    log_in("s3cret");
    let (code, _, noted) = try_publish(&version(1), &tag, &environment).await;
    assert_eq!(code, 0, "{noted}");
    let proxy = Proxy::start_in(&environment, &following(&Agent::text_only().await, &tag)).await;
    assert_eq!(proxy.deciding().await, label("triage", &version(1)));
}

#[tokio::test]
async fn dockers_credentials_open_a_registry_with_passwords_and_tls() {
    let files = certificates::issue();
    files.write("htpasswd", HTPASSWD);
    let auth = json!({ "htpasswd": { "realm": "test", "path": files.path("htpasswd") } });
    let tls = json!({ "certificate": files.path("cert.pem"), "key": files.path("key.pem") });
    let authority = files.path("ca.pem");
    logs_in(&Registry::start(auth, tls).await, &[("SSL_CERT_FILE", authority.to_str().unwrap())])
        .await;
}

#[tokio::test]
async fn a_credential_helper_logs_in_and_one_that_fails_or_hangs_is_named() {
    let docker = Folder::with(&[("htpasswd", HTPASSWD), ("config.json", r#"{"credsStore":"x"}"#)]);
    let auth = json!({ "htpasswd": { "realm": "test", "path": docker.path("htpasswd") } });
    let registry = Registry::start(auth, Value::Null).await;
    let folder = docker.path("").display().to_string();
    let path = format!("{folder}:{}", std::env::var("PATH").unwrap());
    let publish_with = async |helper: &str| {
        docker.write("docker-credential-x", format!("#!/bin/sh\ncat >/dev/null\n{helper}"));
        std::fs::set_permissions(docker.path("docker-credential-x"), Permissions::from_mode(0o755))
            .unwrap();
        let environment = [("DOCKER_CONFIG", &folder[..]), ("PATH", &path)];
        try_publish(&version(1), &registry.reference("v1"), &environment).await
    };

    let (code, _, noted) = publish_with(r#"echo '{"Username":"ci","Secret":"s3cret"}'"#).await;
    assert_eq!(code, 0, "{noted}");
    assert_has(&publish_with("echo the keyring is locked; exit 1").await.2, "keyring is locked");
    let hang = "timeout 60 tail --pid=$PPID -f /dev/null || touch $DOCKER_CONFIG/outlasted";
    assert_has(&publish_with(hang).await.2, "credential helper gave no answer");
    assert!(!docker.path("outlasted").exists(), "the command waited for its helper");
}

#[tokio::test]
async fn dockers_credentials_open_a_registry_with_tokens() {
    let files = certificates::issue();
    let der = |arguments: &str| {
        run(Command::new("openssl")
            .current_dir(files.path(""))
            .args(arguments.split(' '))
            .args(["-outform", "DER"]))
    };
    let (key, certificate) = (der("rsa -in key.pem -traditional"), der("x509 -in cert.pem"));
    let grant = async move |headers: HeaderMap, Query(asked): Query<Value>| {
        let basic = format!("Basic {}", STANDARD.encode("ci:s3cret"));
        if headers.get("authorization").is_none_or(|it| *it != basic) {
            return Err(StatusCode::UNAUTHORIZED);
        }
        let scope = Vec::from_iter(asked["scope"].as_str().unwrap().split(':'));
        let access = json!({ "type": scope[0], "name": scope[1], "actions": Vec::from_iter(scope[2].split(',')) });
        let claims =
            json!({ "iss": "test", "aud": asked["service"], "exp": u32::MAX, "access": [access] });
        let mut header = Header::new(Algorithm::RS256);
        header.x5c = Some(vec![STANDARD.encode(&certificate)]);
        let token = jsonwebtoken::encode(&header, &claims, &EncodingKey::from_rsa_der(&key));
        Ok(Json(json!({ "token": token.unwrap() })))
    };
    let realm = serve(Router::new().route("/", get(grant))).await;
    let token = json!({ "realm": realm, "service": "policies", "issuer": "test", "rootcertbundle": files.path("ca.pem") });
    logs_in(&Registry::start(json!({ "token": token }), Value::Null).await, &[]).await;
}

#[tokio::test]
async fn a_token_that_is_refused_with_no_challenge_is_renewed_within_the_poll() {
    let (registry, agent) = (Registry::open().await, Agent::text_only().await);
    let valid = Arc::new(Mutex::new(("first", StatusCode::FORBIDDEN)));
    let (granted, checked, host) = (valid.clone(), valid.clone(), registry.host.clone());
    let grant = async move || Json(json!({ "token": granted.lock().unwrap().0 }));
    let challenge = format!("Bearer realm=\"{}\"", serve(Router::new().fallback(grant)).await);
    let front = Router::new().fallback(async move |uri: Uri, headers: HeaderMap| {
        let (token, refusal) = *checked.lock().unwrap();
        match headers.get("authorization") {
            None => (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response(),
            Some(given) if *given != format!("Bearer {token}") => refusal.into_response(),
            Some(_) => Redirect::temporary(&format!("http://{host}{uri}")).into_response(),
        }
    });
    let tag = format!("{}/team/triage:stable", serve(front).await.replace("http:", "oci:"));
    publish(&version(1), &registry.reference("stable")).await;
    let proxy = Proxy::start(&following(&agent, &tag)).await;

    for (number, token, refusal) in
        [(2, "second", StatusCode::FORBIDDEN), (3, "third", StatusCode::BAD_REQUEST)]
    {
        *valid.lock().unwrap() = (token, refusal);
        publish(&version(number), &registry.reference("stable")).await;
        until_serving(&proxy, &version(number)).await;
    }
    let log = proxy.log().concat();
    assert!(!log.contains("registry fails"), "{log}");
}

#[tokio::test]
async fn credentials_follow_no_redirect_within_the_blob_store() {
    let (registry, agent) = (Registry::open().await, Agent::text_only().await);
    let seen = Arc::new(Mutex::new(Vec::new()));
    let (noted, host) = (seen.clone(), registry.host.clone());
    let store = Router::new().fallback(async move |uri: Uri, headers: HeaderMap| {
        noted.lock().unwrap().push(headers.contains_key("authorization"));
        match uri.query() {
            None => Redirect::temporary(&format!("{uri}?again")),
            Some(_) => Redirect::temporary(&format!("http://{host}{}", uri.path())),
        }
    });
    let grant = Router::new().fallback(Json(json!({ "token": "hush" })));
    let (store, challenge) =
        (serve(store).await, format!("Bearer realm=\"{}\"", serve(grant).await));
    let front = Router::new().fallback(async move |uri: Uri, headers: HeaderMap| {
        match headers.get("authorization") {
            None => (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response(),
            Some(_) => Redirect::temporary(&format!("{store}{uri}")).into_response(),
        }
    });
    let tag = format!("{}/team/triage:stable", serve(front).await.replace("http:", "oci:"));
    publish(&version(1), &registry.reference("stable")).await;
    until_serving(&Proxy::start(&following(&agent, &tag)).await, &version(1)).await;
    let seen = seen.lock().unwrap();
    assert!(seen.len() >= 4 && !seen.contains(&true), "{seen:?}");
}

#[tokio::test]
async fn a_wrong_password_is_tried_ever_less_often_and_a_new_one_at_once() {
    let tried = Arc::new(Mutex::new(Vec::new()));
    let seen = tried.clone();
    let refuse = async move |headers: HeaderMap| {
        let password =
            headers.get("authorization").map(|it| (it.clone(), std::time::Instant::now()));
        seen.lock().unwrap().extend(password);
        (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic realm=\"test\"")])
    };
    let host = serve(Router::new().fallback(refuse)).await.replace("http://", "");
    let docker = Folder::with(&[]);
    let log_in = |password: &str| {
        let auth = STANDARD.encode(format!("ci:{password}"));
        docker.write("config.json", json!({ "auths": { &host: { "auth": auth } } }).to_string());
    };
    log_in("wrong");
    let config = following(&Agent::text_only().await, &format!("oci://{host}/triage"))
        .replace("triage", "capability-only");
    let _proxy =
        Proxy::start_in(&[("DOCKER_CONFIG", docker.path("").to_str().unwrap())], &config).await;
    until("it has tried five times", async || tried.lock().unwrap().len() >= 5).await;
    // A busy machine can only lengthen a pause.
    for (pair, least) in tried.lock().unwrap().windows(2).zip([200, 400, 800, 1600]) {
        assert!((pair[1].1 - pair[0].1).as_millis() >= least, "{pair:?}");
    }
    log_in("another");
    until("it tries the new one", async || {
        tried.lock().unwrap().windows(2).any(|it| it[0].0 != it[1].0)
    })
    .await;
}
