//! Policies and configuration change under traffic.

use std::cell::Cell;
use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use futures_util::future::join_all;

use crate::support::guests::{UNRULY, bundled, label, version};
use crate::support::python::python;
use crate::support::*;

const LIVE: &str = "policies/live.wasm";

async fn start(agent: &Agent) -> Proxy {
    Proxy::start_with(&agent.config("policy = 'live'"), &[(LIVE, &bundled("capability-only"))])
        .await
}

async fn deciding(proxy: &Proxy) -> String {
    let reply = proxy.send(&[data()]).await;
    reply.received();
    reply.header("modalgate-policy").into()
}

/// Every message on the way must succeed too.
async fn until_deciding(proxy: &Proxy, name: &str, component: &[u8]) {
    let label = label(name, component);
    until(&format!("{label} decides"), async || deciding(proxy).await == label).await;
}

async fn until_reported(proxy: &Proxy, path: &str, key: &str, cause: &str) {
    until(cause, async || proxy.api(path).await[key].as_str().is_some_and(|it| it.contains(cause)))
        .await;
    proxy.logged(cause).await;
}

#[tokio::test]
async fn two_hundred_swaps_under_load_lose_no_request_and_no_memory() {
    let proxy = start(&Agent::text_only().await).await;
    let kinds = [("text-bottleneck", "transcode"), ("capability-only", "native")];
    let versions: Vec<_> = (0..200)
        .zip(kinds.iter().cycle())
        .map(|(n, (name, action))| (version(name, n), *action))
        .collect();
    let mut actions: HashMap<_, _> =
        versions.iter().map(|(it, action)| (label("live", it), *action)).collect();
    actions.insert(label("live", &bundled("capability-only")), "native");

    let swapping = Cell::new(true);
    let caller = async || {
        let mut sent = 0;
        while swapping.get() {
            let reply = proxy.send(&[data()]).await;
            let action = if reply.received()[0] == data() { "native" } else { "transcode" };
            assert_eq!(actions[reply.header("modalgate-policy")], action);
            sent += 1;
        }
        sent
    };
    let swaps = async {
        let mut resident = Vec::new();
        for (component, _) in &versions {
            proxy.write(LIVE, component);
            until_deciding(&proxy, "live", component).await;
            resident.push(proxy.resident_bytes());
        }
        swapping.set(false);
        resident
    };
    let (sent, resident) = tokio::join!(join_all((0..4).map(|_| caller())), swaps);

    println!(
        "{sent:?} messages; resident bytes at swaps 1, 100 and 200: {:?}",
        [0, 99, 199].map(|at| resident[at])
    );
    assert!(sent.iter().all(|&sent| sent >= 200));
    // A hundred versions that were never freed would take some 20 MiB.
    let least = |swaps: &[usize]| *swaps.iter().min().unwrap();
    assert!(least(&resident[180..]) < least(&resident[80..100]) + (10 << 20), "{resident:?}");
}

#[tokio::test]
async fn a_component_loads_after_a_rename_an_editors_save_or_a_slow_write() {
    let proxy = start(&Agent::text_only().await).await;
    let [renamed, saved, slow] = [1, 2, 3].map(|number| version("text-bottleneck", number));

    proxy.write("policies/.live.wasm.tmp", &renamed);
    fs::rename(proxy.path("policies/.live.wasm.tmp"), proxy.path(LIVE)).unwrap();
    until_deciding(&proxy, "live", &renamed).await;

    fs::rename(proxy.path(LIVE), proxy.path("policies/live.wasm~")).unwrap();
    assert_eq!(deciding(&proxy).await, label("live", &renamed));
    proxy.write(LIVE, &saved);
    until_deciding(&proxy, "live", &saved).await;

    let mut writer = fs::File::create(proxy.path(LIVE)).unwrap();
    for piece in slow.chunks(200) {
        assert_eq!(deciding(&proxy).await, label("live", &saved));
        writer.write_all(piece).unwrap();
    }
    drop(writer);
    until_deciding(&proxy, "live", &slow).await;
}

#[tokio::test]
async fn half_a_configuration_is_not_applied_while_its_writer_has_it_open() {
    let agent = Agent::text_only().await;
    let proxy = start(&agent).await;
    let mut writer = fs::File::create(proxy.path("modalgate.toml")).unwrap();
    writer.write_all(format!("[agents.other]\nurl = {:?}\n", agent.url).as_bytes()).unwrap();
    // A whole reload passes in the meantime.
    proxy.write(LIVE, version("text-bottleneck", 1));
    until_deciding(&proxy, "live", &version("text-bottleneck", 1)).await;
    writer.write_all(agent.config("").as_bytes()).unwrap();
    drop(writer);
    until_deciding(&proxy, "capability-only", &bundled("capability-only")).await;
}

