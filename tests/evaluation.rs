//! `modalgate eval run`.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::support::specialist::{answering, repeating, saying, specialist};
use crate::support::*;

const RUN: &str = "eval run set/tasks.jsonl --policy capability-only --policy text-bottleneck";
const FILES: [&str; 2] = ["results/capability-only.jsonl", "results/text-bottleneck.jsonl"];

/// Four tasks whose answers are right when their file travels natively.
fn folder(config: &str) -> Folder {
    let tasks = ["low", "0.5", "high", "high"].iter().enumerate().map(|(id, priority)| {
        let parts = json!([{ "text": id.to_string() }, { "file": "média/t.csv" }]);
        json!({ "id": id, "category": "c", "priority": priority, "parts": parts, "expected": format!("{id} Native") })
    });
    let tasks = Vec::from_iter(tasks.map(|task| format!("{task}\r\n\r\n"))).concat();
    Folder::with(&[
        ("modalgate.toml", config),
        ("set/tasks.jsonl", &format!("\u{feff}{tasks}")),
        ("set/média/t.csv", "a,b"),
    ])
}

#[tokio::test]
async fn every_task_goes_through_every_policy_in_turns_and_nothing_is_stored() {
    let (agent, heard) = repeating(&["text/csv"]).await;
    let folder = folder(&agent.config(""));
    folder.printed(RUN).await;
    let order =
        ["0 native", "0 a,b", "1 a,b", "1 native", "2 native", "2 a,b", "3 a,b", "3 native"];
    assert_eq!(*heard.lock().unwrap(), order);
    assert!(!folder.path(".modalgate").exists());

    let first = &folder.lines(FILES[1])[0];
    assert_eq!([&first["id"], &first["category"], &first["answer"]], ["0", "c", "0 a,b"]);
    assert!(first["correct"] == false && first["latency_s"].as_f64().unwrap() > 0.0);
    let report = folder.json(&format!("eval compare {}", FILES.join(" "))).await;
    assert_eq!([&report["accuracy_a"], &report["accuracy_b"]], [1.0, 0.0]);
    assert_eq!(
        report["b"]["profile"],
        json!({ "file": { "transcode": 4 }, "text": { "native": 4 } })
    );
    assert!(report["a"]["mean_bytes"].as_f64().unwrap() > 100.0);
}

#[tokio::test]
async fn no_task_or_policy_gains_from_anothers_transcript() {
    let transcriptions = std::sync::Arc::new(std::sync::atomic::AtomicU32::new(0));
    let count = async move |_: axum::body::Bytes| {
        axum::Json(
            json!({ "text": transcriptions.fetch_add(1, std::sync::atomic::Ordering::SeqCst).to_string() }),
        )
    };
    let server = serve(axum::Router::new().fallback(count)).await;
    let (agent, heard) = repeating(&[]).await;
    let task = |id| json!({ "id": id, "parts": [{ "file": in_repository(media::SPEECH) }], "expected": "x" });
    let config = agent
        .config(&format!("[transcoders.audio]\nkind = 'openai'\nmodel = 'm'\nurl = {server:?}"));
    let folder = Folder::with(&[
        ("modalgate.toml", &config),
        ("set/tasks.jsonl", &format!("{}\n{}", task(1), task(2))),
    ]);
    folder.printed(RUN).await;
    assert_eq!(*heard.lock().unwrap(), ["0", "1", "2", "3"]);

    // A transcoder that is down would count against only the policies that use it.
    let (_port, url) = closed_port();
    folder.write("modalgate.toml", config.replace(&server, &url));
    assert_has(&folder.refusal(RUN).await, "transcoders");
    assert_has(&folder.refusal(&format!("{RUN} --restart")).await, "cannot reach the server");
}

