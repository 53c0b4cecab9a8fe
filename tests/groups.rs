//! Groups: one name, one card, and calls that find the member with the task.

use crate::support::python::{Sdk, SdkAgent};
use crate::support::*;

on_both_stores!(later_calls_find_the_member_from_any_replica);

/// Group `a` of a 1.0 agent that takes only text, and a 0.3 agent that takes tables too.
fn members() -> (String, [SdkAgent; 2]) {
    let agents = [Sdk::V1.agent(&[]), Sdk::V03.agent(&["--input-modes=text/plain,text/csv"])];
    let config = format!(
        "agents.desk.url = {:?}\nagents.tables.url = {:?}\ngroups.a.agents = ['desk', 'tables']",
        agents[0].url, agents[1].url
    );
    (config, agents)
}

async fn later_calls_find_the_member_from_any_replica(store: Store) {
    let (config, _agents) = members();
    let table = file("text/csv", b"a,b");
    let first = store.proxy(&config).await;
    let start = async |call: Value, member: &str| {
        let reply = first.post(call).await;
        assert_eq!(reply.header("modalgate-agent"), member);
        reply.task()
    };
    let plain = start(message(&[text("hi")]), "desk").await;
    let asked = start(streamed(message(&[text("ask"), table.clone()])), "tables").await;
    let slow = start(at_once(message(&[text("wait:600"), table.clone()])), "tables").await;
    drop(first);

    let proxy = store.proxy(&config).await;
    for task in [&plain, &asked] {
        let got = proxy.post(call("GetTask", json!({ "id": task["id"] }))).await;
        assert_eq!(got.json["result"]["contextId"], task["contextId"], "{got:?}");
    }
    let answered = proxy.post(with(message(&[text("yes")]), "taskId", asked["id"].clone())).await;
    assert_eq!(answered.task()["status"]["state"], "TASK_STATE_COMPLETED");
    let follow_up =
        proxy.post(with(message(&[table]), "contextId", plain["contextId"].clone())).await;
    assert_eq!([follow_up.header("modalgate-agent"), follow_up.actions()], ["desk", "transcode"]);

    let id = json!({ "id": slow["id"] });
    let subscription =
        proxy.request("a").json(&call("SubscribeToTask", id.clone())).send().await.unwrap();
    let canceled = proxy.post(call("CancelTask", id)).await;
    assert_eq!(canceled.json["result"]["status"]["state"], "TASK_STATE_CANCELED");
    assert_has(&subscription.text().await.unwrap(), slow["id"].as_str().unwrap());
    proxy.post(call("GetTask", json!({ "id": "other" }))).await.assert_error(-32001, "not found");

    let page = async |token: &Value| {
        proxy.post(call("ListTasks", json!({ "pageSize": 3, "pageToken": token }))).await.json["result"].take()
    };
    let newest = page(&json!("")).await;
    let oldest = page(&newest["nextPageToken"]).await;
    let listed = [&newest, &oldest].into_iter().flat_map(|it| it["tasks"].as_array().unwrap());
    let expected = [&slow, &follow_up.task(), &asked, &plain].map(|task| task["id"].clone());
    assert_eq!(Vec::from_iter(listed.map(|task| task["id"].clone())), expected);
    assert_eq!(oldest["nextPageToken"], "");
}

#[tokio::test]
async fn the_sdks_call_a_group_by_its_merged_card() {
    let (config, _agents) = members();
    let proxy = Proxy::start(&config).await;
    let card = proxy.get("/agents/a/.well-known/agent-card.json").await.json;
    assert_eq!([&card["name"], &card["skills"][1]["id"]], ["a", "tables.echo"]);
    assert!(card["defaultInputModes"].as_array().unwrap().contains(&"text/csv".into()));

    proxy.write("a.csv", "a,b");
    let table = format!("--file={}", proxy.path("a.csv").display());
    for sdk in [Sdk::V1, Sdk::V03] {
        let parts = sdk.send(&format!("{}/agents/a", proxy.url), &["--stream", &table]);
        assert_eq!(parts[0]["sha256"], sha256(b"a,b"));
    }
}

#[tokio::test]
async fn a_member_with_no_card_is_not_offered() {
    let ((_socket, down), up) = (closed_port(), Agent::text_only().await);
    let config = format!(
        "agents.down.url = {down:?}\nagents.up.url = {:?}\ngroups.a.agents = ['down', 'up']",
        up.url
    );
    let proxy = Proxy::start(&config).await;
    assert_eq!(proxy.send(&[text("hi")]).await.header("modalgate-agent"), "up");
    assert_eq!(proxy.get("/agents/a/.well-known/agent-card.json").await.status, 200);
}

