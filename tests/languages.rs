//! Each language's template, built with its own toolchain, decides as priority-threshold does, and
//! its helper module reaches the whole interface.

use std::fs;

use crate::support::guests::label;
use crate::support::*;

/// The same settings and cards for the bundled policy, as `reference-N`, and for `mine`, as `mine-N`.
async fn pairs(mine: &str) -> (String, Vec<Agent>) {
    let modes: [&[&str]; 3] = [&["text/plain"], &["text/csv", "application/zip"], &["*/*"]];
    let settings = ["{}", "{ threshold = 0.75 }", "{ threshold = 1, default_priority = 1.5 }"];
    let (mut config, mut agents) = ("policies.timeout = '10s'\n".to_owned(), Vec::new());
    for modes in modes {
        agents.push(Agent::accepting(modes).await);
    }
    for number in 0..9 {
        let (url, settings) = (&agents[number / 3].url, settings[number % 3]);
        for (name, policy) in [("reference", "priority-threshold"), ("mine", mine)] {
            config += &format!(
                "[agents.{name}-{number}]\nurl = {url:?}\npolicy = {policy:?}\nsettings = {settings}\n"
            );
        }
    }
    (config, agents)
}

/// Loads `component` into a running proxy, with traffic flowing until it serves.
async fn decides_as_bundled(component: &[u8]) -> usize {
    let (config, _agents) = pairs("mine").await;
    let proxy = Proxy::start_with(
        &config,
        &[("policies/mine.wasm", &guests::version("priority-threshold", 1))],
    )
    .await;
    let send = async |agent: String, call: &Value| {
        Reply::to(proxy.request(&agent).body(call.to_string())).await
    };
    proxy.write("policies/mine.wasm", component);
    let mut while_compiling = 0;
    until("the new version serves", async || {
        let compiling = async || proxy.api("policies/mine").await["compiling"] == true;
        let (before, reply) =
            (compiling().await, send("mine-0".into(), &message(&[text("hi")])).await);
        assert_eq!(reply.actions(), "native");
        while_compiling += usize::from(before && compiling().await);
        reply.header("modalgate-policy") == label("mine", component)
    })
    .await;

    let mut random = fastrand::Rng::with_seed(4);
    let parts = [
        text("hi"),
        data(),
        file("text/csv", b"a,b"),
        file("text/markdown", b"# a"),
        file("application/zip", b"PK"),
    ];
    let priorities = [
        json!(null),
        json!(0),
        json!(0.5),
        json!("low"),
        json!("high"),
        json!(0.74),
        json!(1),
        json!(-2),
    ];
    let mut seen = std::collections::BTreeSet::new();
    for _ in 0..120 {
        let chosen =
            Vec::from_iter((0..random.usize(1..6)).map(|_| random.choice(&parts).unwrap().clone()));
        let call =
            with(message(&chosen), "metadata", json!({ "priority": random.choice(&priorities) }));
        let number = random.usize(0..9);
        let (reference, mine) = (
            send(format!("reference-{number}"), &call).await,
            send(format!("mine-{number}"), &call).await,
        );
        assert_eq!(
            (mine.actions(), mine.received()),
            (reference.actions(), reference.received()),
            "{call} to {number}"
        );
        seen.insert(mine.actions().to_owned());
    }
    assert!(seen.len() > 20, "the requests were too alike");
    let decisions = proxy.api("decisions?limit=240").await;
    for pair in decisions["decisions"].as_array().unwrap().chunks(2) {
        assert_eq!(pair[0]["reason"], pair[1]["reason"]);
    }
    while_compiling
}

async fn from_new(language: &'static str) -> (usize, usize) {
    let built = tokio::task::spawn_blocking(move || {
        Project::new(&format!("in-{language}"), language).proven()
    });
    let component = built.await.unwrap();
    (component.len(), decides_as_bundled(&component).await)
}

#[tokio::test]
async fn rust() {
    from_new("rust").await;
}

#[tokio::test]
async fn python_which_compiles_while_traffic_flows() {
    let (size, while_compiling) = from_new("python").await;
    assert!(size > 15_000_000 && while_compiling > 0, "{size} bytes, {while_compiling} messages");
}

#[tokio::test]
async fn javascript() {
    from_new("javascript").await;
}

#[tokio::test]
async fn typescript() {
    from_new("typescript").await;
}

#[tokio::test]
async fn go() {
    from_new("go").await;
}

#[tokio::test]
async fn c() {
    from_new("c").await;
}

/// Copies a file of `tests/fixtures` into the project.
fn copy_fixture(project: &Project, fixture: &str, to: &str) {
    fs::copy(in_repository("tests/fixtures").join(fixture), project.folder.join(to)).unwrap();
}

