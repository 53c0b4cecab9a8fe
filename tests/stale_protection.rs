//! When a file or the store goes missing, nothing weaker takes over.

use crate::support::guests::{UNRULY, label};
use crate::support::*;

const GUARD: &str = "guards = [{ policy = 'capability-only' }]";

async fn guard_of(proxy: &Proxy) -> String {
    let id = proxy.send(&[text("hi")]).await.request_id().to_owned();
    let logged =
        async || proxy.api(&format!("decisions?id={id}")).await["decisions"].get(0).cloned();
    eventually("it is logged", logged).await["guards"][0]["policy"].as_str().unwrap().into()
}

#[tokio::test]
async fn an_override_whose_file_is_gone_serves_until_it_is_removed() {
    let (store, agent, file) =
        (Store::sqlite(), Agent::text_only().await, "policies/capability-only.wasm");
    let (config, own) = (store.config(&agent.config(GUARD)), label("capability-only", &UNRULY));
    let first = Proxy::start_with(&config, &[(file, &UNRULY)]).await;
    let mut connection = store.connect().await;
    until("the override is saved", async || {
        sqlx::query("SELECT name FROM overrides")
            .fetch_optional(&mut connection)
            .await
            .unwrap()
            .is_some()
    })
    .await;
    std::fs::remove_file(first.path(file)).unwrap();
    assert_has(&first.logged("is gone").await.to_string(), "policy remove capability-only");
    let second = Proxy::start(&config).await;
    assert_eq!([guard_of(&first).await, guard_of(&second).await], [&*own; 2]);

    let (code, _, noted) = second.command(&["policy", "remove", "capability-only"]).await;
    assert_eq!(code, 0, "{noted}");
    assert_ne!(guard_of(&second).await, own);
    until("the other replica follows", async || guard_of(&first).await != own).await;
    assert_ne!(guard_of(&Proxy::start(&config).await).await, own);
}

#[tokio::test]
async fn a_replica_that_cannot_know_its_guards_version_refuses_what_that_guards() {
    let (store, agent) = (Store::postgres(), Agent::text_only().await);
    let config = agent.config(&format!("{GUARD}\n[agents.open]\nurl = '{}'", agent.url));
    let first = store.proxy(&config).await;
    first.write("new.wasm", &*UNRULY);
    assert_eq!(first.command(&["policy", "push", "new.wasm", "--name=capability-only"]).await.0, 0);
    store.stop();

    let (second, refused) =
        (store.proxy(&config).await, guests::order("reject", None, &[text("hi")]));
    let readiness =
        async || Reply::to(second.http.get(format!("{}/readyz", second.admin))).await.status;
    second.post(&refused).await.assert_overloaded("guard capability-only");
    second.post_to("open", &message(&[text("hi")])).await.received();
    assert_eq!((readiness().await, agent.calls().len()), (503, 1));

    store.start();
    until("the pushed guard decides", async || {
        let reply = second.post(&refused).await;
        assert!(reply.json["error"].is_object(), "the bundled guard has let it through");
        reply.text.contains("not today")
    })
    .await;
    assert_eq!(readiness().await, 200);
}

#[tokio::test]
async fn the_bundled_policy_does_not_stand_in_for_a_guard_whose_registry_is_down() {
    let ((_socket, url), agent) = (closed_port(), Agent::text_only().await);
    let source = url.replace("http://", "oci://") + "/team/guard:live";
    let proxy = Proxy::before(
        &agent,
        &format!("{GUARD}\n[policies.sources]\ncapability-only = '{source}'"),
    )
    .await;
    proxy.send(&[text("hi")]).await.assert_overloaded("guard capability-only");
}

#[tokio::test]
async fn a_token_ends_with_its_file_even_while_the_configuration_is_broken() {
    let agent = Agent::text_only().await;
    let tokens = "[admin]\ntoken = { file = 'admin' }\n[auth.tokens]\nalice = { file = 'alice' }\nbob = { file = 'bob' }";
    let files = [("admin", &b"root"[..]), ("alice", ALICE.as_bytes()), ("bob", BOB.as_bytes())];
    let proxy = Proxy::start_with(&agent.config(tokens), &files).await;
    let status = async |token| proxy.post_as(token, &message(&[text("hi")])).await.status;

    std::fs::remove_file(proxy.path("alice")).unwrap();
    until("the deleted token is refused", async || status(ALICE).await == 401).await;
    assert_eq!(status(BOB).await, 200);
    assert_has(&proxy.run(&["check"]).await.1, "alice cannot call");

    proxy.write("modalgate.toml", "[agents");
    proxy.logged("is not in force").await;
    proxy.write("bob", "rotated");
    until("the old token is refused", async || status(BOB).await == 401).await;
    until("the new token is taken", async || status("rotated").await == 200).await;

    let api = async |token| {
        Reply::to(proxy.http.get(format!("{}/api/v1/agents", proxy.admin)).bearer_auth(token))
            .await
            .status
    };
    assert_eq!(api("root").await, 200);
    std::fs::remove_file(proxy.path("admin")).unwrap();
    until("the admin token is refused", async || api("root").await == 401).await;
    assert_eq!(api("").await, 401);
}

#[tokio::test]
async fn a_directory_from_the_environment_takes_the_place_of_the_one_beside_the_configuration() {
    let (data, agent) = (Folder::with(&[]), Agent::text_only().await);
    let environment = [("MODALGATE_DATA", data.path("").display().to_string())];
    let proxy = Proxy::start_in(
        &environment.each_ref().map(|(name, it)| (*name, &**it)),
        &agent.config(""),
    )
    .await;
    assert!(data.path("state.db").exists() && !proxy.path(".modalgate").exists());
}
