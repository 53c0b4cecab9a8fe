//! Push notifications that the proxy relays.

use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router};

use crate::support::experiment::total;
use crate::support::puppet::*;
use crate::support::python::Sdk;
use crate::support::*;

const LOOPBACK: &str = "limits.fetch_hosts = ['127.0.0.1']";
const REDACT: &str = "guards = [{ policy = 'redact', on = ['reply'] }]";

/// A caller's webhook. It keeps what it has answered with 200.
#[derive(Clone)]
struct Receiver {
    url: String,
    status: Arc<AtomicU16>,
    taken: Arc<Mutex<Vec<(HeaderMap, Value)>>>,
}

impl Receiver {
    async fn start(status: u16) -> Self {
        let mut receiver =
            Self { url: String::new(), status: Arc::new(status.into()), taken: Arc::default() };
        let Self { status, taken, .. } = receiver.clone();
        let take = async move |headers: HeaderMap, Json(body): Json<Value>| {
            let status = status.load(Ordering::Relaxed);
            taken.lock().unwrap().extend((status == 200).then_some((headers, body)));
            StatusCode::from_u16(status).unwrap()
        };
        receiver.url = serve(Router::new().fallback(take)).await + "/mine";
        receiver
    }

    /// All the notifications, once the last of them holds this text.
    async fn until(&self, text: &str) -> Vec<Value> {
        eventually(&format!("a notification says {text}"), async || {
            let all = Vec::from_iter(self.taken.lock().unwrap().iter().map(|it| it.1.clone()));
            all.last()?.to_string().to_lowercase().contains(text).then_some(all)
        })
        .await
    }
}

/// Starts the task `t` with a webhook, and gives the URL that the puppet was told.
async fn watch(proxy: &Proxy, agent: &Agent, receiver: &Receiver) -> String {
    let mut call = answered(hello(), json!({ "task": task("WORKING") }));
    call["params"]["configuration"] =
        json!({ "taskPushNotificationConfig": { "url": receiver.url, "token": "mine" } });
    proxy.post(call).await.task();
    let sent: Value = agent.calls().last().unwrap().body.parse().unwrap();
    let config = sent["params"]["configuration"]["taskPushNotificationConfig"].as_object().unwrap();
    assert_eq!(Vec::from_iter(config.keys()), ["url"]);
    config["url"].as_str().unwrap().into()
}

/// Starts a task with a webhook, at an agent that is no puppet.
async fn start_guarded_task(agent: &Agent) -> (Proxy, Receiver) {
    let receiver = Receiver::start(200).await;
    let proxy = Proxy::start(&format!("{LOOPBACK}\n{}", agent.config(REDACT))).await;
    let mut call = hello();
    call["params"]["configuration"] =
        json!({ "taskPushNotificationConfig": { "url": receiver.url } });
    proxy.post(call).await.task();
    (proxy, receiver)
}

async fn notify(proxy: &Proxy, url: &str, notification: Value) -> u16 {
    Reply::to(proxy.http.post(url).json(&notification)).await.status
}

