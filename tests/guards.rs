//! Guards on a message's way to its agent: where they run, in what order, and what is kept of them.

use crate::support::guests::{self, UNRULY, label, order, with_unruly};
use crate::support::specialist::{repeating, specialist};
use crate::support::*;

const CARD: &str = "Charge 4111 1111 1111 1111.";
const MASKED: &str = "Charge [card number].";
const REDACT: &str = "guards = [{ policy = 'redact' }]";

on_both_stores!(a_guard_is_logged_counted_and_replayed);

async fn with_config(config: &str) -> Proxy {
    Proxy::start_with(config, &[("policies/unruly.wasm", &UNRULY)]).await
}

/// Guards that add `name` and their stage to the text, at every stage.
fn signing(name: &str) -> String {
    let settings = format!("settings = {{ do = 'sign', with = '{name}' }}");
    format!("guards = [{{ policy = 'unruly', on = ['request', 'forward', 'reply'], {settings} }}]")
}

#[tokio::test]
async fn guards_run_from_the_top_level_to_the_agent_and_back() {
    let (agent, _) = repeating(&["text/plain"]).await;
    let (top, group, own) = (signing("top"), signing("group"), signing("own"));
    let routing = "policy = 'unruly'\nsettings = { do = 'sign', with = 'policy' }";
    let proxy = with_config(&format!(
        "{top}\n[groups.g]\nagents = ['a']\n{routing}\n{group}\n{}",
        agent.config(&format!("direct = true\n{own}"))
    ))
    .await;
    for (route, expected) in [
        ("a", "hi top:request own:request top:forward own:forward own:reply top:reply"),
        (
            "g",
            "hi top:request group:request policy:route top:forward group:forward own:request own:forward own:reply group:reply top:reply",
        ),
    ] {
        let reply = Reply::to(proxy.request(route).json(&message(&[text("hi")]))).await;
        assert_eq!(reply.json["result"]["message"]["parts"][0]["text"], expected, "{}", reply.text);
    }
}

#[tokio::test]
async fn no_arm_group_or_fallback_goes_round_an_agents_guard() {
    let agent = Agent::text_only().await;
    let experiment = "[experiments.x]\nagents = ['a']\narms = [{ name = 'old' }, { name = 'new', policy = 'text-bottleneck' }]";
    let group = "[groups.g]\nagents = ['a']\npolicy = 'unruly'\nfallback = 'capability-only'";
    let proxy = with_unruly(&agent, &format!("{REDACT}\n{experiment}\n{group}")).await;
    let parts = [text(CARD), json!({ "data": { "card": "4111-1111-1111-1111" } })];

    let mut arms = std::collections::BTreeSet::new();
    for unit in 0..20 {
        let reply =
            proxy.post_with(message(&parts), &[("modalgate-unit", &unit.to_string())]).await;
        arms.insert(reply.arm().to_owned());
    }
    for what in ["nothing", "trap"] {
        Reply::to(proxy.request("g").json(&order(what, None, &parts))).await.received();
    }
    assert_eq!((arms.len(), agent.calls().len()), (2, 22));
    for call in agent.calls() {
        assert!(
            !call.body.contains("1111") && call.body.matches("[card number]").count() == 2,
            "{}",
            call.body
        );
    }
}

#[tokio::test]
async fn a_forward_guard_sees_transcripts_and_text_in_pieces() {
    let agent = Agent::text_only().await;
    let proxy = Proxy::before(&agent, REDACT).await;
    assert_eq!(proxy.transcript(file("text/csv", CARD.as_bytes())).await, MASKED);
    let reply = proxy.send(&[text("Charge 4111 11"), text("11 1111 1111."), text(" Thanks")]).await;
    assert_eq!(reply.received(), &[text("Charge "), text("[card number]."), text(" Thanks")]);

    let clean = message(&[text("Order "), text("7")]).to_string().replace(',', " , ");
    proxy.post(&clean).await;
    assert_eq!(agent.calls()[2].body, clean);
}

#[tokio::test]
async fn a_specialist_has_its_own_guards_and_the_request_guards_run_once() {
    let (agent, (expert, heard)) = (Agent::text_only().await, repeating(&["image/*"]).await);
    let top = signing("top").replace(", 'forward', 'reply'", "");
    let tables =
        format!("transcoders.image = 'ask'\n{}", specialist(&expert.url, &signing("expert")));
    let proxy = with_config(&format!("{top}\n{}", agent.config(&tables))).await;
    let reply = proxy.send(&[text("hi"), file("image/png", &media::screenshot())]).await;
    let asked = "hi top:request expert:request expert:forward native";
    assert_eq!(*heard.lock().unwrap(), [asked]);
    assert_eq!(reply.received()[1]["text"], format!("{asked} expert:reply"));
}

