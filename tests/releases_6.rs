//! A store in format 6, and the components built for interface 1.2.0, work as they did.

use std::collections::BTreeSet;

use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Json, Router};

use crate::support::guests::{label, order, script};
use crate::support::release::{Upgraded, assert_still_said, component, entries, items, told};
use crate::support::*;

on_both_stores!(
    the_admin_api_says_all_that_the_release_said,
    the_exports_have_the_rows_that_the_release_gave,
    replay_finds_what_the_release_found_for_policies_and_guards,
    a_task_keeps_its_owner_and_its_member,
    a_new_decision_is_listed_before_the_old_ones,
    values_and_counters_continue,
    feedback_on_an_old_labelled_request_counts_and_replaces_the_old_value,
    a_rollout_keeps_its_step_until_it_has_its_units,
    a_promotion_stays_in_force,
    a_closed_phases_totals_stay_exact,
    a_running_phases_totals_stay_exact_past_twenty_segments,
    the_pulled_policy_serves_while_its_registry_is_down,
    guards_for_1_2_0_mask_and_refuse_as_they_did,
);

/// The window of the release's counters.
const AGE: u32 = u32::MAX;

async fn upgrade(store: &Store) -> Upgraded {
    let policies =
        [("plain", "text-bottleneck-1.1.0"), ("mask", "redact-1.2.0"), ("unruly", "unruly-1.2.0")];
    let mut agents = Vec::new();
    for name in ["desk", "kiosk", "v1", "v2", "gone", "studio", "vault", "metered"] {
        agents.push((name, Agent::text_only().await));
    }
    Upgraded::start(store, "store-6", &policies, agents).await
}

async fn the_admin_api_says_all_that_the_release_said(store: Store) {
    upgrade(&store).await.assert_same_answers().await;
}

async fn the_exports_have_the_rows_that_the_release_gave(store: Store) {
    let upgraded = upgrade(&store).await;
    for (name, then) in entries(&upgraded.said["exports"]) {
        let arguments = ["experiment", "export", name.as_str(), "--format=jsonl"];
        let (code, printed, noted) = upgraded.proxy.command(&arguments).await;
        assert_eq!(code, 0, "{noted}");
        let now = Value::from_iter(printed.lines().map(|row| row.parse::<Value>().unwrap()));
        assert_still_said(&now, then, name);
    }
}

async fn replay_finds_what_the_release_found_for_policies_and_guards(store: Store) {
    let mut upgraded = upgrade(&store).await;
    // The release did not record one plan's `retry`, and took it for the same without knowing.
    let studio = &mut upgraded.said["replays"]["policies/unruly.wasm --agent=studio"];
    (studio["same"], studio["unknown"]) = (10.into(), 1.into());
    studio["unknowns"] = json!([{ "what": "the live policy's `retry` was not captured" }]);
    upgraded.assert_same_replays().await;
}

async fn a_task_keeps_its_owner_and_its_member(store: Store) {
    upgrade(&store).await.assert_same_owners_and_members().await;
}

async fn a_new_decision_is_listed_before_the_old_ones(store: Store) {
    upgrade(&store).await.assert_a_new_decision_comes_first().await;
}

/// The unruly guest's answers to the steps, in the scope that the release filled.
async fn answers(upgraded: &Upgraded, steps: Value) -> Value {
    let reply = upgraded.post(ALICE, "agents/studio", &script(steps, &[text("hi")])).await;
    told(&reply).parse().unwrap()
}