/// A project that has passed `tests/fixtures/helpers/cases.toml`.
fn using_the_whole_helper(language: &str, source: &str) -> Project {
    let project = Project::new(&format!("helper-in-{language}"), language);
    copy_fixture(&project, &format!("helpers/{}", source.rsplit('/').next().unwrap()), source);
    copy_fixture(&project, "helpers/cases.toml", "cases.toml");
    project.proven();
    project
}

/// What `policy test` reports for each of these cases, which must pass.
fn passed(project: &Project, cases: &str) -> Vec<Value> {
    fs::write(project.folder.join("cases.toml"), cases).unwrap();
    let (code, printed, noted) = project.policy(&["test", "--json", "--timeout=10s"]);
    assert_eq!(code, 0, "{printed}{noted}");
    printed.parse::<Value>().unwrap()["cases"].as_array().unwrap().clone()
}

/// Each word of the policy's reason must follow the host's seed, and nothing else.
fn assert_draws_from_the_host(project: &Project, words: usize) {
    let case = |seed| {
        format!(
            "[[cases]]\nseed = {seed}\nheaders.x-do = 'draw'\nparts = [{{ text = 'hi' }}]\nexpect.agent = 'agent'\n"
        )
    };
    let reports = passed(project, &[1, 2, 1].map(case).concat());
    let [first, other, again] = [0, 1, 2]
        .map(|at| Vec::from_iter(reports[at]["answer"]["reason"].as_str().unwrap().split(' ')));
    assert_eq!((first.len(), &first), (words, &again));
    assert!(first.iter().zip(&other).all(|(one, other)| one != other), "{first:?}, {other:?}");
}

/// For a language whose numbers do not fit the interface's 32 bits by their type.
fn assert_refuses_a_window_that_is_too_long(project: &Project) {
    let case = r#"
        [[cases]]
        headers.x-do = "count for ever"
        parts = [{ text = "hi" }]
        expect = { reject = "content", reason = "4294967356 seconds" }
    "#;
    passed(project, case);
}

#[test]
fn the_rust_helper_reaches_the_whole_interface() {
    using_the_whole_helper("rust", "src/lib.rs");
}

#[test]
fn the_python_helper_reaches_the_whole_interface_and_reads_nested_settings() {
    let project = using_the_whole_helper("python", "app.py");
    assert_draws_from_the_host(&project, 3);
    assert_refuses_a_window_that_is_too_long(&project);
    let cases = r#"
        [[cases]]
        headers.x-do = "tiers"
        settings.tiers = { ana = { name = "gold", quota = 5 }, bob = { name = "silver" } }
        parts = [{ text = "hi" }]
        expect.reason = "gold 5 silver None"
        [[cases]]
        settings.tiers.ana.quota = 5
        expect = { invalid_settings = true, reason = "`tiers.ana.name` is missing" }
        [[cases]]
        settings.tiers.ana.name = "tin"
        expect = { invalid_settings = true, reason = "must be 'gold' or 'silver'" }
        [[cases]]
        settings.tags = ["a", 1]
        expect = { invalid_settings = true, reason = "`tags[1]` must be a string" }
    "#;
    passed(&project, cases);
}

#[test]
fn the_typescript_helper_reaches_the_whole_interface() {
    let project = using_the_whole_helper("typescript", "policy.ts");
    assert_draws_from_the_host(&project, 2);
    assert_refuses_a_window_that_is_too_long(&project);
}

#[test]
fn the_go_helper_reaches_the_whole_interface() {
    let project = using_the_whole_helper("go", "export_modalgate_policy_router/policy.go");
    assert_draws_from_the_host(&project, 2);
}

#[test]
fn the_c_helper_reaches_the_whole_interface() {
    assert_draws_from_the_host(&using_the_whole_helper("c", "router.c"), 2);
}

#[test]
fn a_python_project_with_no_helper_builds_and_has_random_numbers() {
    let project = Project::new("plain", "python");
    fs::remove_file(project.folder.join("modalgate.py")).unwrap();
    copy_fixture(&project, "without-helpers/app.py", "app.py");
    let (code, _, noted) = project.policy(&["build"]);
    assert_eq!(code, 0, "{noted}");
    assert_draws_from_the_host(&project, 3);
    assert!(!project.folder.join("modalgate.py").exists());
}