#[tokio::test]
async fn a_kubernetes_symlink_swap_changes_the_policy_and_its_settings_together() {
    let agent = Agent::accepting(&["text/csv"]).await;
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().to_owned();
    let publish = |revision: &str, settings: &str, policy: &str| {
        fs::create_dir(root.join(revision)).unwrap();
        let config = agent.config(&format!("policy = 'live'\n{settings}\n[policies]\ndir = '.'"));
        fs::write(root.join(revision).join("modalgate.toml"), config).unwrap();
        fs::write(root.join(revision).join("live.wasm"), bundled(policy)).unwrap();
        symlink(revision, root.join("..data_tmp")).unwrap();
        fs::rename(root.join("..data_tmp"), root.join("..data")).unwrap();
    };
    publish("..1", "", "capability-only");
    for name in ["modalgate.toml", "live.wasm"] {
        symlink(format!("..data/{name}"), root.join(name)).unwrap();
    }
    let proxy = Proxy::launch(folder.into(), &mut modalgate()).await;

    publish("..2", "settings = { threshold = 0.9 }", "priority-threshold");
    fs::remove_dir_all(root.join("..1")).unwrap();
    until_deciding(&proxy, "live", &bundled("priority-threshold")).await;
    assert_eq!(proxy.send(&[file("text/csv", b"a")]).await.actions(), "transcode");
}

#[tokio::test]
async fn a_change_that_raises_no_event_is_found_by_polling() {
    let proxy = start(&Agent::text_only().await).await;
    let elsewhere = tempfile::NamedTempFile::new().unwrap();
    fs::write(&elsewhere, version("text-bottleneck", 1)).unwrap();
    fs::remove_file(proxy.path(LIVE)).unwrap();
    symlink(&elsewhere, proxy.path(LIVE)).unwrap();
    until_deciding(&proxy, "live", &version("text-bottleneck", 1)).await;
    fs::write(&elsewhere, version("text-bottleneck", 2)).unwrap();
    until_deciding(&proxy, "live", &version("text-bottleneck", 2)).await;
}

