//! `policy push`, `list` and `rollback`, and pins.

use crate::support::guests::{bundled, label, version};
use crate::support::*;

on_both_stores!(
    a_push_reaches_every_replica_and_survives_a_restart,
    a_staged_version_takes_traffic_only_where_it_is_pinned
);

impl Proxy {
    async fn push(&self, name: &str, component: &[u8], more: &[&str]) -> (i32, String, String) {
        self.write("upload.wasm", component);
        self.command(&[&["policy", "push", "upload.wasm", "--name", name], more].concat()).await
    }
}

const NAME: &str = "capability-only";

async fn a_push_reaches_every_replica_and_survives_a_restart(store: Store) {
    let config = Agent::text_only().await.config("");
    let (one, other) = (store.proxy(&config).await, store.proxy(&config).await);
    let versions = [bundled(NAME), version(NAME, 1), version(NAME, 2), version(NAME, 3)]
        .map(|it| (label(NAME, &it), it));
    for (label, component) in &versions[1..] {
        assert_has(&one.push(NAME, component, &[]).await.1, "agents.a.policy");
        assert_eq!(one.deciding().await, *label);
    }
    until("the other replica follows", async || other.deciding().await == versions[3].0).await;
    drop(one);

    let one = store.proxy(&config).await;
    assert_eq!(one.deciding().await, versions[3].0);
    for (label, _) in versions[..3].iter().rev() {
        assert_eq!(other.command(&["policy", "rollback", NAME]).await.0, 0);
        assert_eq!(other.deciding().await, *label);
    }
    assert_has(&other.command(&["policy", "rollback", NAME]).await.2, "no pushed version");
    assert_eq!(one.command(&["policy", "rollback", NAME, "--to", &versions[2].0]).await.0, 0);
    assert_eq!(one.deciding().await, versions[2].0);
    let (_, listed, _) = one.command(&["policy", "list"]).await;
    assert_eq!(
        (listed.matches(" push ").count(), listed.matches(" rollback ").count()),
        (3, 4),
        "{listed}"
    );
}

async fn a_staged_version_takes_traffic_only_where_it_is_pinned(store: Store) {
    let agent = Agent::text_only().await;
    let proxy = store.proxy(&agent.config("")).await;
    let (live, staged) = (version(NAME, 1), version(NAME, 2));
    proxy.push(NAME, &live, &[]).await;
    let pin = label(NAME, &staged);
    assert_has(&proxy.push(NAME, &staged, &["--stage"]).await.1, &pin);
    assert_eq!(proxy.deciding().await, label(NAME, &live));

    let arms = format!(
        "[experiments.x]\nagents = ['a']\narms = [{{ name = 'old', weight = 95 }}, {{ name = 'new', policy = {pin:?}, weight = 5 }}]"
    );
    proxy.reconfigure(&store.config(&agent.config(&arms))).await;
    let mut tried = 0;
    for unit in 0..200 {
        let reply = proxy.as_unit(unit).await;
        assert_eq!(reply.header("modalgate-policy") == pin, reply.arm() == "new");
        tried += usize::from(reply.arm() == "new");
    }
    assert!((1..30).contains(&tried), "{tried}");
    let (_, printed, _) = proxy.command(&["policy", "rollback", NAME]).await;
    assert_has(&printed, &format!("experiments.x.arms.new.policy is pinned to {pin}"));
    assert_eq!(outcome(modalgate().current_dir(proxy.path("")).arg("check")).0, 0);
}

#[tokio::test]
async fn a_push_that_would_not_work_everywhere_changes_nothing() {
    let agent = Agent::text_only().await;
    let config = agent.config(&format!("policy = 'priority-threshold'\n[agents.b]\nurl = {:?}\npolicy = 'priority-threshold'\nsettings.threshold = 1", agent.url));
    let proxy = Proxy::start(&config).await;
    let before = proxy.deciding().await;
    let cases: [(&[u8], &str); 4] = [
        (&bundled(NAME), "agents.b.policy"),
        (b"", "empty"),
        (b"<html>", "not a WebAssembly file"),
        (&bundled(NAME)[..900], "truncated"),
    ];
    for (component, cause) in cases {
        let (code, _, noted) = proxy.push("priority-threshold", component, &[]).await;
        assert_eq!(code, 1);
        assert_has(&noted, cause);
    }
    assert_eq!(
        (proxy.deciding().await, &proxy.api("policies/priority-threshold").await["history"]),
        (before, &json!([]))
    );
}

#[tokio::test]
async fn a_pushed_version_wins_over_the_folder_until_it_is_rolled_back() {
    let (agent, files) = (Agent::text_only().await, [1, 2, 3].map(|number| version(NAME, number)));
    let proxy =
        Proxy::start_with(&agent.config("policy = 'mine'"), &[("policies/mine.wasm", &files[0])])
            .await;
    assert_has(&proxy.push("mine", &files[1], &[]).await.1, "the folder holds");
    proxy.write("policies/mine.wasm", &files[2]);
    proxy.logged(&label("mine", &files[2])).await;
    assert_eq!(proxy.deciding().await, label("mine", &files[1]));
    assert_has(&proxy.command(&["policy", "rollback", "mine"]).await.1, "from the folder");
    assert_eq!(proxy.deciding().await, label("mine", &files[2]));
    let to_itself = ["policy", "rollback", "mine", "--to", &sha256(&files[2])[..12]];
    assert_eq!(proxy.command(&to_itself).await.0, 0);
}

#[tokio::test]
async fn a_configuration_may_name_a_policy_or_a_pin_before_it_is_pushed() {
    let agent = Agent::text_only().await;
    let proxy = Proxy::before(&agent, "").await;
    for (policy, component, flags) in [
        ("mine".into(), version(NAME, 1), &[][..]),
        (label("mine", &version(NAME, 2)), version(NAME, 2), &["--stage"]),
    ] {
        proxy.write("modalgate.toml", agent.config(&format!("policy = {policy:?}")));
        until("it is refused", async || proxy.api("policies").await["config_error"].is_string())
            .await;
        assert_eq!(proxy.push("mine", &component, flags).await.0, 0);
        until("it serves", async || proxy.deciding().await == label("mine", &component)).await;
    }
    assert_has(&proxy.command(&["policy", "rollback", "mine"]).await.2, "no earlier version");
}

#[tokio::test]
async fn a_web_page_cannot_push() {
    let proxy = Proxy::before(&Agent::text_only().await, "").await;
    for (header, value) in
        [("origin", "https://example.com"), ("origin", "null"), ("host", "rebound.example.com")]
    {
        let upload = proxy
            .http
            .put(format!("{}/api/v1/policies/{NAME}", proxy.admin))
            .body(version(NAME, 1));
        let rollback = proxy.http.post(format!("{}/api/v1/policies/{NAME}/rollback", proxy.admin));
        for request in [upload, rollback] {
            assert_eq!(Reply::to(request.header(header, value)).await.status, 403);
        }
    }
    assert_eq!(proxy.deciding().await, label(NAME, &bundled(NAME)));
}

#[tokio::test]
async fn with_the_store_down_a_push_is_refused_and_the_pushed_version_serves_on() {
    let store = Store::postgres();
    let proxy = store.proxy(&Agent::text_only().await.config("")).await;
    proxy.push(NAME, &version(NAME, 1), &[]).await;
    store.stop();
    assert_has(&proxy.push(NAME, &version(NAME, 2), &[]).await.2, "the store is unavailable");
    assert_eq!(proxy.deciding().await, label(NAME, &version(NAME, 1)));
}