#[tokio::test]
async fn an_sdk_client_of_either_version_gets_masked_notifications_from_a_group_through_a_restart()
{
    for (client, agent) in
        [(Sdk::V1, Sdk::V1), (Sdk::V03, Sdk::V1), (Sdk::V1, Sdk::V03), (Sdk::V03, Sdk::V03)]
    {
        let (folder, receiver) = (Folder::with(&[]), Receiver::start(503).await);
        let gate = format!("--gate={}", folder.path("go").display());
        let agent = agent.agent(&[&gate, "--says=On file: 5555 5555 5555 4444"]);
        let config = format!(
            "{LOOPBACK}\nagents.member.url = {:?}\n[groups.a]\nagents = ['member']\n{REDACT}",
            agent.url
        );
        let proxy = Proxy::start(&config).await;
        let started =
            client.client(&format!("{}/agents/a", proxy.url), &["--webhook", &receiver.url]).await;
        let read = &started["configs"][0];
        assert_eq!(
            [&read["url"], &read["token"], &read["authentication"]["credentials"]],
            [&receiver.url, "mine", "open-sesame"]
        );
        until("a notification waits", async || {
            proxy.metrics().await.contains(r#"result="retried""#)
        })
        .await;

        let _proxy = proxy.restarted().await;
        receiver.status.store(200, Ordering::Relaxed);
        folder.write("go", "");
        let all = receiver.until(r#"completed""#).await;
        // What waited through the restart comes first. An agent of 0.3 may be at work before its first post.
        let first = all[0].to_string().to_lowercase();
        assert!(first.contains("submitted") || first.contains("working"), "{first}");
        assert!(!words(&all[0]).contains("On"), "{first}");
        // A text that is cut short may show its first few digits, as it does to a caller who polls.
        assert!(
            all.iter().all(|it| !words(it).contains('4') && !words(it).contains("5555 55")),
            "{all:?}"
        );
        assert!(all.iter().all(|it| !words(&it["artifactUpdate"]).contains('5')), "{all:?}");
        assert_has(&words(&json!(all[all.len() - 2..])), "On file: [card number]");
        let is_of_client = |it: &Value| match client {
            Sdk::V1 => it.as_object().unwrap().len() == 1,
            Sdk::V03 => it["kind"] == "task" && it["id"] == started["task"],
        };
        assert!(all.iter().all(is_of_client), "{all:?}");
        for (headers, _) in receiver.taken.lock().unwrap().iter() {
            assert_eq!(
                [&headers["x-a2a-notification-token"], &headers["authorization"]],
                ["mine", "Bearer open-sesame"]
            );
        }
    }
}

#[tokio::test]
async fn configurations_are_set_listed_and_deleted_between_versions() {
    let (agent, receiver) = (Sdk::V1.agent(&["--only=GRPC"]), Receiver::start(200).await);
    let proxy = Proxy::start(&format!("{LOOPBACK}\nagents.a.url = {:?}", agent.url)).await;
    let id = proxy.post(at_once(message(&[text("wait:600")]))).await.task()["id"].take();
    let ask = async |method: &str, params: Value| {
        let reply = proxy
            .post_to("a", &call(&format!("tasks/pushNotificationConfig/{method}"), params))
            .await;
        reply.json.get("result").unwrap_or_else(|| panic!("{reply:?}")).clone()
    };
    let authentication = json!({ "schemes": ["Basic", "Bearer"], "credentials": "c" });
    let config = json!({ "taskId": id, "pushNotificationConfig": { "id": "one", "url": receiver.url, "authentication": authentication } });
    let named = json!({ "id": id, "pushNotificationConfigId": "one" });
    assert_eq!(ask("set", config.clone()).await, config);
    assert_eq!(ask("get", named.clone()).await, config);
    assert_eq!(ask("list", json!({ "id": id })).await, json!([config]));
    // A caller that needs no relay does not learn the proxy's webhook either.
    let listed = proxy.post(call("ListTaskPushNotificationConfigs", json!({ "taskId": id }))).await;
    assert_eq!(listed.json["result"]["configs"][0]["url"], receiver.url);

    proxy.post(call("CancelTask", json!({ "id": id }))).await;
    assert_eq!(receiver.until("canceled").await[0]["id"], id);
    assert_eq!(ask("delete", named).await, Value::Null);
    assert_eq!(ask("list", json!({ "id": id })).await, json!([]));
}

on_both_stores!(replicas_deliver_in_order_and_the_end_of_a_task_counts_in_its_experiment);

async fn replicas_deliver_in_order_and_the_end_of_a_task_counts_in_its_experiment(store: Store) {
    let (agent, receiver) = (puppet().await, Receiver::start(503).await);
    let experiment = "[experiments.x]\nagents = ['a']\narms = [{ name = 'one' }, { name = 'two' }]";
    let more = format!("{REDACT}\nprice.reported.tokens = 1\n{experiment}");
    let config = format!("{LOOPBACK}\n{}", agent.config(&more));
    let replicas = [store.proxy(&config).await, store.proxy(&config).await];
    let path = watch(&replicas[0], &agent, &receiver).await.replace(&replicas[0].url, "");
    for (number, replica) in (0..20).zip(replicas.iter().cycle()) {
        let step = status("WORKING", Some(&format!("Step {}. ", char::from(b'a' + number))));
        assert_eq!(notify(replica, &format!("{}{path}", replica.url), step).await, 200);
    }
    let mut end = status("FAILED", None);
    end["statusUpdate"]["metadata"] = json!({ "tokens": 7 });
    assert_eq!(notify(&replicas[1], &format!("{}{path}", replicas[1].url), end).await, 200);

    receiver.status.store(200, Ordering::Relaxed);
    let steps = String::from_iter(('a'..='t').map(|it| format!("Step {it}. ")));
    assert_eq!(words(&json!(receiver.until("failed").await)), steps);
    until("the failure counts", async || total(&replicas[0].report().await, "/errors") == 1).await;
    until("its usage is charged", async || {
        replicas[0].api("usage").await["usage"][0]["cost"] == 7.0
    })
    .await;
}

#[tokio::test]
async fn only_the_agent_can_post_and_only_about_its_task() {
    let (agent, receiver) = (puppet().await, Receiver::start(200).await);
    let proxy = Proxy::start(&format!("{LOOPBACK}\n{}", agent.config(REDACT))).await;
    let url = watch(&proxy, &agent, &receiver).await;
    let (mut other, working) = (status("WORKING", None), status("WORKING", None));
    other["statusUpdate"]["taskId"] = "another".into();
    assert_eq!(notify(&proxy, &url[..url.len() - 1], working.clone()).await, 404);
    assert_eq!(notify(&proxy, &url, json!([1])).await, 400);
    assert_eq!(notify(&proxy, &url, working).await, 200);
    assert_eq!(notify(&proxy, &url, other).await, 400);
    assert_eq!(notify(&proxy, &url, status("COMPLETED", None)).await, 200);
    assert_eq!(receiver.until("completed").await.len(), 2);

    let secret = url.rsplit('/').next().unwrap();
    let stored = ["state.db", "state.db-wal"]
        .map(|it| std::fs::read(proxy.path(&format!(".modalgate/{it}"))).unwrap());
    let kept = String::from_utf8_lossy(&stored.concat()).into_owned() + &proxy.log().concat();
    assert!(!kept.contains(secret) && !kept.contains(&receiver.url));
}

#[tokio::test]
async fn a_webhook_that_the_proxy_could_not_serve_is_refused_before_the_agent_hears_of_it() {
    let (agent, receiver) = (puppet().await, Receiver::start(200).await);
    let proxy = Proxy::before(&agent, REDACT).await;
    for (url, cause) in [
        (receiver.url.clone(), "limits.fetch_hosts"),
        (receiver.url.replace("127.0.0.1", "localhost"), "limits.fetch_hosts"),
        ("file:///etc/passwd".into(), "http or https"),
    ] {
        let set = call("CreateTaskPushNotificationConfig", json!({ "taskId": "t", "url": url }));
        proxy.post(set).await.assert_error(-32602, cause);
    }
    assert!(agent.calls().is_empty());
}

#[tokio::test]
async fn a_notification_that_is_refused_expires_or_is_withheld_holds_up_no_later_one() {
    let (agent, receiver) = (puppet().await, Receiver::start(400).await);
    let guard = "guards = [{ policy = 'redact', on = ['reply'], settings.files = 'refuse' }]";
    let proxy = Proxy::start(&format!(
        "{LOOPBACK}\nlimits.notification_retry = '1s'\n{}",
        agent.config(guard)
    ))
    .await;
    let url = watch(&proxy, &agent, &receiver).await;
    for (answer, result) in [(400, "refused"), (503, "expired")] {
        receiver.status.store(answer, Ordering::Relaxed);
        notify(&proxy, &url, status("WORKING", None)).await;
        until("it is given up", async || {
            proxy.metrics().await.contains(&format!("result=\"{result}\"}} 1"))
        })
        .await;
    }
    receiver.status.store(200, Ordering::Relaxed);
    let mut done = task("COMPLETED");
    done["artifacts"] = json!([{ "artifactId": "a", "parts": [file("image/png", b"1")] }]);
    assert_eq!(notify(&proxy, &url, json!({ "task": done })).await, 200);
    let mut expected = task("COMPLETED");
    expected["metadata"] = json!({ "modalgate": { "withheld": "POLICY_REFUSED" } });
    assert_eq!(receiver.until("completed").await, [json!({ "task": expected })]);
}

#[tokio::test]
async fn a_dead_webhook_makes_way_for_the_others() {
    let (agent, dead, live) =
        (puppet().await, Receiver::start(503).await, Receiver::start(200).await);
    let config = format!("{LOOPBACK}\nlimits.notifications = '8kB'\n{}", agent.config(REDACT));
    let proxy = Proxy::start(&config).await;
    let urls = [watch(&proxy, &agent, &dead).await, watch(&proxy, &agent, &live).await];
    until("some are dropped", async || {
        assert_eq!(notify(&proxy, &urls[0], status("WORKING", None)).await, 200);
        proxy.metrics().await.contains(r#"result="dropped""#)
    })
    .await;
    assert!(
        proxy.api("overview").await["notifications"]["routes"]["a"]["dropped"].as_u64() > Some(0)
    );
    for state in ["WORKING", "COMPLETED"] {
        assert_eq!(notify(&proxy, &urls[1], status(state, None)).await, 200);
    }
    assert_eq!(live.until("completed").await.len(), 2);
}

#[tokio::test]
async fn posts_that_were_lost_or_repeated_are_mended_from_the_agents_own_task() {
    let artifact = |id: &str, words: &[&str]| json!({ "artifactId": id, "parts": Vec::from_iter(words.iter().map(|it| text(it))) });
    let mut own = task("COMPLETED");
    own["artifacts"] = json!([artifact("a", &["Do ", "not ", "pay."]), artifact("b", &["Lost."])]);
    let told = Arc::new(Mutex::new(Value::Null));
    let seen = told.clone();
    let endpoint = axum::routing::post(async move |Json(call): Json<Value>| {
        let result = match call["method"] == "GetTask" {
            true => own.clone(),
            false => {
                *seen.lock().unwrap() = call["params"]["configuration"].clone();
                json!({ "task": task("WORKING") })
            }
        };
        Json(json!({ "jsonrpc": "2.0", "id": call["id"], "result": result }))
    });
    let agent = serve_agent(&["text/plain"], endpoint).await;
    let (proxy, receiver) = start_guarded_task(&agent).await;
    let url =
        told.lock().unwrap()["taskPushNotificationConfig"]["url"].as_str().unwrap().to_owned();
    for event in [
        chunk("a", &[text("Do ")], false, false),
        chunk("a", &[text("Do ")], true, false),
        chunk("a", &[text("pay.")], true, true),
        status("COMPLETED", None),
    ] {
        assert_eq!(notify(&proxy, &url, event).await, 200);
    }
    let all = receiver.until("completed").await;
    assert_eq!(Vec::from_iter(all.iter().map(words)), ["Do not pay.", "Lost.", ""]);
}

#[tokio::test]
async fn each_event_stands_by_itself_and_none_is_lost_at_the_end() {
    let (agent, receiver) = (puppet().await, Receiver::start(200).await);
    let guard = "guards = [{ policy = 'redact', on = ['reply'], settings.files = 'refuse' }]";
    let proxy = Proxy::start(&format!("{LOOPBACK}\n{}", agent.config(guard))).await;
    let url = watch(&proxy, &agent, &receiver).await;
    let (mut refused, mut marked) = (status("WORKING", None), status("WORKING", Some("Fine. ")));
    refused["statusUpdate"]["status"]["message"] = saying(&[file("image/png", b"1")]);
    marked["statusUpdate"]["metadata"] = json!({ "asks": true });
    for event in [
        refused,
        marked,
        status("WORKING", Some("More. ")),
        chunk("a", &[text("Held. ")], false, false),
        json!({ "task": task("COMPLETED") }),
        chunk("a", &[text("1111 1111")], true, true),
        chunk("b", &[text("Tardy.")], false, false),
    ] {
        assert_eq!(notify(&proxy, &url, event).await, 200);
    }
    let all = receiver.until("tardy").await;
    assert_eq!(
        Vec::from_iter(all.iter().map(words)),
        ["", "Fine. ", "More. ", "Held. ", "", "Tardy."]
    );
    let has = |text: &str| {
        Vec::from_iter((0..all.len()).filter(|at| all[*at].to_string().contains(text)))
    };
    assert_eq!((has("withheld"), has("asks")), (vec![0, 4], vec![1]));
}

#[tokio::test]
async fn a_stream_that_quotes_the_agents_webhook_does_not_give_it_away() {
    let (agent, receiver) = (puppet().await, Receiver::start(200).await);
    let proxy = Proxy::start(&format!("{LOOPBACK}\n{}", agent.config(REDACT))).await;
    let url = watch(&proxy, &agent, &receiver).await;
    let mut call =
        streaming(hello(), &[status("FAILED", Some(&format!("Cannot post to {url} now.")))]);
    call["method"] = "SendStreamingMessage".into();
    call["params"]["configuration"] =
        json!({ "taskPushNotificationConfig": { "url": receiver.url } });
    assert_has(&proxy.post(call).await.text, &format!("/webhooks/{} now", "x".repeat(64)));
}

#[tokio::test]
async fn the_end_of_a_task_reaches_its_caller_though_no_replica_was_up_for_its_post() {
    for sdk in [Sdk::V1, Sdk::V03] {
        let (folder, receiver) = (Folder::with(&[]), Receiver::start(200).await);
        let gate = format!("--gate={}", folder.path("go").display());
        let agent = sdk.agent(&[&gate, "--says=On file: 5555 5555 5555 4444"]);
        let config = format!("{LOOPBACK}\n[agents.a]\nurl = {:?}\n{REDACT}", agent.url);
        let proxy = Proxy::start(&config).await;
        let url = format!("{}/agents/a", proxy.url);
        let started = sdk.client(&url, &["--webhook", &receiver.url]).await;
        receiver.until("working").await;

        let method = if sdk == Sdk::V1 { "GetTask" } else { "tasks/get" };
        let get = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": { "id": started["task"] } });
        let ask = proxy
            .http
            .post(&agent.url)
            .header("a2a-version", if sdk == Sdk::V1 { "1.0" } else { "0.3" })
            .json(&get);
        let has_ended = async || {
            Reply::to(ask.try_clone().unwrap()).await.text.to_lowercase().contains("completed")
        };
        let meanwhile = async {
            folder.write("go", "");
            until("the task ends", has_ended).await;
        };
        let _proxy = proxy.restarted_after(meanwhile).await;
        let all = receiver.until(r#"completed""#).await;
        // The last post of a slow agent may still reach the new replica, which then sends the artifacts before it.
        assert_has(&words(&json!(all[all.len() - 2..])), "On file: [card number]");
    }
}

#[tokio::test]
async fn a_copy_of_a_task_that_a_later_one_has_overtaken_is_not_passed_on() {
    let task = |state: &str| json!({ "kind": "task", "id": "t", "contextId": "c", "status": { "state": state } });
    let card = json!({ "name": "a", "url": "http://agent.invalid/", "protocolVersion": "0.3.0", "defaultInputModes": ["*/*"] });
    let (told, receiver) = (Arc::new(Mutex::new(Value::Null)), Receiver::start(200).await);
    let kept = told.clone();
    let endpoint = axum::routing::post(async move |Json(call): Json<Value>| {
        *kept.lock().unwrap() = call["params"]["configuration"]["pushNotificationConfig"].clone();
        Json(json!({ "jsonrpc": "2.0", "id": call["id"], "result": task("submitted") }))
    });
    let agent = Router::new().route("/", endpoint).fallback(Json(card));
    let proxy = Proxy::start(&format!("{LOOPBACK}\nagents.a.url = {:?}", serve(agent).await)).await;
    let mut call = hello();
    call["params"]["configuration"] =
        json!({ "taskPushNotificationConfig": { "url": receiver.url } });
    proxy.post(call).await.task();

    let url = told.lock().unwrap()["url"].as_str().unwrap().to_owned();
    for state in
        ["working", "submitted", "input-required", "working", "completed", "working", "failed"]
    {
        assert_eq!(notify(&proxy, &url, task(state)).await, 200);
    }
    let all = receiver.until("failed").await;
    assert_eq!(
        Vec::from_iter(all.iter().map(|it| it["task"]["status"]["state"].as_str().unwrap())),
        ["WORKING", "INPUT_REQUIRED", "WORKING", "COMPLETED", "FAILED"]
            .map(|it| format!("TASK_STATE_{it}"))
    );
}

#[tokio::test]
async fn chunks_of_many_artifacts_keep_their_order_and_count_towards_the_limit() {
    let (agent, receiver) = (puppet().await, Receiver::start(200).await);
    let proxy =
        Proxy::start(&format!("limits.reply = '8KiB'\n{LOOPBACK}\n{}", agent.config(REDACT))).await;
    let url = watch(&proxy, &agent, &receiver).await;
    let mut events =
        vec![chunk("a", &[text("Draft. ")], false, false), chunk("b", &[text("B")], false, false)];
    // What has been replaced does not count towards the limit.
    events.extend((0..20).map(|_| chunk("a", &[text(&"x".repeat(1000))], false, false)));
    events.push(chunk("a", &[text("A")], false, false));
    for word in [" one", " two."] {
        events.extend([
            chunk("a", &[text(word)], true, false),
            chunk("b", &[text(word)], true, false),
        ]);
    }
    for event in events {
        assert_eq!(notify(&proxy, &url, event).await, 200);
    }
    let large = chunk("c", &[text(&"x".repeat(8000))], true, false);
    assert_eq!(notify(&proxy, &url, large).await, 413);
    assert_eq!(notify(&proxy, &url, status("COMPLETED", None)).await, 200);
    let all = receiver.until("completed").await;
    assert_eq!(Vec::from_iter(all.iter().map(words)), ["A one two.", "B one two.", ""]);
}

#[tokio::test]
async fn a_task_none_of_whose_posts_came_is_told_once_unless_its_webhook_was_deleted() {
    for is_deleted in [false, true] {
        let config = Arc::new(Mutex::new(Value::Null));
        let (kept, lists) = (config.clone(), Arc::new(AtomicU16::new(0)));
        let listed = lists.clone();
        let endpoint = axum::routing::post(async move |Json(call): Json<Value>| {
            let mut config = kept.lock().unwrap();
            let result = match call["method"].as_str().unwrap() {
                "GetTask" => task("COMPLETED"),
                "ListTaskPushNotificationConfigs" => {
                    listed.fetch_add(1, Ordering::Relaxed);
                    json!({ "configs": Vec::from_iter((!is_deleted).then_some(&*config)) })
                }
                _ => {
                    *config = call["params"]["configuration"]["taskPushNotificationConfig"].clone();
                    json!({ "task": task("WORKING") })
                }
            };
            Json(json!({ "jsonrpc": "2.0", "id": call["id"], "result": result }))
        });
        let agent = serve_agent(&["text/plain"], endpoint).await;
        let (proxy, receiver) = start_guarded_task(&agent).await;

        let proxy = proxy.restarted().await;
        until("the agent is asked", async || lists.load(Ordering::Relaxed) > 0).await;
        if !is_deleted {
            receiver.until("completed").await;
        }
        let url = config.lock().unwrap()["url"].as_str().unwrap().to_owned();
        assert_eq!(notify(&proxy, &url, status("WORKING", Some("Late. "))).await, 200);
        // A queue keeps its order, so nothing came before this one. After the end, the late one is dropped.
        let all = receiver.until(if is_deleted { "late" } else { "completed" }).await;
        assert_eq!(all.len(), 1, "{all:?}");
    }
}
