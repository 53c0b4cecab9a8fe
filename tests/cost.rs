//! What messages cost, wherever that shows, and budgets in money.

use futures_util::future::join_all;

use crate::support::experiment::{split, total};
use crate::support::puppet::*;
use crate::support::specialist::{repeating, specialist};
use crate::support::*;

const TOKENS: &str = "price = { message = 0.002, reported = { 'usage.tokens' = 0.001 } }";

fn using(mut holder: Value, tokens: u32) -> Value {
    holder["metadata"] = json!({ "usage": { "tokens": tokens } });
    holder
}

fn artifact(id: &str, tokens: u32) -> Value {
    using(json!({ "artifactId": id, "parts": [text("done")] }), tokens)
}

async fn usage(proxy: &Proxy, query: &str) -> Value {
    proxy.api(&format!("usage?{query}")).await["usage"].take()
}

/// Waits for other replicas' usage too.
async fn assert_usage(proxy: &Proxy, query: &str, expected: Value) {
    until(&format!("the usage is {expected}"), async || usage(proxy, query).await == expected)
        .await;
}

#[tokio::test]
async fn a_message_pays_for_its_agent_its_native_parts_and_new_transcripts() {
    let more =
        "price = { message = 0.002, image = 0.01, file = 0.5 }\n[transcoders.file]\nprice = 0.0001";
    let proxy = Proxy::before(&Agent::accepting(&["image/*"]).await, more).await;
    let parts =
        [text("hi"), file("image/png", b"1"), file("image/png", b"2"), file("text/csv", b"a,b")];
    for expected in [0.0221, 0.022] {
        assert_eq!(proxy.send(&parts).await.actions(), "native,native,native,transcode");
        assert_eq!(proxy.last_decision().await["cost"], expected);
    }
    assert_has(
        &proxy.metrics().await,
        r#"modalgate_cost_total{agent="a",experiment="",arm=""} 0.044"#,
    );
    assert_eq!(
        usage(&proxy, "by=agent").await,
        json!([{ "key": "a", "messages": 2, "cost": 0.0441 }])
    );
    let printed = proxy.command(&["usage", "--by", "agent"]).await.1;
    assert_eq!(
        Vec::from_iter(printed.split_whitespace()).join(" "),
        "AGENT MESSAGES COST a 2 0.0441 (total) 2 0.0441"
    );
}

#[tokio::test]
async fn a_dry_run_shows_what_the_message_would_cost_and_charges_nothing() {
    let proxy = Proxy::before(&Agent::text_only().await, "price.message = 2").await;
    let request = proxy.http.post(format!("{}/api/v1/agents/a/dry-run", proxy.admin));
    let tried = Reply::to(request.json(&json!({ "message": hello()["params"]["message"] }))).await;
    assert_eq!(tried.json["decision"]["cost"], 2.0, "{}", tried.text);
    assert_eq!(usage(&proxy, "").await, json!([]));
}

#[tokio::test]
async fn without_prices_nothing_has_a_cost() {
    let proxy = Proxy::before(&Agent::text_only().await, "").await;
    proxy.send(&[text("hi")]).await;
    assert_eq!(proxy.last_decision().await.get("cost"), None);
    assert_has(&proxy.command(&["usage"]).await.1, "while an agent or a transcoder has a `price`");
}

#[tokio::test]
async fn a_price_that_cannot_be_meant_is_refused() {
    let held = "[experiments.x]\nagents = ['a']\nmetric = 'modalgate.cost'\narms = [{ name = 'a' }, { name = 'b' }]";
    for (more, cause) in [
        ("price.message = -1", "must be from 0 to 1e9"),
        ("price.reported.tokens = nan", "must be from 0 to 1e9"),
        ("price.picture = 1", "unknown field `picture`"),
        ("price.reported = { usage.tokens = 1 }", "expected f64"),
        (held, "modalgate.cost needs a `price`"),
        (
            "guards = [{ policy = 'rate-limit', settings = { of = 'cost', limit = 1, per = 'all' } }]",
            "needs a `price`",
        ),
    ] {
        let config = format!("[agents.a]\nurl = 'http://127.0.0.1:1'\n{more}");
        assert_has(&Folder::with(&[("modalgate.toml", &config)]).refusal("check").await, cause);
    }
}

