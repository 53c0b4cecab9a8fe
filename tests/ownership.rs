//! Under `[auth]`, another caller's task looks as if it did not exist.

use crate::support::experiment::split;
use crate::support::python::Sdk;
use crate::support::*;

on_both_stores!(
    another_callers_task_looks_like_none_at_any_replica,
    an_id_that_the_agent_gives_to_two_callers_is_neithers
);

/// Every way to name a task, in every generation.
fn calls_on(task: &Value) -> Vec<Value> {
    let (hello, hook) = (message(&[text("hi")]), "https://example.com");
    let by_id = "GetTask CancelTask SubscribeToTask tasks/get tasks/cancel tasks/resubscribe tasks/pushNotificationConfig/list";
    let mut calls =
        Vec::from_iter(by_id.split(' ').map(|method| call(method, json!({ "id": task }))));
    let old_message = json!({ "kind": "message", "messageId": "m", "role": "user", "taskId": task, "parts": [{ "kind": "text", "text": "hi" }] });
    calls.extend([
        call("CreateTaskPushNotificationConfig", json!({ "taskId": task, "url": hook })),
        call("GetTaskPushNotificationConfig", json!({ "taskId": task, "id": "c" })),
        call("DeleteTaskPushNotificationConfig", json!({ "task_id": task, "id": "c" })),
        call("ListTaskPushNotificationConfigs", json!({ "taskId": task })),
        call("message/send", json!({ "message": old_message })),
        with(hello.clone(), "taskId", task.clone()),
        with(hello.clone(), "task_id", task.clone()),
        with(hello.clone(), "referenceTaskIds", json!([task])),
        streamed(with(hello, "taskId", task.clone())),
    ]);
    calls
}

async fn another_callers_task_looks_like_none_at_any_replica(store: Store) {
    let agent = Sdk::V1.agent(&["--compat"]);
    let config = store.config(&format!("agents.a.url = {:?}", agent.url));
    let task = Proxy::guarded(&config)
        .await
        .post_as(ALICE, &streamed(message(&[text("ask")])))
        .await
        .task();

    let proxy = Proxy::guarded(&config).await;
    for (foreign, unknown) in calls_on(&task["id"]).iter().zip(calls_on(&json!("unknown"))) {
        let reply = proxy.post_as(BOB, foreign).await;
        reply.assert_error(-32001, "not found");
        assert_eq!(reply.text, proxy.post_as(BOB, &unknown).await.text);
    }
    let by_rest = format!("{}/agents/a/tasks/{}", proxy.url, task["id"].as_str().unwrap());
    assert_eq!(Reply::to(proxy.http.get(&by_rest).bearer_auth(BOB)).await.status, 404);
    let intrusion = with(message(&[text("hi")]), "contextId", task["contextId"].clone());
    proxy.post_as(BOB, &intrusion).await.assert_error(-32001, "not found");

    let bobs = proxy.post_as(BOB, &message(&[text("hi")])).await.task();
    let list = async |token, params| {
        let listed = proxy.post_as(token, &call("ListTasks", params)).await.json["result"].take();
        Vec::from_iter(listed["tasks"].as_array().unwrap().iter().map(|it| it["id"].clone()))
    };
    assert_eq!(list(BOB, json!({})).await, [bobs["id"].clone()]);
    assert!(list(BOB, json!({ "contextId": task["contextId"] })).await.is_empty());
    assert_eq!(list(ALICE, json!({})).await, [task["id"].clone()]);

    let own = Reply::to(proxy.http.get(&by_rest).bearer_auth(ALICE)).await.json;
    assert_eq!(own["status"]["state"], "TASK_STATE_INPUT_REQUIRED");
    let answer = with(message(&[text("yes")]), "taskId", task["id"].clone());
    assert_eq!(
        proxy.post_as(ALICE, &answer).await.task()["status"]["state"],
        "TASK_STATE_COMPLETED"
    );
}

async fn an_id_that_the_agent_gives_to_two_callers_is_neithers(store: Store) {
    let proxy = Proxy::guarded(&store.config(&Agent::numbering(&[]).await.config(""))).await;
    let get = call("GetTask", json!({ "id": "1" }));
    proxy.post_as(ALICE, &message(&[text("hi")])).await.received();
    assert!(proxy.post_as(ALICE, &get).await.json["result"].is_object());
    proxy.post_as(BOB, &message(&[text("hi")])).await.received();
    for token in [ALICE, BOB] {
        proxy.post_as(token, &get).await.assert_error(-32001, "not found");
    }
}

#[tokio::test]
async fn a_0_1_agents_task_that_the_proxy_never_saw_cannot_be_taken_over() {
    let url = legacy::agent(&["text"]).await;
    let proxy = Proxy::guarded(&format!("agents.a.url = {url:?}")).await;
    let [old, new] = ["old", "new"].map(|id| legacy::send(id, &[legacy::text("hi")]));
    Reply::to(proxy.http.post(&url).json(&old)).await;
    proxy.post_as(BOB, &old).await.assert_error(-32001, "not found");
    for _turn in 0..2 {
        assert_eq!(proxy.post_as(BOB, &new).await.json["result"]["id"], "new");
    }
    proxy.post_as(ALICE, &new).await.assert_error(-32001, "not found");
}

#[tokio::test]
async fn two_0_1_callers_may_give_their_tasks_the_same_id() {
    let agent = Sdk::V1.agent(&[]);
    let proxy =
        Proxy::guarded(&format!("[agents.a]\nurl = {:?}\nown_contexts = true", agent.url)).await;
    for token in [ALICE, BOB] {
        proxy.post_as(token, &legacy::send("1", &[legacy::text(&token[7..])])).await;
    }
    for token in [ALICE, BOB] {
        let task =
            proxy.post_as(token, &call("tasks/get", json!({ "id": "1" }))).await.json["result"]
                .take();
        assert_eq!(
            [&task["history"][0]["parts"][0]["text"], &task["sessionId"]],
            [&token[7..], "session-1"]
        );
    }
}

#[tokio::test]
async fn feedback_is_taken_only_from_the_owner() {
    let proxy = Proxy::guarded(&split(&Agent::text_only().await, 1, 1)).await;
    let hello = message(&[text("hi")]);
    let reply = proxy.post_as(ALICE, &hello).await;
    Reply::to(proxy.request("a").bearer_auth(ALICE).header("modalgate-unit", "u").json(&hello))
        .await
        .received();
    let task = reply.task();
    let targets = [
        ("request_id", &json!(reply.request_id())),
        ("task_id", &task["id"]),
        ("context_id", &task["contextId"]),
        ("unit", &json!("u")),
    ];
    for (key, id) in targets {
        let body = json!({ key: id, "metric": "solved", "value": 1 });
        let give = async |token| {
            Reply::to(
                proxy.http.post(format!("{}/feedback", proxy.url)).bearer_auth(token).json(&body),
            )
            .await
        };
        assert_eq!(give(BOB).await.status, 404, "{key}");
        let taken = give(ALICE).await;
        assert!((200..300).contains(&taken.status), "{key}: {taken:?}");
    }
}
