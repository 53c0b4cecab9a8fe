//! The dashboard, in a real browser. The tests are in `tests/dashboard`, and these run them.

use std::process::Command;

use crate::support::{binary, in_repository};

fn passes(name: &str) {
    let output = Command::new("node")
        .args(["--test", "--test-reporter=spec"])
        .arg(in_repository(&format!("tests/dashboard/{name}.test.js")))
        .env("MODALGATE", binary())
        .output()
        .expect("run scripts/test");
    let [printed, noted] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{printed}{noted}");
}

#[test]
fn the_overview_shows_traffic_health_and_what_needs_attention() {
    passes("overview");
}

#[test]
fn messages_are_found_and_tell_their_story() {
    passes("messages");
}

#[test]
fn experiments_are_legible_and_can_be_steered() {
    passes("experiments");
}

#[test]
fn an_experiment_says_what_has_happened_and_what_runs_now() {
    passes("steering");
}

#[test]
fn policies_are_shown_tried_and_rolled_back() {
    passes("policies");
}

#[test]
fn a_policy_from_a_registry_is_followed_and_rolled_back_to() {
    passes("registry");
}

#[test]
fn links_lead_somewhere_and_back_returns_to_the_place() {
    passes("links");
}

#[test]
fn a_token_decides_what_may_be_seen_and_done() {
    passes("access");
}

#[test]
fn an_outage_is_named_and_recovered_from() {
    passes("outages");
}

#[test]
fn every_page_keeps_text_as_text_names_zones_and_works_by_keyboard() {
    passes("every-page");
}

#[test]
fn the_pages_of_an_evaluation_are_legible() {
    passes("evaluation");
}

#[test]
fn cost_usage_and_judges_are_shown() {
    passes("cost");
}
