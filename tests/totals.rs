//! An experiment's running totals and its export agree with what was sent, in any order.

use std::collections::BTreeMap;

use crate::support::experiment::{split, total};
use crate::support::media::from_python;
use crate::support::*;

on_both_stores!(
    the_totals_are_exact_under_repeated_and_moving_feedback_on_two_replicas,
    pandas_reads_the_export_and_no_cell_is_a_formula,
    what_an_older_replica_writes_after_the_migration_is_found_at_once,
);

async fn the_totals_are_exact_under_repeated_and_moving_feedback_on_two_replicas(store: Store) {
    let config = split(&Agent::text_only().await, 1, 0);
    let replicas = <[Proxy; 2]>::from(tokio::join!(store.proxy(&config), store.proxy(&config)));
    let (mut random, mut latest, mut values) =
        (fastrand::Rng::with_seed(16), BTreeMap::new(), BTreeMap::new());
    for _ in 0..300 {
        let (proxy, context) = (&replicas[random.usize(..2)], format!("c{}", random.u8(..20)));
        match (random.u8(..10), latest.get(&context)) {
            (0, _) => _ = proxy.report().await,
            (1..4, _) | (_, None) => {
                let (call, unit) = (
                    with(message(&[data()]), "contextId", json!(context)),
                    random.u8(..10).to_string(),
                );
                proxy.post_with(call, &[("modalgate-unit", &unit)]).await.received();
                latest.insert(context, unit);
            }
            (_, Some(unit)) => {
                let last = f64::from(random.u8(..8)) / 8.0;
                for value in [1e15 * random.f64(), last] {
                    proxy
                        .feedback(
                            json!({ "context_id": context, "metric": "solved", "value": value }),
                        )
                        .await;
                    proxy.report().await;
                }
                values.insert(context, (unit.clone(), last));
            }
        }
    }
    let mut units = BTreeMap::<_, Vec<f64>>::new();
    values.into_values().for_each(|(unit, value)| units.entry(unit).or_default().push(value));
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let means = Vec::from_iter(units.values().map(|it| mean(it)));

    let report = replicas[0].report().await;
    assert_eq!(report, replicas[1].report().await);
    let (arm, solved) = (&report["arms"][0], &report["arms"][0]["metrics"]["solved"]);
    assert!(
        solved["n"] == means.len()
            && (solved["mean"].as_f64().unwrap() - mean(&means)).abs() < 1e-14,
        "{solved}"
    );
    assert_eq!(report["segments"][0]["arms"][0]["metrics"], arm["metrics"]);

    let mut latencies = Vec::new();
    // Each replica writes the decisions that it still holds.
    for replica in &replicas {
        let decisions = replica.api("decisions?limit=1000").await["decisions"].take();
        let decisions = decisions.as_array().unwrap().iter();
        latencies = decisions.map(|it| it["latency_ms"].as_f64().unwrap()).collect();
    }
    latencies.sort_by(f64::total_cmp);
    let percentile = |percent: usize| latencies[(latencies.len() * percent).div_ceil(100) - 1];
    assert_eq!(
        json!([arm["requests"], arm["latency"]["p50_ms"], arm["latency"]["p95_ms"]]),
        json!([latencies.len(), percentile(50), percentile(95)])
    );
}