#[tokio::test]
async fn a_task_is_not_guessed_at_while_the_store_is_down() {
    let (store, agent) = (Store::postgres(), Agent::text_only().await);
    let proxy =
        store.proxy(&format!("agents.b.url = {:?}\ngroups.a.agents = ['b']", agent.url)).await;
    store.stop();
    let reply = proxy.post(call("GetTask", json!({ "id": "t" }))).await;
    assert_eq!(
        (reply.status, &reply.json["error"]["data"][0]["reason"]),
        (503, &json!("STORE_UNAVAILABLE"))
    );
    assert!(agent.calls().is_empty());
}

#[tokio::test]
async fn a_task_id_that_two_members_use_is_told_apart_by_its_context_or_refused() {
    let [desk, pictures] = [Agent::numbering(&[]).await, Agent::numbering(&["image/*"]).await];
    let config = format!(
        "agents.desk.url = {:?}\nagents.pictures.url = {:?}\ngroups.a.agents = ['desk', 'pictures']",
        desk.url, pictures.url
    );
    let proxy = Proxy::start(&config).await;
    let first = proxy.send(&[text("hi")]).await.task();
    proxy.send(&[file("image/png", &media::screenshot())]).await.received();
    proxy
        .post(call("CancelTask", json!({ "id": "1" })))
        .await
        .assert_error(-32602, "several members");
    let answer = with(
        with(message(&[text("yes")]), "taskId", "1".into()),
        "contextId",
        first["contextId"].clone(),
    );
    assert_eq!(proxy.post(answer).await.header("modalgate-agent"), "desk");
}

#[tokio::test]
async fn the_merged_card_keeps_what_each_member_demands() {
    let mut config = String::from("groups.a.agents = ['open', 'strict']\n");
    let schemes = [
        json!({ "type": "http", "scheme": "basic" }),
        json!({ "type": "http", "scheme": "bearer" }),
    ];
    for (name, scheme) in ["open", "strict"].into_iter().zip(schemes) {
        let mut card = card(&[]);
        (card["securitySchemes"], card["security"]) =
            (json!({ "auth": scheme }), json!([{ "auth": [] }]));
        card["capabilities"]["extensions"] =
            json!([{ "uri": "urn:x", "required": name == "strict" }]);
        let routes = axum::Router::new()
            .route("/.well-known/agent.json", axum::routing::get(axum::Json(card)));
        config += &format!("agents.{name}.url = {:?}\n", serve(routes).await);
    }
    let card = Proxy::start(&config).await.get("/agents/a/.well-known/agent.json").await.json;
    assert_eq!(card["security"], json!([{ "auth": [] }, { "strict.auth": [] }]));
    assert_eq!(card["securitySchemes"]["strict.auth"]["scheme"], "bearer");
    assert_eq!(card["capabilities"]["extensions"], json!([{ "uri": "urn:x", "required": true }]));
}

#[tokio::test]
async fn tasks_are_listed_by_the_time_of_their_status() {
    // A task's id is the second at which its status last changed.
    let answer = async |axum::Json(call): axum::Json<Value>| {
        let id = call["params"]["id"].as_str().map_or_else(|| words(&call), String::from);
        let status = json!({ "state": "TASK_STATE_COMPLETED", "timestamp": format!("2026-01-01T00:00:{id}Z") });
        let task = json!({ "id": id, "contextId": "c", "status": status });
        let result = if call["method"] == "GetTask" { task } else { json!({ "task": task }) };
        axum::Json(json!({ "jsonrpc": "2.0", "id": call["id"], "result": result }))
    };
    let agent = serve_agent(&["text/plain"], axum::routing::post(answer)).await;
    let proxy =
        Proxy::start(&format!("agents.m.url = {:?}\ngroups.a.agents = ['m']", agent.url)).await;
    for second in ["30", "10", "50", "20", "40"] {
        proxy.send(&[text(second)]).await.task();
    }
    let (mut pages, mut token) = (Vec::new(), Value::Null);
    while token != "" {
        let mut page =
            proxy.post(call("ListTasks", json!({ "pageSize": 2, "pageToken": token }))).await.json
                ["result"]
                .take();
        pages.push(Value::from_iter(
            page["tasks"].as_array().unwrap().iter().map(|it| it["id"].clone()),
        ));
        assert_eq!(page["totalSize"], 5);
        token = page["nextPageToken"].take();
    }
    assert_eq!(json!(pages), json!([["50", "40"], ["30", "20"], ["10"]]));
}