#[tokio::test]
async fn a_guard_that_fails_or_refuses_ends_the_call_whatever_the_fallback() {
    for stage in ["request", "forward"] {
        let agent = Agent::text_only().await;
        let guards =
            format!("guards = [{{ policy = 'unruly', on = ['{stage}'], timeout = '50ms' }}]");
        let proxy = with_unruly(&agent, &format!("fallback = 'capability-only'\n{guards}")).await;
        for what in ["trap", "loop", "no-actions", "omit"] {
            let reply = proxy.post(order(what, None, &[text("hi")])).await;
            reply.assert_error(-32603, "unruly@");
            assert_eq!(reply.json["error"]["data"][0]["reason"], "POLICY_FAILED");
            assert_eq!(reply.header("modalgate-policy"), label("unruly", &UNRULY));
        }
        let refused = proxy.post(order("reject", Some("forbidden"), &[text("hi")])).await;
        refused.assert_error(-32600, "not today");
        assert_eq!((refused.status, agent.calls().len()), (403, 0));
    }
}

#[tokio::test]
async fn only_a_refusal_after_the_routing_policy_is_an_arms_error() {
    for (stage, expected) in [("request", 0), ("forward", 1)] {
        let guards = format!("guards = [{{ policy = 'unruly', on = ['{stage}'] }}]");
        let experiment =
            "[experiments.x]\nagents = ['a']\narms = [{ name = 'one' }, { name = 'two' }]";
        let proxy =
            with_unruly(&Agent::text_only().await, &format!("{guards}\n{experiment}")).await;
        proxy.post(order("reject", None, &[text("hi")])).await.assert_error(-32005, "not today");
        proxy.send(&[text("hi")]).await.received();
        let report = eventually("both are counted", async || {
            Some(proxy.report().await)
                .filter(|it| experiment::total(it, "/requests") == 1 + expected)
        });
        assert_eq!(experiment::total(&report.await, "/errors"), expected);
    }
}

async fn a_guard_is_logged_counted_and_replayed(store: Store) {
    let guards = "guards = [{ policy = 'redact', on = ['forward', 'reply'], capture = true }]";
    let proxy = store.proxy(&Agent::text_only().await.config(guards)).await;
    for words in ["hi", CARD] {
        proxy.send(&[text(words)]).await.received();
    }
    let policy = label("redact", &guests::bundled("redact"));
    let entry = |stage, result, reason, action| json!({ "policy": policy, "place": "agents.a.guards[0]", "stage": stage, "result": result, "reason": reason, "actions": [action], "decisions": 1 });
    let mut logged = proxy.api("decisions").await["decisions"][0]["guards"].take();
    for guard in logged.as_array_mut().unwrap() {
        let ms = guard.as_object_mut().unwrap().remove("ms");
        assert!(ms.unwrap().as_f64().unwrap() > 0.0, "{guard}");
    }
    assert_eq!(
        logged,
        json!([
            entry("forward", "change", "masked 1 [card number]", "replace"),
            entry("reply", "pass", "nothing to mask", "native")
        ])
    );
    let series = r#"guard_decisions_total{policy="redact",stage="forward",result="change"}"#;
    assert_eq!(proxy.metric(series).await, 1);
    assert_eq!(proxy.api("agents/a").await["guards"][1]["stage"], "reply");

    assert_eq!(proxy.replay_counts(&["redact", "--guard=redact"]).await, [4, 0, 0]);
    let narrower = ["redact", "--stage=forward", "--settings={ kinds = ['email'] }"];
    assert_eq!(proxy.replay_counts(&narrower).await, [1, 1, 0]);
    assert_eq!(proxy.replay_counts(&["capability-only"]).await, [2, 0, 0]);
}

#[tokio::test]
async fn behind_a_request_guard_only_the_masked_message_is_kept() {
    let agent = legacy::agent(&["text/plain"]).await;
    let guards = "guards = [{ policy = 'redact', on = ['request'] }]";
    let proxy = Proxy::start(&format!(
        "failures = 'failed'\n[agents.a]\nurl = {agent:?}\ncapture = true\n{guards}"
    ))
    .await;
    let untranslatable = with(message(&[text(CARD)]), "referenceTaskIds", json!(["other"]));
    let reply = proxy.post(untranslatable).await;
    assert_eq!(reply.json["error"]["data"][0]["reason"], "UNTRANSLATABLE", "{}", reply.text);

    let file = proxy.path(&format!("failed/a-{}.json", reply.request_id()));
    let saved = eventually("it is saved", async || {
        std::fs::read_to_string(&file).ok().filter(|it| it.contains(MASKED))
    })
    .await;
    let recorded = proxy.api("recordings").await.to_string();
    let guards = proxy.api("recordings?guard=redact").await.to_string();
    assert!(recorded.contains(MASKED) && guards.contains("redact@"), "{recorded}{guards}");
    for kept in [saved, recorded, guards, proxy.api("decisions").await.to_string()] {
        assert!(!kept.contains("1111 1111"), "{kept}");
    }
}

