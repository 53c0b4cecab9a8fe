//! `modalgate eval compare`.

use crate::support::browser::Browser;
use crate::support::*;

/// Results with the counts and the latency test that arXiv:2604.12213 reports.
fn papers_counts() -> Folder {
    // For each category, the tasks that both, only A, only B and neither got right.
    let counts = [
        ("defect", [0, 6, 1, 6]),
        ("visual", [9, 2, 0, 1]),
        ("assembly", [5, 2, 0, 5]),
        ("warranty", [1, 1, 0, 11]),
    ];
    let tasks = counts.iter().flat_map(|(category, counts)| {
        let sides =
            [[true, true], [true, false], [false, true], [false, false]].into_iter().zip(counts);
        sides.flat_map(move |(right, count)| vec![(category, right); *count])
    });
    let mut files = [Vec::new(), Vec::new()];
    for (id, (category, right)) in tasks.enumerate() {
        // Fifty differences of mean ± spread have a standard error of spread / 7.
        let spread = 7.0 * 5.85 / 5.76 * if id % 2 == 0 { 1.0 } else { -1.0 };
        for ((file, correct), latency) in files.iter_mut().zip(right).zip([13.04 + spread, 7.19]) {
            file.push(
                json!({ "id": id, "category": category, "correct": correct, "latency_s": latency })
                    .to_string(),
            );
        }
    }
    files[1].reverse();
    Folder::with(&[("a.jsonl", &files[0].join("\n")), ("b.jsonl", &files[1].join("\n"))])
}

#[tokio::test]
async fn the_papers_counts_give_the_papers_figures() {
    let folder = papers_counts();
    let report = folder.json("eval compare a.jsonl b.jsonl").await;
    let figures = [
        ("accuracy_a", 0.52),
        ("accuracy_b", 0.32),
        ("only_a", 11.0),
        ("only_b", 1.0),
        ("mcnemar_p", 0.00635),
        ("ci_low", 0.08),
        ("ci_high", 0.32),
        ("latency_t", 5.76),
    ];
    for (key, figure) in figures {
        assert!((report[key].as_f64().unwrap() - figure).abs() < 5e-6, "{key}: {report}");
    }
    let swapped = folder.json("eval compare b.jsonl a.jsonl").await;
    assert_eq!((&swapped["ci_low"], &swapped["ci_high"]), (&json!(-0.32), &json!(-0.08)));

    let table =
        Vec::from_iter(folder.printed("eval compare a.jsonl b.jsonl").await.split_whitespace())
            .join(" ");
    for row in [
        "defect 13 46.2% 7.7% +38.5",
        "visual 12 91.7% 75.0% +16.7",
        "assembly 12 58.3% 41.7% +16.7",
        "warranty 13 15.4% 7.7% +7.7",
        "p = 0.00635, so a is the more accurate",
    ] {
        assert_has(&table, row);
    }
}

#[tokio::test]
async fn a_file_as_people_save_it_gives_the_same_report() {
    let folder = papers_counts();
    let clean = folder.json("eval compare a.jsonl b.jsonl").await;
    folder.write(
        "a.jsonl",
        format!("\u{feff}{}\r\n", folder.read("a.jsonl").replace('\n', " \r\n\r\n")),
    );
    assert_eq!(folder.json("eval compare a.jsonl b.jsonl").await, clean);

    let same = folder.json("eval compare a.jsonl a.jsonl").await;
    assert_eq!([&same["mcnemar_p"], &same["ci_high"], &same["latency_t"]], [1.0, 0.0, 0.0]);
}

#[tokio::test]
async fn bad_lines_and_repeated_or_unmatched_ids_are_named() {
    let line =
        |id: &str| format!(r#"{{"id": "{id}", "category": "c", "correct": true, "latency_s": 1}}"#);
    let bad = [
        line("x"),
        "{oops".into(),
        line("x"),
        line("y").replace("true", "\"yes\""),
        line("z").replace('1', "-1"),
        "[]".into(),
    ];
    let folder = Folder::with(&[
        ("a.jsonl", &[line("x"), line("y")].join("\n")),
        ("b.jsonl", &[line("x"), line("z")].join("\n")),
        ("moved.jsonl", &[line("x"), line("y").replace("\"c\"", "\"d\"")].join("\n")),
        ("bad.jsonl", &bad.join("\n")),
        ("empty.jsonl", "\n"),
    ]);
    for (other, causes) in [
        (
            "bad",
            &[
                "bad.jsonl",
                "line 2:",
                r#"line 3: the id "x" is also on line 1"#,
                "line 4:",
                "line 5: `latency_s`",
                "line 6:",
            ][..],
        ),
        ("b", &[r#"a.jsonl lacks "z""#, r#"b.jsonl lacks "y""#]),
        ("moved", &["another category", r#": "y""#]),
        ("empty", &["empty.jsonl has no results"]),
        ("gone", &["cannot read gone.jsonl"]),
    ] {
        let refusal = folder.refusal(&format!("eval compare a.jsonl {other}.jsonl")).await;
        causes.iter().for_each(|cause| assert_has(&refusal, cause));
    }
    folder.write("plain.jsonl", folder.read("a.jsonl").replace(r#""category": "c","#, ""));
    assert_eq!(
        folder.json("eval compare plain.jsonl a.jsonl").await["categories"][0]["category"],
        "c"
    );
    let common = folder.json("eval compare a.jsonl b.jsonl --common").await;
    assert_eq!((&common["tasks"], &common["latency_t"]), (&json!(1), &Value::Null));
    assert_has(&common["warnings"].to_string(), "lacks");
}

#[tokio::test]
async fn the_page_has_plots_and_keeps_text_as_text() {
    let (folder, markup) = (papers_counts(), "<img src=x onerror=alert(1)>");
    for file in ["a.jsonl", "b.jsonl"] {
        folder.write(file, folder.read(file).replace("visual", markup));
    }
    folder.printed("eval compare a.jsonl b.jsonl --html page.html").await;
    let browser = Browser::open(&format!("file://{}", folder.path("page.html").display())).await;
    browser.wait_for(markup).await;
    let counts = "['svg', 'circle', 'rect', 'img'].map(it => document.querySelectorAll(it).length)";
    assert_eq!(
        (browser.evaluate(counts).await, browser.errors().await),
        (json!([2, 50, 10, 0]), json!([]))
    );
}