async fn values_and_counters_continue(store: Store) {
    let upgraded = upgrade(&store).await;
    let read =
        json!([["get", "greeting"], ["get", "größe\0"], ["get", "deleted"], ["get", "cleared"]]);
    assert_eq!(answers(&upgraded, read).await, json!(["second", "表\0", null, null]));
    // Two of the release's processes added 2 and 0.5 to the first.
    let counts = json!([["count", "calls", 1, AGE], ["count", "cleared", 1, AGE]]);
    assert_eq!(answers(&upgraded, counts).await, json!([{ "Ok": 3.5 }, { "Ok": 1.0 }]));
    let changed =
        answers(&upgraded, json!([["set", "greeting", "third", AGE], ["get", "greeting"]])).await;
    assert_eq!(changed, json!([{ "Ok": null }, "third"]));

    let metered = upgraded.post(ALICE, "agents/metered", &message(&[text("hi")])).await;
    assert_eq!(told(&metered), r#"[{"Ok":3.0}]"#);
}

async fn feedback_on_an_old_labelled_request_counts_and_replaces_the_old_value(store: Store) {
    let upgraded = upgrade(&store).await;
    let assert_tally = async |metric: &str, count: u32, mean: f64| {
        let tally = answers(&upgraded, json!([["outcomes", "brief", metric]])).await[0].take();
        assert_still_said(&json!([tally[0], tally[1]]), &json!([count, mean]), metric);
    };
    assert_tally("modalgate.error_rate", 4, 0.0).await;
    // The release took 1, 2, 3 and 4 stars, each under another kind of id.
    let mut mean = 2.5;
    assert_tally("stars", 4, mean).await;
    for old in items(&upgraded.said["labelled"]) {
        let (kind, stars) = (old["rated_by"].as_str().unwrap(), old["stars"].as_f64().unwrap());
        for (metric, value) in [("stars", stars + 4.0), ("late", stars)] {
            let body = json!({ kind: old[kind], "metric": metric, "value": value });
            assert_eq!(upgraded.post(BOB, "feedback", &body).await.status, 404, "{body}");
            assert_eq!(upgraded.post(ALICE, "feedback", &body).await.json["labels"], 1, "{body}");
        }
        mean += 1.0;
        assert_tally("stars", 4, mean).await;
    }
    assert_tally("late", 4, 2.5).await;
}

/// What was sent for one unit in one phase, from which a report can be worked out.
struct Unit {
    name: String,
    /// `EXPERIMENT/ARM`.
    arm: String,
    shop: String,
    requests: u64,
    solved: Option<f64>,
}

impl Unit {
    fn all(upgraded: &Upgraded, list: &str) -> Vec<Self> {
        let read = |old: &Value| {
            let [name, arm, shop] =
                ["unit", "arm", "shop"].map(|key| old[key].as_str().unwrap().to_owned());
            Self { name, arm, shop, requests: 1, solved: old["solved"].as_f64() }
        };
        items(&upgraded.said["units"][list]).iter().map(read).collect()
    }

    /// Sends the first message of a unit in the running phase.
    async fn enrol(upgraded: &Upgraded, agent: &str, name: &str, shop: &str) -> Self {
        let request = upgraded.request(ALICE, &format!("agents/{agent}"), &message(&[text("hi")]));
        let reply = Reply::to(request.header("modalgate-unit", name).header("x-shop", shop)).await;
        reply.received();
        let arm = reply.header("modalgate-arm").to_owned();
        Self { name: name.into(), arm, shop: shop.into(), requests: 1, solved: None }
    }

    /// Writes from another shop, which must not move the unit to another segment.
    async fn write_again(&mut self, upgraded: &Upgraded, agent: &str) {
        assert_eq!(Self::enrol(upgraded, agent, &self.name, "elsewhere").await.arm, self.arm);
        self.requests += 1;
    }

    async fn rate(&mut self, upgraded: &Upgraded, solved: f64) {
        let rating = |metric: &str, value: f64| json!({ "unit": self.name, "metric": metric, "value": value });
        let body = json!([rating("polite", 1.0), rating("solved", solved)]);
        assert_eq!(upgraded.post(ALICE, "feedback", &body).await.json["stored"], 2, "{body}");
        self.solved = Some(solved);
    }

    /// Gives a value that the release never took, and that differs between neighbours.
    async fn rate_again(units: &mut [Self], upgraded: &Upgraded) {
        for (unit, eighths) in units.iter_mut().zip((1..8).cycle()) {
            unit.rate(upgraded, f64::from(eighths) / 8.0).await;
        }
    }
}

/// Compares each arm's totals, overall and in each shop's segment, with what was sent.
fn assert_exact(report: &Value, units: &[Unit]) {
    let compare = |arms: &Value, units: &[&Unit], place: &str| {
        for arm in items(arms) {
            let name =
                format!("{}/{}", report["name"].as_str().unwrap(), arm["name"].as_str().unwrap());
            let own = Vec::from_iter(units.iter().filter(|it| it.arm == name));
            let values = Vec::from_iter(own.iter().filter_map(|it| it.solved));
            let mean =
                (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64);
            let metrics = json!({ "solved": { "n": values.len(), "mean": mean }, "polite": { "n": values.len() } });
            let mut expected = json!({ "units": own.len(), "metrics": metrics });
            if place == "all" {
                expected["requests"] = own.iter().map(|it| it.requests).sum::<u64>().into();
            }
            assert_still_said(arm, &expected, &format!("{name} in {place}"));
        }
    };
    compare(&report["arms"], &Vec::from_iter(units), "all");

    let segments =
        Vec::from_iter(items(&report["segments"]).iter().filter(|it| it["by"] == "header:X-Shop"));
    let values = BTreeSet::from_iter(segments.iter().map(|it| it["value"].as_str().unwrap()));
    let shops = BTreeSet::from_iter(units.iter().map(|it| it.shop.as_str()));
    assert_eq!(values.len(), shops.len().min(21), "{values:?}");
    for segment in segments {
        let value = segment["value"].as_str().unwrap();
        let is_in =
            |shop: &str| if values.contains(shop) { shop == value } else { value == "(other)" };
        compare(
            &segment["arms"],
            &Vec::from_iter(units.iter().filter(|it| is_in(&it.shop))),
            value,
        );
    }
}

async fn a_rollout_keeps_its_step_until_it_has_its_units(store: Store) {
    let upgraded = upgrade(&store).await;
    let (path, mut units) = ("experiments/ramping", Unit::all(&upgraded, "second_step"));
    let then = &upgraded.said["api"][path];
    for unit in &mut units {
        unit.write_again(&upgraded, "desk").await;
    }
    Unit::rate_again(&mut units, &upgraded).await;
    let now = upgraded.proxy.api(path).await;
    for key in ["phase", "phases", "rollout"] {
        assert_still_said(&now[key], &then[key], key);
    }
    assert_exact(&now, &units);

    // The step needs 12 rated units in the new arm.
    let old = units.len();
    while units.iter().filter(|it| it.arm == "ramping/new").count() < 12 {
        let name = format!("newcomer-{}", units.len());
        units.push(Unit::enrol(&upgraded, "desk", &name, "shop-0").await);
    }
    Unit::rate_again(&mut units[old..], &upgraded).await;
    let rollout = eventually("the rollout takes its last step", async || {
        Some(upgraded.proxy.api(path).await["rollout"].take()).filter(|it| it["percent"] == 50.0)
    })
    .await;
    let (last, earlier) = items(&rollout["events"]).split_last().unwrap();
    assert_eq!(last["what"], "ramped");
    assert_still_said(&json!(earlier), &then["rollout"]["events"], "events");
    let closed = format!("{path}?phase={}", then["phase"].as_str().unwrap());
    assert_exact(&upgraded.proxy.api(&closed).await, &units);
}

async fn a_promotion_stays_in_force(store: Store) {
    let upgraded = upgrade(&store).await;
    for _ in 0..20 {
        let reply = upgraded.post(ALICE, "agents/support", &message(&[text("hi")])).await;
        assert_eq!(
            [reply.header("modalgate-arm"), reply.header("modalgate-agent")],
            ["promoted/new", "v2"]
        );
    }
    let path = "experiments/promoted";
    let (now, then) = (upgraded.proxy.api(path).await, &upgraded.said["api"][path]);
    for key in ["phases", "rollout", "winner"] {
        assert_still_said(&now[key], &then[key], key);
    }
}

async fn a_closed_phases_totals_stay_exact(store: Store) {
    let upgraded = upgrade(&store).await;
    let first = &upgraded.said["api"]["experiments/ramping"]["phases"][1]["phase"];
    let path = format!("experiments/ramping?phase={}", first.as_str().unwrap());
    let mut units = Unit::all(&upgraded, "first_step");
    assert_exact(&upgraded.proxy.api(&path).await, &units);
    Unit::rate_again(&mut units, &upgraded).await;
    assert_exact(&upgraded.proxy.api(&path).await, &units);

    // A unit that comes back counts anew in the running phase, even if it was in "(other)".
    let mut running = Unit::all(&upgraded, "second_step");
    for old in [&units[0], &units[25]] {
        running.push(Unit::enrol(&upgraded, "desk", &old.name, &old.shop).await);
    }
    assert_exact(&upgraded.proxy.api("experiments/ramping").await, &running);
    assert_exact(&upgraded.proxy.api(&path).await, &units);
}

async fn a_running_phases_totals_stay_exact_past_twenty_segments(store: Store) {
    let upgraded = upgrade(&store).await;
    let (path, mut units) = ("experiments/wide", Unit::all(&upgraded, "wide"));
    let now = upgraded.proxy.api(path).await;
    for key in ["phase", "arms", "segments"] {
        assert_still_said(&now[key], &upgraded.said["wide"][key], key);
    }

    for unit in &mut units {
        unit.write_again(&upgraded, "kiosk").await;
    }
    // One shop has its own segment, one is in "(other)", and one is new.
    for shop in ["shop-0", "shop-25", "shop-99"] {
        units.push(Unit::enrol(&upgraded, "kiosk", &format!("newcomer-at-{shop}"), shop).await);
    }
    assert_exact(&upgraded.proxy.api(path).await, &units);
    Unit::rate_again(&mut units, &upgraded).await;
    assert_exact(&upgraded.proxy.api(path).await, &units);
}

async fn the_pulled_policy_serves_while_its_registry_is_down(store: Store) {
    let upgraded = upgrade(&store).await;
    let reply = upgraded.post(ALICE, "agents/replicas", &message(&[text("hi")])).await;
    reply.received();
    assert_eq!(
        reply.header("modalgate-policy"),
        label("triage", &component("capability-only-1.1.0"))
    );
    let status = upgraded.proxy.api("policies/triage").await;
    assert_eq!(status["source"], "registry");
    assert_has(status["registry"]["error"].as_str().unwrap(), "cannot pull");
}

async fn guards_for_1_2_0_mask_and_refuse_as_they_did(store: Store) {
    let upgraded = upgrade(&store).await;
    let personal = message(&[text("I am ana@example.com. Charge 4111 1111 1111 1111.")]);
    let reply = upgraded.post(ALICE, "agents/vault", &personal).await;
    assert_eq!(told(&reply), "I am [e-mail address]. Charge [card number].");
    let refused =
        upgraded.post(ALICE, "agents/vault", &message(&[file("audio/wav", b"sound")])).await;
    assert!(refused.json["error"].is_object(), "{refused:?}");
    assert_eq!(refused.header("modalgate-policy"), label("mask", &component("redact-1.2.0")));
}

/// A proxy that routes by the frozen unruly guest.
async fn running(agent: &Agent, more: &str) -> Proxy {
    let config = agent.config(&format!("policy = 'old'\npolicy_timeout = '10s'\n{more}"));
    let frozen = component("unruly-1.2.0");
    let proxy = Proxy::start_with(&config, &[("policies/old.wasm", &frozen)]).await;
    assert_eq!(proxy.api("policies/old").await["interface"], "1.2.0");
    proxy
}

#[tokio::test]
async fn a_component_for_1_2_0_knows_its_stage_and_its_task_and_sets_a_reply_header() {
    let agent = Agent::text_only().await;
    let guards = "guards = [{ policy = 'old', on = ['request', 'forward', 'reply'], settings = { do = 'sign', with = 'guard' } }]";
    let signed =
        running(&agent, guards).await.post(order("sign", Some("policy"), &[text("hi")])).await;
    assert_eq!(told(&signed), "hi guard:request policy:route guard:forward guard:reply");

    let proxy = running(&agent, "").await;
    let asking = script(json!([["continues"], ["reply-header", "X-Note", "kept"]]), &[text("hi")]);
    let reply = proxy.post(&asking).await;
    assert_eq!([told(&reply), reply.header("x-note")], ["[false,null]", "kept"]);
    assert_eq!(told(&proxy.post(with(asking, "taskId", "t".into())).await), "[true,null]");
}

#[tokio::test]
async fn a_component_for_1_2_0_calls_a_service_and_the_embedder() {
    let embed = post(async |Json(call): Json<Value>| {
        let data = items(&call["input"]).iter().enumerate().map(|(index, text)| {
            let embedding = if *text == "north" { [0.0, 1.0] } else { [1.0, 0.0] };
            json!({ "index": index, "embedding": embedding })
        });
        Json(json!({ "data": Value::from_iter(data) }))
    });
    let echo = post(async |body: String| body);
    let url = serve(Router::new().route("/embeddings", embed).route("/echo", echo)).await;
    let more = format!(
        "[services.s]\nurl = '{url}/'\n[embedder]\nkind = 'openai'\nurl = '{url}'\nmodel = 'm'"
    );
    let proxy = running(&Agent::text_only().await, &more).await;
    let steps =
        json!([["service", "s", "echo", "[7]"], ["similarity", "north", ["north", "east"]]]);
    assert_eq!(proxy.script(steps).await, json!([{ "Ok": [200, "[7]"] }, { "Ok": [1.0, 0.0] }]));
}

#[tokio::test]
async fn a_component_for_1_2_0_retries_and_hears_of_the_failed_attempt() {
    let fails_at_first = post(async |Json(call): Json<Value>| {
        if words(&call["params"]["message"]["parts"]).contains("on fire") {
            return Agent::answer(&call);
        }
        let error = json!({ "code": -32603, "message": "on fire" });
        Json(json!({ "jsonrpc": "2.0", "id": call["id"], "error": error })).into_response()
    });
    let proxy = running(&serve_agent(&["text/plain"], fails_at_first).await, "").await;
    let answers = proxy.script(json!([["attempts"], ["options", { "retry": true }]])).await;
    assert_eq!(answers[0], json!([["a", "AGENT_ERROR", "on fire"]]));
}