#[tokio::test]
async fn a_guard_is_reloaded_pushed_pinned_and_rolled_back() {
    let (agent, [first, second, third]) =
        (Agent::text_only().await, [1, 2, 3].map(|it| guests::version("redact", it)));
    let config = |policy: &str| {
        agent.config(&format!("guards = [{{ policy = '{policy}', settings.files = 'refuse' }}]"))
    };
    let proxy = Proxy::start_with(&config("mask"), &[("policies/mask.wasm", &first)]).await;
    let serving = async || {
        assert_eq!(proxy.transcript(text(CARD)).await, MASKED);
        proxy.api("decisions").await["decisions"][0]["guards"][0]["policy"].clone()
    };
    proxy.write("policies/mask.wasm", &second);
    until("it reloads", async || serving().await == label("mask", &second)).await;

    proxy.write("mask.wasm", &third);
    assert_has(&proxy.command(&["policy", "push", "mask.wasm"]).await.1, "agents.a.guards[0]");
    assert_eq!(serving().await, label("mask", &third));
    let (code, _, noted) =
        proxy.command(&["policy", "push", "priority-threshold", "--name=mask"]).await;
    assert!(code == 1 && noted.contains("agents.a.guards[0]"), "{noted}");
    proxy.command(&["policy", "rollback", "mask"]).await;
    assert_eq!(serving().await, label("mask", &second));
    proxy.reconfigure(&config(&label("mask", &third))).await;
    assert_eq!(serving().await, label("mask", &third));
}

#[tokio::test]
async fn a_component_of_an_earlier_interface_is_a_guard_unchanged() {
    let old = std::fs::read(in_repository("tests/fixtures/unruly-1.0.0.wasm")).unwrap();
    let config = Agent::text_only().await.config("guards = [{ policy = 'old' }]");
    let proxy = Proxy::start_with(&config, &[("policies/old.wasm", &old)]).await;
    let reply = proxy.post(order("replace", Some("other"), &[text("hi")])).await;
    assert_eq!(reply.received(), &[text("other")]);
}

#[tokio::test]
async fn serve_and_check_point_to_guards_where_a_policy_is_hidden() {
    let proxy = Proxy::before(
        &Agent::text_only().await,
        "policy = 'text-bottleneck'\n[groups.g]\nagents = ['a']",
    )
    .await;
    let warning = proxy.logged("a policy does not run for every message").await;
    assert_has(warning["warning"].as_str().unwrap(), "list it in `guards`");
    assert_has(&proxy.run(&["check", "--json"]).await.1, "list it in `guards`");
}

#[tokio::test]
async fn a_mistake_in_a_guard_is_named() {
    let agent = Agent::text_only().await;
    for (guards, cause) in [
        ("['redact']", "a table such as"),
        ("[{ policy = 'redcat' }]", "redcat"),
        ("[{ policy = 'redact', on = ['response'] }]", "`reply`"),
        ("[{ policy = 'redact', on = [] }]", "`on` must list"),
        ("[{ policy = 'redact', stream = 'events' }]", "`stream` needs"),
        ("[{ policy = 'redact', settings.kinds = ['cards'] }]", "agents.a.guards[0]"),
    ] {
        let folder =
            Folder::with(&[("modalgate.toml", &agent.config(&format!("guards = {guards}")))]);
        let (code, printed, noted) = folder.run("check").await;
        assert_eq!(code, 1, "{guards}");
        assert_has(&(printed + &noted), cause);
    }
}

#[tokio::test]
async fn a_case_names_its_stage() {
    let cases = r#"
        [[cases]]
        stage = "reply"
        settings = { do = "sign", with = "guard" }
        parts = [{ text = "h" }, { text = "i" }]
        expect = { agent = "caller", actions = [{ replace = "hi guard:reply" }] }"#;
    let folder = Folder::with(&[("cases.toml", cases)]);
    folder.write("unruly.wasm", &*UNRULY);
    assert_eq!(folder.json("policy test unruly.wasm --timeout=5s").await["passed"], 1);
}
