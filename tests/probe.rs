//! `modalgate probe`, against correct agents and against one that breaks each claim in turn.

use axum::extract::RawQuery;
use axum::http::{HeaderMap, StatusCode};

use crate::support::browser::Browser;
use crate::support::flawed::{Flaw, Flawed, TOKEN};
use crate::support::python::Sdk;
use crate::support::*;

/// The exit code and the report.
async fn probe(url: &str, more: &[&str]) -> (i32, Value) {
    let mut command = modalgate();
    command
        .args(["probe", url, "--json", "--settle=50ms", "--slow-text=wait:600", "--token", TOKEN])
        .args(more);
    let (code, printed, noted) = outcome_async(command).await;
    (code, printed.parse().expect(&noted))
}

fn named<'a>(report: &'a Value, outcome: &str) -> Vec<&'a str> {
    let checks = report["checks"].as_array().unwrap().iter();
    checks.filter(|it| it["outcome"] == outcome).map(|it| it["name"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn the_sdks_agents_pass_directly_and_through_the_proxy() {
    let modes = "--input-modes=text/plain,audio/*,image/*,application/pdf,application/json";
    for agent in [Sdk::V1.agent(&[modes, "--compat"]), Sdk::V03.agent(&[modes])] {
        let (code, report) = probe(&agent.url, &[]).await;
        assert_eq!((code, named(&report, "skip")), (0, vec!["wrong credentials"]), "{report:#}");

        let config =
            format!("[agents.a]\nurl = {:?}\n[auth.tokens]\nci = {{ file = 'token' }}", agent.url);
        let proxy = Proxy::start_with(&config, &[("token", TOKEN.as_bytes())]).await;
        let (code, report) = probe(&format!("{}/agents/a", proxy.url), &[]).await;
        assert_eq!(code, 0, "{report:#}");
        for check in
            ["interface HTTP+JSON 1.0", "interface GRPC 1.0", "wrong credentials", "cancellation"]
        {
            assert!(named(&report, "pass").contains(&check), "{report:#}");
        }
    }
}

#[tokio::test]
async fn each_broken_claim_fails_its_own_check_and_no_other() {
    let (code, report) = probe(&Flawed::serve(None).await.0, &[]).await;
    assert_eq!((code, named(&report, "pass").len()), (0, 11), "{report:#}");
    let cases = [
        (Flaw::NoCard, "discovery"),
        (Flaw::DeadInterface, "interface HTTP+JSON 1.0"),
        (Flaw::NoStream, "streaming"),
        (Flaw::StreamStopsEarly, "streaming"),
        (Flaw::RefusesImages, "input image/png"),
        (Flaw::LetsAnyoneIn, "missing credentials"),
        (Flaw::TakesAnyToken, "wrong credentials"),
        (Flaw::ForgetsContext, "context"),
        (Flaw::IgnoresCancellation, "cancellation"),
        (Flaw::ArtifactAfterCancellation, "cancellation"),
        (Flaw::CancelsCompleted, "terminal state"),
        (Flaw::NoArtifact, "artifacts"),
        (Flaw::ChangesArtifact, "artifacts"),
    ];
    for (flaw, check) in cases {
        let (code, report) = probe(&Flawed::serve(Some(flaw)).await.0, &[]).await;
        assert_eq!((code, named(&report, "fail")), (1, vec![check]), "{flaw:?}: {report:#}");
    }
}

#[tokio::test]
async fn a_failure_is_saved_without_the_token_and_runs_again() {
    let ((url, agent), folder) =
        (Flawed::serve(Some(Flaw::ForgetsContext)).await, tempfile::tempdir().unwrap());
    probe(&url, &["--save-failures", folder.path().to_str().unwrap()]).await;
    let file = folder.path().join("1-context.json");
    let saved = std::fs::read_to_string(&file).unwrap();
    assert!(saved.contains("SendMessage") && !saved.contains(TOKEN), "{saved}");

    let replay = ["--replay", file.to_str().unwrap()];
    assert_eq!(named(&probe(&url, &replay).await.1, "fail"), ["context"]);
    agent.lock().unwrap().flaw = None;
    let (code, report) = probe(&url, &replay).await;
    assert_eq!((code, named(&report, "pass")), (0, vec!["discovery", "context"]));
}

#[tokio::test]
async fn a_saved_result_shows_on_the_dashboard_until_the_card_changes() {
    let (url, agent) = Flawed::serve(Some(Flaw::RefusesImages)).await;
    let proxy = Proxy::start(&format!("[agents.a]\nurl = {url:?}\ncard_ttl = '100ms'")).await;
    let (_, report) = probe(&url, &["--save=a", "--admin", &proxy.admin]).await;
    assert_eq!(proxy.api("probes").await["probes"][0]["report"], report);

    let browser = Browser::open(&proxy.admin).await;
    browser.wait_for("10 of 11 checks passed").await;
    browser.wait_for("<b>no</b>").await;
    agent.lock().unwrap().flaw = Some(Flaw::DeadInterface);
    browser.wait_for("lapsed").await;
    probe(&closed_port().1, &["--save=a", "--admin", &proxy.admin]).await;
    browser.wait_for("discovery failed").await;
    assert_eq!(browser.errors().await, json!([]));
}

#[tokio::test]
async fn a_key_in_the_query_is_tested_and_no_echo_of_a_secret_is_shown() {
    let card = axum::routing::get(async |headers: HeaderMap| {
        let mut card = card(&[]);
        card["supportedInterfaces"][0]["url"] =
            format!("http://{}/", headers["host"].to_str().unwrap()).into();
        card["securitySchemes"] =
            json!({ "key": { "type": "apiKey", "in": "query", "name": "code" } });
        card["security"] = json!([{ "key": [] }]);
        axum::Json(card)
    });
    // Its error repeats the query, and then the token across the place where an excerpt ends.
    let endpoint = axum::routing::post(async |RawQuery(query): RawQuery| match query.as_deref() {
        Some(query @ "code=s3cret%2Fcode") => {
            (StatusCode::INTERNAL_SERVER_ERROR, format!("{query:190}{TOKEN}"))
        }
        _ => (StatusCode::UNAUTHORIZED, String::new()),
    });
    let url =
        serve(axum::Router::new().route("/.well-known/agent.json", card).route("/", endpoint))
            .await;
    let (_, report) = probe(&format!("{url}/?code=s3cret%2Fcode"), &[]).await;
    assert_eq!(named(&report, "pass"), ["discovery", "missing credentials", "wrong credentials"]);
    assert_has(&report["checks"][1].to_string(), "HTTP 500");
    assert!(!report.to_string().contains("s3cret"), "{report:#}");
}