#[tokio::test]
async fn sighup_reads_everything_again() {
    let (proxy, next) = (start(&Agent::text_only().await).await, bundled("text-bottleneck"));
    proxy.write("policies/next.wasm", &next);
    // Only the first write to a mapped page shows in a file's times, so the proxy cannot see the second.
    let script = "import mmap, sys
file = open(sys.argv[1], 'r+b')
text = mmap.mmap(file.fileno(), 0)
at = text.find(b\"'live'\")
text[at] = text[at]
input()
text[at : at + 6] = b\"'next'\"";
    let mut editor = python();
    editor.args(["-c", script]).arg(proxy.path("modalgate.toml"));
    let mut editor = editor.stdin(Stdio::piped()).spawn().unwrap();
    proxy.logged("configuration reloaded").await;
    writeln!(editor.stdin.take().unwrap()).unwrap();
    assert!(editor.wait().unwrap().success());
    proxy.signal("HUP");
    until_deciding(&proxy, "next", &next).await;
}

#[tokio::test]
async fn a_file_overrides_a_bundled_policy_until_both_it_and_the_policy_are_removed() {
    let proxy = Proxy::before(&Agent::text_only().await, "").await;
    proxy.write("policies/capability-only.wasm", bundled("text-bottleneck"));
    proxy.write("policies/spare.wasm", bundled("text-bottleneck"));
    until_deciding(&proxy, "capability-only", &bundled("text-bottleneck")).await;
    until("spare is listed", async || proxy.api("policies/spare").await["source"] == "folder")
        .await;

    fs::remove_dir_all(proxy.path("policies")).unwrap();
    until("spare is gone", async || proxy.api("policies/spare").await["name"].is_null()).await;
    assert_eq!(proxy.command(&["policy", "remove", "capability-only"]).await.0, 0);
    until_deciding(&proxy, "capability-only", &bundled("capability-only")).await;
    assert!(fs::read_dir(proxy.path(".modalgate/cache")).unwrap().count() > 0);
}

#[tokio::test]
async fn a_bad_component_or_a_missing_one_leaves_the_last_good_version_and_says_why() {
    let (agent, good) = (Agent::text_only().await, bundled("priority-threshold"));
    let proxy = Proxy::start_with(
        &agent.config("policy = 'live'\nsettings = { threshold = 1 }"),
        &[(LIVE, &good)],
    )
    .await;
    let cases: [(&[u8], &str); 6] = [
        (&good[..good.len() / 2], "truncated"),
        (b"", "the file is empty"),
        (b"<html>Not found</html>", "not a WebAssembly file"),
        (b"\0asm\x01\0\0\0", "not a component"),
        (b"\0asm\x0d\0\x01\0", "does not implement modalgate:policy"),
        (&bundled("text-bottleneck"), "refuses the settings of agents.a.policy"),
    ];
    for (component, cause) in cases {
        proxy.write(LIVE, component);
        until_reported(&proxy, "policies/live", "error", cause).await;
        assert_eq!(deciding(&proxy).await, label("live", &good));
    }
    fs::remove_file(proxy.path(LIVE)).unwrap();
    until_reported(&proxy, "policies/live", "error", "live.wasm is missing").await;
    assert_eq!(deciding(&proxy).await, label("live", &good));

    proxy.write(LIVE, &*UNRULY);
    until_deciding(&proxy, "live", &UNRULY).await;
    assert!(proxy.api("policies/live").await["error"].is_null());
}

#[tokio::test]
async fn a_bad_configuration_leaves_the_last_good_one_and_policies_still_reload() {
    let agent = Agent::text_only().await;
    let proxy = start(&agent).await;
    proxy.write("policies/unruly.wasm", &*UNRULY);
    let cases = [
        ("polcy = 'live'", "line 3: unknown field `polcy`"),
        ("policy = 'priority-threshold'\nsettings = { treshold = 1 }", "unknown field `treshold`"),
        ("policy = 'unruly'\nsettings = { spin_in_validate = true }", "past its deadline"),
        ("policy = 'later'", "later.wasm is missing"),
    ];
    for (number, (more, cause)) in (0..).zip(cases) {
        proxy.write("modalgate.toml", agent.config(more));
        until_reported(&proxy, "policies", "config_error", cause).await;
        proxy.write(LIVE, version("text-bottleneck", number));
        until_deciding(&proxy, "live", &version("text-bottleneck", number)).await;
    }

    proxy.write("policies/later.wasm", bundled("capability-only"));
    until_deciding(&proxy, "later", &bundled("capability-only")).await;
    assert!(proxy.api("policies").await["config_error"].is_null());
}

#[tokio::test]
async fn a_key_that_needs_a_restart_is_named_and_the_rest_applies() {
    let agent = Agent::text_only().await;
    let proxy = start(&agent).await;
    proxy.write("modalgate.toml", agent.config("[policies]\ncache = 'elsewhere'"));
    until_reported(
        &proxy,
        "policies",
        "config_error",
        "restart is needed to change policies.cache",
    )
    .await;
    assert!(deciding(&proxy).await.starts_with("capability-only@"));
}

#[tokio::test]
async fn a_configuration_applies_once_its_secret_arrives() {
    let agent = Agent::text_only().await;
    let proxy = start(&agent).await;
    proxy.write("modalgate.toml", agent.config("token = { file = 'secrets/token' }"));
    until_reported(&proxy, "policies", "config_error", "secrets/token").await;
    proxy.write("secrets/token", "s3cret");
    until_deciding(&proxy, "capability-only", &bundled("capability-only")).await;
}

#[tokio::test]
async fn the_metrics_of_a_removed_agent_and_policy_are_dropped() {
    let agent = Agent::text_only().await;
    let files = [("policies/mine.wasm", &version("capability-only", 1)[..])];
    let kept = format!("agents.b.url = {:?}\n", agent.url);
    let proxy = Proxy::start_with(&(kept.clone() + &agent.config("policy = 'mine'")), &files).await;
    proxy.send(&[text("hi")]).await.received();
    Reply::to(proxy.request("b").json(&message(&[text("hi")]))).await.received();
    let has = async |label: &str| proxy.metrics().await.contains(label);
    assert!(has(r#"agent="a""#).await && has(r#"policy="mine""#).await);

    proxy.reconfigure(&kept).await;
    std::fs::remove_file(proxy.path("policies/mine.wasm")).unwrap();
    until("they are gone", async || !has(r#"agent="a""#).await && !has(r#"policy="mine""#).await)
        .await;
    assert!(has(r#"calls_total{agent="b""#).await);
}