#[tokio::test]
async fn a_specialist_is_paid_for_and_a_member_that_was_never_reached_is_not() {
    let ((expert, _), lead) = (repeating(&["text/*", "image/*"]).await, Agent::text_only().await);
    let expert = specialist(&expert.url, "price = { message = 0.1, image = 0.02 }");
    let config = format!(
        "agents.lead = {{ url = {:?}, price.message = 1 }}\n\
         agents.dead = {{ url = {:?}, endpoint = {:?}, price.message = 50 }}\n\
         groups.a = {{ agents = ['dead', 'lead'], failover = true, transcoders.image = 'ask' }}\n{expert}",
        lead.url, lead.url, "http://127.0.0.1:1/",
    );
    let (_port, closed) = closed_port();
    let proxy = Proxy::start(&config.replace("http://127.0.0.1:1/", &closed)).await;
    proxy.send(&[file("image/png", b"1")]).await.task();
    let decision = proxy.last_decision().await;
    // Each attempt has asked the specialist.
    assert_eq!(
        (&decision["cost"], &decision["consultations"][0]["cost"]),
        (&json!(1.24), &json!(0.12)),
        "{decision}"
    );
    assert_eq!(
        usage(&proxy, "by=agent").await,
        json!([{ "key": "a", "messages": 1, "cost": 1.24 }])
    );
}

#[tokio::test]
async fn reported_usage_counts_once_wherever_it_stands_and_however_often_it_is_repeated() {
    let proxy = Proxy::before(&puppet().await, TOKENS).await;
    let done = |more: Value| {
        let mut task = task("COMPLETED");
        more.as_object().unwrap().iter().for_each(|(key, it)| task[key] = it.clone());
        task
    };
    let forged = using(hello()["params"]["message"].clone(), 9000);
    let update = |tokens| json!({ "artifactUpdate": { "taskId": "t", "artifact": artifact("x", tokens), "append": true } });
    let two =
        done(json!({ "artifacts": [artifact("x", 10), artifact("y", 5)], "history": [forged] }));
    for (call, cost) in [
        (answered(hello(), json!({ "message": using(saying(&[text("hi")]), 7) })), 0.009),
        (answered(hello(), json!({ "task": using(task("COMPLETED"), 30) })), 0.032),
        (answered(hello(), json!({ "task": two })), 0.017),
        (answered(hello(), json!({ "task": using(two.clone(), 20) })), 0.022),
        (
            answered(
                hello(),
                json!({ "task": done(json!({ "metadata": { "usage.tokens": "4" } })) }),
            ),
            0.006,
        ),
        (
            answered(
                hello(),
                json!({ "task": done(json!({ "metadata": { "usage": { "tokens": -4 } } })) }),
            ),
            0.002,
        ),
        (streaming(streamed(hello()), &[update(3), update(10), json!({ "task": two })]), 0.017),
    ] {
        proxy.post(&call).await;
        assert_eq!(proxy.last_decision().await["cost"], cost, "{call}");
    }
}

#[tokio::test]
async fn usage_that_only_a_poll_shows_is_charged_once_on_any_replica() {
    for store in [Store::sqlite(), Store::postgres()] {
        let budget = "guards = [{ policy = 'rate-limit', settings = { of = 'cost', limit = 0.1, window = 'month', per = 'all' } }]";
        let config = split(&puppet().await, 0, 1)
            .replace("[experiments", &format!("{TOKENS}\n{budget}\n[experiments"));
        let replicas = [store.proxy(&config).await, store.proxy(&config).await];
        replicas[0].post(answered(hello(), json!({ "task": using(task("WORKING"), 10) }))).await;
        let poll = |state, tokens| {
            answered(call("GetTask", json!({ "id": "t" })), using(task(state), tokens))
        };
        replicas[1].post(poll("INPUT_REQUIRED", 30)).await;
        let next = with(hello(), "taskId", "t".into());
        replicas[1].post(answered(next, json!({ "task": using(task("WORKING"), 40) }))).await;
        join_all((0..12).map(|at| replicas[at % 2].post(poll("COMPLETED", 100)))).await;

        assert_usage(
            &replicas[0],
            "by=arm",
            json!([{ "key": "x/native", "messages": 2, "cost": 0.104 }]),
        )
        .await;
        let mean = replicas[0].report().await["arms"][1]["metrics"]["modalgate.cost"]["mean"]
            .as_f64()
            .unwrap();
        let units = total(&replicas[0].report().await, "/units") as f64;
        assert!((mean * 2.0 - 0.104).abs() < 1e-9 && units == 1.0, "{mean} over {units}");
        until("both replicas' recordings have the polled usage too", async || {
            let page = replicas[0].api("recordings?metric=modalgate.cost").await;
            let costs = page["recordings"].as_array().unwrap().iter().map(|it| &it["value"]);
            (costs.map(|it| it.as_f64().unwrap()).sum::<f64>() - 0.104).abs() < 1e-9
        })
        .await;
        until("the budget has the other replica's share", async || {
            let state = replicas[0].api("state?scope=agents.a/guards/rate-limit").await;
            state["entries"][0]["total"].as_f64().is_some_and(|it| (it - 0.104).abs() < 1e-9)
        })
        .await;
        let again = answered(hello(), json!({ "message": saying(&[text("hi")]) }));
        replicas[0].post(again).await.assert_error(-32603, "0.1 in cost");
    }
}