#[tokio::test]
async fn a_run_resumes_but_never_mixes_different_runs() {
    let (agent, heard) = repeating(&["text/csv"]).await;
    let folder = folder(&agent.config(""));
    folder.printed(&format!("{RUN} --limit 2")).await;
    let whole = folder.read(FILES[0]);
    folder.write(FILES[0], &whole[..whole.len() - 30]);
    folder.printed(&format!("{RUN} --jobs 2")).await;
    assert_eq!((heard.lock().unwrap().len(), FILES.map(|it| folder.lines(it).len())), (9, [4, 4]));

    let before = folder.read(FILES[0]);
    assert_has(&folder.refusal(&format!("{RUN} --match contains")).await, "grading");
    folder.write("set/média/t.csv", "c,d");
    assert_has(&folder.refusal(RUN).await, r#"have changed or gone: "0""#);
    assert_eq!((heard.lock().unwrap().len(), folder.read(FILES[0])), (9, before));
    folder.printed(&format!("{RUN} --restart")).await;
    assert_eq!(folder.lines(FILES[1])[0]["answer"], "0 c,d");

    let other =
        folder.json("eval run set/tasks.jsonl -p text-bottleneck --restart --field x").await;
    assert_eq!(other["points"][0]["errors"], 4);
    assert_has(
        &folder.printed(&format!("eval compare {}", FILES.join(" "))).await,
        "graded with different",
    );
}

#[tokio::test]
async fn an_error_counts_as_wrong_until_it_is_retried_and_an_agent_that_is_down_stops_the_run() {
    let (is_mended, calls) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicUsize::new(0)));
    let (mended, counted) = (is_mended.clone(), calls.clone());
    let agent = answering(&["text/csv"], move |call| {
        counted.fetch_add(1, SeqCst);
        std::future::ready(match call["params"]["message"]["parts"][0]["text"].as_str() {
            Some("1") if mended.load(SeqCst) => saying("1 native"),
            Some("1") => json!({ "error": { "code": -32603, "message": "out of quota" } }),
            _ => saying("no"),
        })
    });
    let agent = agent.await;
    let folder = folder(&agent.config(""));
    assert_eq!(folder.json(RUN).await["points"][0]["errors"], 1);
    assert_has(&folder.lines(FILES[0])[1]["error"].to_string(), "out of quota");

    let (_port, url) = closed_port();
    folder
        .write("modalgate.toml", format!("[agents.a]\nurl = {url:?}\ninput_modes = ['text/csv']"));
    assert_has(&folder.refusal(&format!("{RUN} --retry-errors")).await, "agent a is unreachable");
    assert_eq!(FILES.map(|it| folder.lines(it).len()), [4, 4]);

    folder.write("modalgate.toml", agent.config(""));
    is_mended.store(true, SeqCst);
    calls.store(0, SeqCst);
    let summary = folder.json(&format!("{RUN} --retry-errors")).await;
    assert_eq!((&summary["points"][0]["accuracy"], calls.load(SeqCst)), (&json!(0.25), 2));
}

#[tokio::test]
async fn a_sweep_draws_the_curve_through_specialists() {
    let ((lead, _), (expert, _)) = (repeating(&[]).await, repeating(&["text/csv"]).await);
    let folder = folder(
        &lead.config(&format!("transcoders = {{ file = 'ask' }}\n{}", specialist(&expert.url, ""))),
    );
    let curve = folder.json("eval run set/tasks.jsonl --sweep --match contains").await;
    let points = curve["points"].as_array().unwrap().iter();
    let points = Value::from_iter(
        points.map(|it| json!([it["threshold"], it["accuracy"], it["native_share"]])),
    );
    assert_eq!(
        points,
        json!([[0.25, 1.0, 1.0], [0.5, 0.75, 0.75], [0.75, 0.5, 0.5], [1.0, 0.0, 0.0]])
    );
    assert_has(&folder.read("results/curve.html"), "θ 0.75");
    let two = "results/priority-threshold-1.jsonl results/priority-threshold-0.5.jsonl";
    assert_eq!(folder.json(&format!("eval curve {two}")).await["points"][0], curve["points"][1]);
}

#[tokio::test]
async fn an_experiments_arms_run_for_the_operator_whatever_the_allow_list() {
    let (agent, _) = repeating(&["text/csv"]).await;
    let config =
        experiment::split(&agent, 1, 0).replace("[experiments", "allow = []\n[auth]\n[experiments");
    let folder = folder(&config);
    folder.printed("eval run set/tasks.jsonl --experiment x").await;
    assert_eq!(
        folder.json("eval compare results/native.jsonl results/text.jsonl").await["only_a"],
        4
    );
}

#[tokio::test]
async fn bad_tasks_and_policies_are_named_before_anything_is_sent() {
    let (agent, heard) = repeating(&[]).await;
    let folder = folder(&agent.config("[limits]\nbody = '1kB'"));
    assert_has(&folder.refusal("eval run set/tasks.jsonl --policy nonesuch").await, "nonesuch");
    assert_has(&folder.refusal(&format!("{RUN} --to b")).await, "--to");
    assert_has(&folder.refusal(&format!("{RUN} -p text-bottleneck")).await, "given twice");

    let cases = [
        (r#""parts": [{"text": "a"}]"#, "missing field `expected`"),
        (r#""parts": [{"text": "a"}], "expected": []"#, "`expected` must be"),
        (r#""parts": [], "expected": 1"#, "`parts` is empty"),
        (r#""parts": [{"file": "gone.wav"}], "expected": 1"#, "part 0: cannot read set/gone.wav"),
        (r#""parts": [{"file": "/dev/zero"}], "expected": 1"#, "it is larger than"),
        (r#""parts": [{"text": "a", "url": "b"}], "expected": 1"#, "part 0: it needs exactly one"),
        (r#""parts": [{"text": "a"}], "expected": 1, "priority": "soon""#, "`priority` must be"),
        (r#""parts": [{"text": "a"}], "expected": 1, "priorty": 1"#, "unknown field `priorty`"),
    ];
    let lines =
        cases.iter().enumerate().map(|(id, (rest, _))| format!("{{\"id\": {id}, {rest}}}\n"));
    folder.write("set/tasks.jsonl", lines.collect::<String>());
    let refusal = folder.refusal(RUN).await;
    for (index, (_, cause)) in cases.iter().enumerate() {
        assert_has(&refusal, &format!("line {}: {cause}", index + 1));
    }
    assert!(heard.lock().unwrap().is_empty() && !folder.path("results").exists());
}
