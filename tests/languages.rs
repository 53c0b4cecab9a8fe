//! Each language's template, built with its own toolchain, decides as priority-threshold does.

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

/// The fixture is never rebuilt: it stands for every policy that users have compiled.
#[tokio::test]
async fn a_component_built_for_interface_1_0_0_still_runs() {
    let fixture = in_repository("tests/fixtures/priority-threshold-1.0.0.wasm");
    let inspected = run(modalgate().args(["policy", "inspect", "--json"]).arg(&fixture));
    assert_eq!(serde_json::from_slice::<Value>(&inspected).unwrap()["interface"], "1.0.0");
    decides_as_bundled(&std::fs::read(fixture).unwrap()).await;
}

#[tokio::test]
async fn a_component_that_imports_the_1_0_0_host_still_runs() {
    let fixture = std::fs::read(in_repository("tests/fixtures/unruly-1.0.0.wasm")).unwrap();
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