#[tokio::test]
async fn a_poll_that_overtakes_a_later_message_leaves_it_nothing_to_charge_again() {
    let proxy = Proxy::before(&puppet().await, "price.reported.'usage.tokens' = 1").await;
    let done = using(task("COMPLETED"), 300);
    proxy.post(answered(hello(), json!({ "task": using(task("INPUT_REQUIRED"), 100) }))).await;
    proxy.post(answered(call("GetTask", json!({ "id": "t" })), done.clone())).await;
    proxy.post(answered(with(hello(), "taskId", "t".into()), json!({ "task": done }))).await;
    assert_eq!(usage(&proxy, "").await[0]["cost"], 300.0);
}

#[tokio::test]
async fn a_budget_holds_against_files_that_could_have_gone_for_nothing() {
    let more = "price.file = 1\nguards = [{ policy = 'rate-limit', on = ['request'], settings = { of = 'cost', limit = 2, window = 'month', per = 'all' } }]";
    let proxy = Proxy::before(&Agent::accepting(&["text/*"]).await, more).await;
    let parts = [file("text/csv", b"a,b")];
    join_all((0..10).map(|_| proxy.send(&parts))).await;
    assert_eq!(usage(&proxy, "").await, json!([{ "key": null, "messages": 2, "cost": 2.0 }]));
}

#[tokio::test]
async fn usage_is_exact_across_replicas_and_outlasts_decisions() {
    for store in [Store::sqlite(), Store::postgres()] {
        let config = store.config(&Agent::text_only().await.config("price.message = 0.1"));
        let config = format!("store.retention = '2s'\n{config}");
        let replicas = [Proxy::guarded(&config).await, Proxy::guarded(&config).await];
        let hello = hello();
        join_all(
            (0..60).map(|at| replicas[at % 2].post_as(if at < 49 { ALICE } else { BOB }, &hello)),
        )
        .await;
        let expected = json!([
            { "key": "token:alice", "messages": 49, "cost": 4.9 },
            { "key": "token:bob", "messages": 11, "cost": 1.1 },
        ]);
        assert_usage(&replicas[0], "", expected.clone()).await;

        // As if two hours had passed, after which both replicas merge the rows.
        let connection = &mut store.connect().await;
        sqlx::query("UPDATE usage SET at = at - 7200").execute(&mut *connection).await.unwrap();
        until("the decisions have expired, and the rows are merged", async || {
            let unmerged = sqlx::query("SELECT at FROM usage WHERE batch <> 0");
            unmerged.fetch_all(&mut *connection).await.unwrap().is_empty()
                && replicas[0].api("decisions").await["decisions"] == json!([])
        })
        .await;
        assert_eq!(usage(&replicas[1], "since=3h&until=1h").await, expected);
        for query in ["since=1h", "until=3h"] {
            assert_eq!(usage(&replicas[1], query).await, json!([]));
        }
    }
}

#[tokio::test]
async fn usage_waits_for_a_store_that_is_down() {
    let store = Store::postgres();
    let proxy = store.proxy(&Agent::text_only().await.config("price.message = 1")).await;
    proxy.send(&[text("hi")]).await.task();
    store.stop();
    for _ in 0..3 {
        proxy.send(&[text("hi")]).await.task();
    }
    assert_has(&proxy.command(&["usage"]).await.2, "store");
    store.start();
    let expected = json!([{ "key": null, "messages": 4, "cost": 4.0 }]);
    until("it is written", async || {
        proxy
            .command(&["usage", "--json"])
            .await
            .1
            .parse::<Value>()
            .is_ok_and(|it| it["usage"] == expected)
    })
    .await;
}

#[tokio::test]
async fn a_monthly_budget_holds_for_each_caller_also_when_messages_come_together() {
    let budget = "guards = [{ policy = 'rate-limit', on = ['request', 'reply'], settings = { of = 'cost', limit = 1, window = 'month' } }]";
    let proxy = Proxy::guarded(
        &puppet().await.config(&format!("{budget}\n{}", TOKENS.replace("0.002", "0.1"))),
    )
    .await;
    let costing =
        |tokens| answered(hello(), json!({ "message": using(saying(&[text("hi")]), tokens) }));
    let free = costing(0);
    let replies = join_all((0..30).map(|_| proxy.post_as(ALICE, &free))).await;
    assert_eq!(replies.iter().filter(|it| it.json["error"].is_null()).count(), 10);

    // What an agent reports is known only afterwards, so the last message may pass the limit.
    assert_eq!(proxy.post_as(BOB, &costing(500)).await.header("ratelimit-remaining"), "0.9");
    assert_eq!(proxy.post_as(BOB, &costing(500)).await.header("ratelimit-remaining"), "0.3");
    proxy.post_as(BOB, &free).await.assert_error(-32603, "the limit is 1 in cost in month");
    let expected = json!([
        { "key": "token:bob", "messages": 2, "cost": 1.2 },
        { "key": "token:alice", "messages": 10, "cost": 1.0 },
    ]);
    assert_eq!(usage(&proxy, "").await, expected);
}