/// It has no helper and no esbuild, and imports a CommonJS package and a local script.
fn plain_typescript_project() -> Project {
    let project = Project::new("plain", "typescript");
    fs::remove_file(project.folder.join("modalgate.ts")).unwrap();
    for file in ["policy.ts", "tsconfig.json", "package.json"] {
        copy_fixture(&project, &format!("without-helpers/{file}"), file);
    }
    fs::create_dir(project.folder.join("shout")).unwrap();
    for (file, text) in [
        ("words.js", "export const CANARY = 'canary';"),
        ("shout/package.json", r#"{ "name": "shout", "version": "1.0.0" }"#),
        ("shout/index.js", "module.exports = (text) => text.toUpperCase();"),
        ("shout/index.d.ts", "declare function shout(text: string): string; export = shout;"),
    ] {
        fs::write(project.folder.join(file), text).unwrap();
    }
    project
}

#[tokio::test]
async fn a_typescript_project_with_no_helper_gets_bundling_a_console_and_random_numbers() {
    let built = tokio::task::spawn_blocking(|| {
        let project = plain_typescript_project();
        let (code, _, noted) = project.policy(&["build"]);
        assert_eq!(code, 0, "{noted}");
        for file in ["package.json", "package-lock.json"] {
            assert!(!fs::read_to_string(project.folder.join(file)).unwrap().contains("esbuild"));
        }
        assert_draws_from_the_host(&project, 1);
        let (_, printed, _) = project.policy(&["test", "--timeout=10s"]);
        assert_has(&printed, r#"warn: parts: 1 {"size":"1"} [2]"#);
        project.component().unwrap()
    });
    let (component, agent) = (built.await.unwrap(), Agent::text_only().await);
    let config = agent.config("policy = 'canary'\npolicy_timeout = '10s'");
    let proxy = Proxy::start_with(&config, &[("policies/canary.wasm", &component)]).await;
    let mut canaries = 0;
    for _ in 0..200 {
        canaries += usize::from(proxy.send(&[text("hi")]).await.received()[0]["text"] == "CANARY");
    }
    // A fair draw falls outside this less than once in ten million runs.
    assert!((1..=50).contains(&canaries), "{canaries} of 200");
}

/// The fixture is never rebuilt: it stands for every policy that users have compiled.
#[tokio::test]
async fn a_component_built_for_interface_1_0_0_still_runs() {
    let fixture = in_repository("tests/fixtures/priority-threshold-1.0.0.wasm");
    let inspected = run(modalgate().args(["policy", "inspect", "--json"]).arg(&fixture));
    assert_eq!(serde_json::from_slice::<Value>(&inspected).unwrap()["interface"], "1.0.0");
    decides_as_bundled(&fs::read(fixture).unwrap()).await;
}

#[tokio::test]
async fn a_component_that_imports_the_1_0_0_host_still_runs() {
    let fixture = fs::read(in_repository("tests/fixtures/unruly-1.0.0.wasm")).unwrap();
    let agent = Agent::text_only().await;
    let proxy =
        Proxy::start_with(&agent.config("policy = 'old'"), &[("policies/old.wasm", &fixture)])
            .await;
    let reply = proxy
        .post_with(
            guests::order("report", None, &[text("hi"), file("text/csv", b"abcde")]),
            &[("x-team", "blue")],
        )
        .await;
    let seen: Value = reply.received()[0]["text"].as_str().unwrap().parse().unwrap();
    assert_eq!(
        [&seen["parts"][0]["text"], &seen["parts"][1]["bytes"], &seen["headers"][0]],
        [&json!("hi"), &json!(b"bcd"), &json!("blue")]
    );
    assert_has(seen["card"].as_str().unwrap(), "echo");
}

#[test]
fn a_crash_is_told_in_the_authors_words_with_its_file_and_line() {
    let go = "export_modalgate_policy_router/policy.go";
    for (language, source, crash, words) in [
        ("rust", "src/lib.rs", r#"assert!(settings.threshold > 9.0, "no luck");"#, "no luck"),
        ("python", "app.py", r#"    raise ValueError("no luck")"#, "ValueError: no luck"),
        (
            "javascript",
            "policy.js",
            r#"if (threshold < 9) throw new Error("no luck");"#,
            "Error: no luck",
        ),
        (
            "typescript",
            "policy.ts",
            r#"if (threshold < 9) throw new Error("no luck");"#,
            "Error: no luck",
        ),
        ("go", go, r#"if settings.Threshold < 9 { panic("no luck") }"#, "no luck"),
        ("c", "router.c", "assert(!request);", "Assertion failed: !request"),
    ] {
        let project = Project::new(&format!("crash-in-{language}"), language);
        let template = fs::read_to_string(project.folder.join(source)).unwrap();
        let mut lines = Vec::from_iter(template.lines());
        if language == "c" {
            lines.insert(0, "#include <assert.h>");
        }
        let at = lines.iter().position(|it| it.contains(" route(")).unwrap() + 1;
        lines.insert(at, crash);
        fs::write(project.folder.join(source), lines.join("\n")).unwrap();
        let (code, _, noted) = project.policy(&["build"]);
        assert_eq!(code, 0, "{noted}");
        let (_, printed, _) = project.policy(&["test", "--timeout=10s"]);
        assert_has(&printed, &format!("it trapped at {source}:{}: {words}\n", at + 1));
        for noise in ["unreachable", "bundle.js", "runtime/src", "wasm backtrace"] {
            assert!(!printed.contains(noise), "{printed}");
        }
    }
}