async fn pandas_reads_the_export_and_no_cell_is_a_formula(store: Store) {
    let segments = "\nsegments = ['modality', 'priority', 'header:X-Plan', 'metadata:note']";
    let proxy = store.proxy(&(split(&Agent::text_only().await, 1, 0) + segments)).await;
    let call = with(
        message(&[text("hi"), data()]),
        "metadata",
        json!({ "note": "a \"b\",\nc", "priority": "high" }),
    );
    proxy.post_with(call, &[("modalgate-unit", "=1+1"), ("x-plan", "@gold")]).await;
    proxy.post_with(message(&[text("hi")]), &[("modalgate-unit", "=1+1")]).await;
    proxy.post_with(message(&[text("hi")]), &[("modalgate-unit", "é")]).await;
    let feedback =
        ["solved", "arm", "-x"].map(|it| json!({ "unit": "=1+1", "metric": it, "value": -0.5 }));
    proxy.feedback(json!(feedback)).await;

    proxy.write("export.csv", proxy.command(&["experiment", "export", "x"]).await.1);
    let read = from_python(&format!(
        "import pandas\nprint(pandas.read_csv({:?}).to_json(orient='records'))",
        proxy.path("export.csv")
    ));
    let rows: Value = serde_json::from_slice(&read).unwrap();
    let columns = [
        "unit",
        "arm",
        "modality",
        "priority",
        "header:X-Plan",
        "metadata:note",
        "solved",
        "metric:arm",
        "'-x",
    ];
    let cells = |row: &Value| json!(columns.map(|it| &row[it]));
    assert_eq!(
        cells(&rows[0]),
        json!(["'=1+1", "text", "data", "0.75", "'@gold", "a \"b\",\nc", -0.5, -0.5, -0.5])
    );
    assert_eq!(
        cells(&rows[1]),
        json!(["é", "text", "text", "(none)", "(none)", "(none)", null, null, null])
    );

    let lines = proxy.command(&["experiment", "export", "x", "--format=jsonl"]).await.1;
    let first: Value = lines.lines().next().unwrap().parse().unwrap();
    assert_eq!(
        json!([lines.lines().count(), first["unit"], first["-x"]]),
        json!([2, "=1+1", -0.5])
    );
    assert_has(&proxy.command(&["experiment", "export", "x", "--phase=0"]).await.2, "no phase");
    assert_has(
        &proxy.command(&["experiment", "report", "x", "--by=header:x-plan"]).await.1,
        "@gold",
    );
    assert_has(&proxy.command(&["experiment", "report", "x", "--by=agent"]).await.2, "not among");
}

#[tokio::test]
async fn a_batch_of_feedback_has_a_result_for_each_item_or_is_refused_whole() {
    let proxy = Proxy::start(&split(&Agent::text_only().await, 1, 1)).await;
    proxy.as_unit("u").await;
    let item =
        |unit: &str, value: Value| json!({ "unit": unit, "metric": "solved", "value": value });
    let refused = proxy.feedback(json!([item("u", 1.into()), item("u", "yes".into())])).await;
    assert!(refused.status == 400 && refused.text.contains("item 1: `value`"), "{refused:?}");
    assert_eq!(total(&proxy.report().await, "/metrics/solved/n"), 0);
    assert_eq!(proxy.feedback(json!(vec![item("u", 1.into()); 1001])).await.status, 400);

    let reply = proxy.feedback(json!([item("other", 1.into()), item("u", 1.into())])).await.json;
    assert_eq!(
        json!([reply["stored"], reply["results"][0]["status"], reply["results"][1]]),
        json!([1, 404, { "experiments": 1, "status": 200 }])
    );
    let many =
        (0..600).map(|metric| json!({ "unit": "u", "metric": metric.to_string(), "value": 1 }));
    assert_eq!(proxy.feedback(Value::from_iter(many)).await.json["stored"], 511);
    assert_has(&proxy.report().await["warnings"].to_string(), "more metrics than the 64");
}