#[tokio::test]
async fn an_arm_that_costs_more_than_it_may_cannot_win() {
    let agent = Agent::text_only().await;
    let hold = "price = { message = 0.001, data = 0.01 }\n[experiments.x]\nplanned_units = 200\nhold = [{ metric = 'modalgate.cost', margin = 0.005 }]";
    let proxy = Proxy::start(&split(&agent, 1, 1).replace("[experiments.x]", hold)).await;
    for unit in 0..200 {
        let reply = proxy.as_unit(unit).await;
        let solved = (reply.arm() == "native") != (unit % 10 == 0);
        proxy
            .feedback(
                json!({ "request_id": reply.request_id(), "metric": "solved", "value": solved }),
            )
            .await;
    }
    let report = proxy.report().await;
    let means = [0, 1]
        .map(|arm| report["arms"][arm]["metrics"]["modalgate.cost"]["mean"].as_f64().unwrap());
    assert!((means[0] - 0.001).abs() + (means[1] - 0.011).abs() < 1e-12, "{means:?}");
    assert_has(
        report["verdict"].as_str().unwrap(),
        "worse than the control on modalgate.cost by 0.0100",
    );
    assert_has(&proxy.command(&["experiment", "report", "x"]).await.1, "modalgate.cost");
}

#[tokio::test]
async fn a_policy_knows_prices_and_what_its_labels_have_cost() {
    let more =
        "policy = 'unruly'\nprice = { message = 1, file = 0.5 }\n[transcoders.file]\nprice = 0.25";
    let proxy = guests::with_unruly(&Agent::accepting(&["*/*"]).await, more).await;
    let steps = json!([["price", 0], ["price", 1], ["options", { "label": "l" }]]);
    let reply = proxy.post(guests::script(steps, &[text("hi"), file("text/csv", b"a,b")])).await;
    assert_eq!(reply.received()[0]["text"], "[[0.0,null],[0.5,0.25],null]");
    assert_eq!(
        proxy.script(json!([["outcomes", "l", "modalgate.cost"]])).await,
        json!([[1, 1.5, 0.0]])
    );
}

#[tokio::test]
async fn an_evaluation_charges_every_use_of_a_transcript_and_teaches_a_policy() {
    let (agent, _) = repeating(&["text/*"]).await;
    let more = "price = { message = 1, file = 0.5 }\npolicy = 'adaptive'\nsettings.metric = 'right'\n[transcoders.file]\nprice = 0.25";
    let task = |id| {
        json!({ "id": id, "parts": [{ "file": "a.csv" }], "expected": "native" }).to_string() + "\n"
    };
    let folder = Folder::with(&[
        ("modalgate.toml", &agent.config(more)),
        ("tasks.jsonl", &String::from_iter((0..150).map(task))),
        ("a.csv", "a,b"),
    ]);
    let run = "eval run tasks.jsonl -p text-bottleneck,capability-only,adaptive --reuse-transcripts --feedback right";
    folder.printed(&format!("{run} --limit 5")).await;
    assert_has(&folder.refusal(run).await, "cannot resume, since what its policies learnt is gone");
    let points = folder.json(&format!("{run} --restart")).await["points"].take();
    assert_eq!([&points[0]["mean_cost"], &points[1]["mean_cost"]], [1.25, 1.5]);
    assert!(points[2]["accuracy"].as_f64().unwrap() > 0.75, "{points}");
}

#[tokio::test]
async fn arms_with_one_price_do_not_differ_by_its_rounding() {
    let config = split(&Agent::text_only().await, 1, 1);
    let proxy =
        Proxy::start(&config.replace("[experiments", "price.message = 0.000012\n[experiments"))
            .await;
    for units in [75, 111, 150] {
        proxy.arms(units).await;
        let report = proxy.report().await;
        for it in report["comparisons"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["metric"] == "modalgate.cost")
        {
            assert!(it["low"].as_f64() <= Some(0.0) && it["high"].as_f64() >= Some(0.0), "{it}");
        }
        assert!(units < 150 || report.to_string().contains(r#""metric":"modalgate.cost""#));
    }
}
