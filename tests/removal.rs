//! `policy remove`, and the freeing of components and compiled code.

use crate::support::guests::{self, label};
use crate::support::*;

on_both_stores!(a_removal_frees_all_that_nothing_else_can_return_to);

async fn push(proxy: &Proxy, name: &str, component: &[u8]) {
    proxy.write("upload.wasm", component);
    assert_eq!(proxy.command(&["policy", "push", "upload.wasm", "--name", name]).await.0, 0);
}

fn has_code(proxy: &Proxy, component: &[u8]) -> bool {
    let mut files = std::fs::read_dir(proxy.path(".modalgate/cache")).unwrap();
    files.any(|file| file.unwrap().file_name().to_str().unwrap().starts_with(&sha256(component)))
}

async fn a_removal_frees_all_that_nothing_else_can_return_to(store: Store) {
    let agent = Agent::text_only().await;
    let [own, shared, older, newer] = [1, 2, 3, 4].map(|it| guests::version("capability-only", it));
    let (proxy, other) =
        (store.proxy(&agent.config("")).await, store.proxy(&agent.config("")).await);
    for (name, component) in
        [("old", &own), ("old", &shared), ("new", &shared), ("new", &older), ("new", &newer)]
    {
        push(&proxy, name, component).await;
    }
    for used in ["old".to_owned(), label("old", &own)] {
        proxy.reconfigure(&agent.config(&format!("policy = '{used}'"))).await;
        assert_has(
            &proxy.command(&["policy", "remove", "old"]).await.2,
            "needs old at agents.a.policy",
        );
    }
    proxy.reconfigure(&agent.config("")).await;
    let one_version = proxy.http.delete(format!("{}/api/v1/policies/old?digest=0", proxy.admin));
    assert_eq!(Reply::to(one_version).await.status, 400);
    assert!(has_code(&proxy, &own));
    assert_has(&proxy.command(&["policy", "remove", "old"]).await.1, "removed");

    assert_has(&proxy.command(&["policy", "list", "old"]).await.2, "no policy named");
    until("the other replica forgets it", async || {
        other.api("policies/old").await["name"].is_null()
    })
    .await;
    until("its code is freed", async || !has_code(&proxy, &own)).await;
    let stored = sqlx::query_scalar("SELECT sha256 FROM components");
    let stored: Vec<String> = stored.fetch_all(&mut store.connect().await).await.unwrap();
    let kept = [&shared, &older, &newer];
    assert!(
        stored.len() == 3
            && kept.iter().all(|it| stored.contains(&sha256(it)) && has_code(&proxy, it))
    );

    push(&proxy, "old", &own).await;
    assert_eq!(proxy.api("policies/old").await["history"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn the_version_beneath_a_removed_push_takes_over() {
    let proxy = Proxy::before(&Agent::text_only().await, "").await;
    push(&proxy, "capability-only", &guests::version("capability-only", 1)).await;
    assert_eq!(proxy.api("policies/capability-only").await["rollback_to"]["source"], "bundled");
    assert_has(
        &proxy.command(&["policy", "remove", "capability-only"]).await.1,
        "the bundled version",
    );
    let bundled = label("capability-only", &guests::bundled("capability-only"));
    assert_eq!(proxy.send(&[text("hi")]).await.header("modalgate-policy"), bundled);
}

#[tokio::test]
async fn the_code_of_a_replaced_file_is_freed_and_damaged_code_is_compiled_again() {
    let [first, second] = [1, 2].map(|it| guests::version("capability-only", it));
    let (config, folder) =
        (Agent::text_only().await.config("policy = 'p'"), tempfile::tempdir().unwrap());
    std::fs::create_dir(folder.path().join("policies")).unwrap();
    std::fs::write(folder.path().join("modalgate.toml"), config).unwrap();
    std::fs::write(folder.path().join("policies/p.wasm"), &first).unwrap();
    let folder = std::sync::Arc::new(folder);
    let proxy = Proxy::launch(folder.clone(), &mut modalgate()).await;
    assert!(has_code(&proxy, &first));
    proxy.write("policies/p.wasm", &second);
    until("only the new code is left", async || {
        has_code(&proxy, &second) && !has_code(&proxy, &first)
    })
    .await;

    for file in
        std::fs::read_dir(proxy.path(".modalgate/cache")).unwrap().map(|it| it.unwrap().path())
    {
        let mut code = std::fs::read(&file).unwrap();
        let middle = code.len() / 2;
        code[middle] ^= 1;
        std::fs::write(file, code).unwrap();
    }
    drop(proxy);
    let proxy = Proxy::launch(folder, &mut modalgate()).await;
    assert_eq!(proxy.send(&[text("hi")]).await.header("modalgate-policy"), label("p", &second));
}