#[tokio::test]
async fn a_replica_that_is_frozen_in_a_transaction_blocks_no_other() {
    let (store, agent) = (Store::postgres(), Agent::text_only().await);
    let config = split(&agent, 1, 1);
    let (frozen, other) = (store.proxy(&config).await, store.proxy(&config).await);
    for proxy in [&frozen, &other] {
        proxy.as_unit("u").await.received();
    }
    // The replica's next checkpoint waits for this lock, and gets it only once the replica is frozen.
    let (mut holder, mut watcher) = (store.connect().await, store.connect().await);
    frozen.report().await;
    other.report().await;
    sqlx::raw_sql("BEGIN; UPDATE checkpoint_version SET version = version")
        .execute(&mut holder)
        .await
        .unwrap();
    frozen.as_unit("v").await.received();
    let checkpoint =
        tokio::spawn(frozen.http.get(format!("{}/api/v1/experiments/x", frozen.admin)).send());
    until("the replica waits for the lock", async || {
        let waiting =
            sqlx::query_scalar::<_, i64>("SELECT COUNT(*) FROM pg_locks WHERE NOT granted");
        waiting.fetch_one(&mut watcher).await.unwrap() > 0
    })
    .await;
    frozen.signal("STOP");
    sqlx::raw_sql("COMMIT").execute(&mut holder).await.unwrap();

    other.as_unit("w").await.received();
    assert_eq!(total(&other.report().await, "/requests"), 4);
    frozen.signal("CONT");
    checkpoint.await.unwrap().unwrap();
    until("the totals agree", async || frozen.report().await == other.report().await).await;
    assert_eq!(total(&frozen.report().await, "/requests"), 4);
}

#[tokio::test]
async fn a_stream_that_settles_and_goes_back_to_work_is_counted_once() {
    let endpoint = axum::routing::post(async |_: String| {
        let events = futures_util::stream::iter(["INPUT_REQUIRED", "WORKING", "COMPLETED"]);
        let events = futures_util::StreamExt::then(events, async |state| {
            // Apart, so that each is passed on, and saved, by itself.
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            let status = json!({ "state": format!("TASK_STATE_{state}") });
            let update = json!({ "taskId": "t", "contextId": "c", "status": status });
            let event =
                json!({ "jsonrpc": "2.0", "id": "call-1", "result": { "statusUpdate": update } });
            std::io::Result::Ok(format!("data: {event}\n\n"))
        });
        ([("content-type", "text/event-stream")], axum::body::Body::from_stream(events))
    });
    let proxy = Proxy::start(&split(&serve_agent(&["text/plain"], endpoint).await, 1, 0)).await;
    assert_eq!(proxy.post(streamed(message(&[text("hi")]))).await.events().len(), 3);
    let (decision, report) = (proxy.last_decision().await, proxy.report().await);
    let arm = &report["arms"][0];
    assert_eq!(arm["bytes"], decision["bytes"], "{arm}");
    assert_eq!(arm["latency"]["p50_ms"], decision["latency_ms"]);
}

async fn what_an_older_replica_writes_after_the_migration_is_found_at_once(store: Store) {
    let proxy = store.proxy(&split(&Agent::text_only().await, 1, 1)).await;
    let arms = proxy.arms(10).await;
    let phase = proxy.report().await["phase"].as_str().unwrap().to_owned();
    proxy.api("decisions").await;

    let mut connection = store.connect().await;
    for (unit, arm) in arms.iter().enumerate() {
        let request = format!("019b0000-0000-7000-8000-{unit:012}");
        let record = json!({ "request_id": request, "at_ms": 0x019b_0000_0000_u64, "agent": "a", "context_id": format!("old-{unit}") });
        let sql = format!(
            "INSERT INTO bindings (request, at, agent, context, experiment, phase, arm, unit, enrolment, caller)
                 VALUES ('{request}', 1, 'a', 'old-{unit}', 'x', '{phase}', '{arm}', '{unit}', 'full', '');
             INSERT INTO outcomes VALUES ('{request}', 0, 0, 0, 'completed', 1, 0, 1, 1, 1, 'data:native');
             INSERT INTO decisions (request, agent, record) VALUES ('{request}', 'a', '{record}')"
        );
        sqlx::raw_sql(sqlx::AssertSqlSafe(format!("BEGIN; {sql}; COMMIT")))
            .execute(&mut connection)
            .await
            .unwrap();
        let next = with(message(&[data()]), "contextId", json!(format!("old-{unit}")));
        assert_eq!(proxy.post(next).await.arm(), arm);
    }
    let report = proxy.report().await;
    assert_eq!((total(&report, "/units"), total(&report, "/requests")), (10, 30));
    assert_eq!(proxy.api("decisions?id=old-3").await["decisions"].as_array().unwrap().len(), 2);
}
