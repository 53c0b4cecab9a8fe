//! `policy test` and `policy bench`.

use crate::support::guests::UNRULY;
use crate::support::*;

fn try_cases(command: &[&str], cases: impl AsRef<[u8]>) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("unruly.wasm"), &*UNRULY).unwrap();
    std::fs::write(folder.path().join("speech.wav"), media::speech()).unwrap();
    std::fs::write(folder.path().join("cases.toml"), cases).unwrap();
    outcome(modalgate().current_dir(&folder).arg("policy").args(command).arg("--timeout=5s"))
}

#[test]
fn a_failing_case_shows_the_difference_the_prints_and_the_backtrace() {
    let cases = r#"
        [[cases]]
        name = "wrong plan"
        parts = [{ text = "a" }, { file = "speech.wav" }]
        expect = { actions = ["native", "transcode"], agent = "other" }
        [[cases]]
        name = "trap"
        metadata.do = "trap"
        parts = [{ text = "a" }]
        expect = { actions = ["native"] }
        [[cases]]
        metadata.do = "reject"
        parts = [{ text = "a" }]
        expect = { reject = "forbidden" }
        [[cases]]
        metadata.do = "transcript"
        parts = [{ file = "speech.wav" }]
        expect = { actions = ["replace"] }
        [[cases]]
        expect = { invalid_settings = true }
        [[cases]]
        metadata.do = "transcript"
        parts = [{ file = "speech.wav", transcript = "grüß" }]
        expect = { actions = [{ replace = "GRÜSS" }] }"#;
    let (code, printed, _) = try_cases(&["test", "unruly.wasm"], cases);
    assert_eq!(code, 1);
    for expected in [
        r#"part 1: expected "transcode", got "native""#,
        r#"agent: expected "other", got "agent""#,
        "| last words",
        "give_up",
        "expected a refusal (forbidden), got a refusal (content)",
        "give that part a `transcript`",
        "expected the settings to be refused",
        "1 passed, 5 failed",
    ] {
        assert_has(&printed, expected);
    }
    let saved = format!("\u{feff}{}", cases.replace('\n', "\r\n"));
    assert_eq!(try_cases(&["test", "unruly.wasm"], saved).1, printed);
}

#[test]
fn a_mistake_in_the_cases_is_named() {
    let cases = [
        ("parts = [{ text = 'a' }]", "has no `expect`"),
        ("expect.actions = ['native']", "has no `parts`"),
        ("expect = { invalid_settings = false, reason = 'x' }", "have no `reason`"),
        ("parts = [{ txt = 'a' }]", "line 2: unknown field `txt`"),
        ("parts = [{ text = 'a' }]\nexpect.actions = ['nativ']", "is not an action"),
        ("parts = [{ file = 'gone.wav' }]\nexpect.actions = ['native']", "cannot read gone.wav"),
        ("parts = [{ size = '1TB' }]\nexpect.actions = ['native']", "above the limit"),
        (
            "parts = [{ text = 'a' }]\nexpect.actions = ['native']\npriority = 'soon'",
            "`priority` must be",
        ),
    ];
    for (case, cause) in cases {
        let (code, _, noted) = try_cases(&["test", "unruly.wasm"], format!("[[cases]]\n{case}"));
        assert_eq!(code, 1);
        assert_has(&noted, cause);
    }
}

#[test]
fn bench_gives_time_and_memory_and_fails_with_the_policy() {
    let case = "[[cases]]\nparts = [{ text = 'a' }]\nexpect.actions = ['native']\n";
    let (_, printed, _) =
        try_cases(&["bench", "priority-threshold", "--json", "--time=10ms"], case);
    let timing = &printed.parse::<Value>().unwrap()["cases"][0];
    assert!(
        timing["median_us"].as_f64() <= timing["p99_us"].as_f64()
            && timing["memory_bytes"].as_u64() >= Some(65536),
        "{timing}"
    );
    let (code, _, noted) =
        try_cases(&["bench", "unruly.wasm"], format!("{case}metadata.do = 'trap'"));
    assert_eq!(code, 1);
    assert_has(&noted, "it trapped");
}

#[test]
fn a_case_may_expect_a_policys_own_answer() {
    let case = r#"[[cases]]
        parts = [{ text = "hi" }]
        metadata = { do = "options", with = '{"answer": [{"text": "Hello"}]}' }
        expect.actions = ["answer"]"#;
    let (code, printed, noted) = try_cases(&["test", "unruly.wasm"], case);
    assert_eq!(code, 0, "{printed}{noted}");
}
