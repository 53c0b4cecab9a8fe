//! No value of a caller's, and no other address, leads round a route's protection.

use std::sync::{Arc, Mutex};

use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};

use crate::support::specialist::{answering, repeating, specialist};
use crate::support::*;

on_both_stores!(an_expired_context_stays_its_callers, a_list_has_only_the_tasks_of_the_same_caller);

const CARD: &str = "Charge 4111 1111 1111 1111.";
const MASKED: &str = "Charge [card number].";

type Heard = Arc<Mutex<Vec<(String, HeaderMap, String)>>>;

/// A server with one interface of this binding, which notes each call's address, headers and body.
async fn listening(binding: &str, tenant: Option<&str>) -> (String, Heard) {
    let (mut card, heard) = (card(&["text/plain"]), Heard::default());
    card["supportedInterfaces"][0]["protocolBinding"] = binding.into();
    card["supportedInterfaces"][0]["tenant"] = json!(tenant);
    let noted = heard.clone();
    let note = async move |request: Request| {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        let body = String::from_utf8(body.into()).unwrap();
        noted.lock().unwrap().push((head.uri.to_string(), head.headers, body));
        Json(json!({ "jsonrpc": "2.0", "id": 1, "result": {} }))
    };
    let routes = Router::new().route("/.well-known/agent-card.json", get(Json(card)));
    (serve(routes.fallback(note)).await, heard)
}

#[tokio::test]
async fn no_tenant_of_a_callers_reaches_an_agent() {
    for (binding, tenant) in [("JSONRPC", None), ("HTTP+JSON", None), ("HTTP+JSON", Some("desk"))] {
        let (url, heard) = listening(binding, tenant).await;
        let proxy = Proxy::start(&format!("[agents.a]\nurl = '{url}'")).await;
        let at = |path: &str| format!("{}/agents/a{path}?tenant=payroll&lang=de", proxy.url);
        let mut send = message(&[text("hi")]);
        send["params"]["tenant"] = "payroll".into();
        for request in [
            proxy.http.post(at("")).json(&send),
            proxy
                .http
                .post(at(""))
                .json(&call("GetTask", json!({ "id": "t", "tenant": "payroll" }))),
            proxy.http.post(at("/message:send")).json(&send["params"]),
            proxy.http.post(at("/tasks/t:cancel")).json(&json!({ "tenant": "payroll" })),
            proxy.http.get(at("/tasks/t")),
        ] {
            Reply::to(request.header("a2a-version", "1.0")).await;
            let (address, _, body) = heard.lock().unwrap().pop().expect("the call arrives");
            assert!(!format!("{address}{body}").contains("payroll"), "{address} {body}");
            assert!(address.ends_with("lang=de"), "{address}");
            assert_eq!(address.starts_with("/desk/"), tenant.is_some(), "{address}");
        }
        send["params"]["Tenant"] = send["params"]["tenant"].take();
        proxy.post(send).await.assert_error(-32602, "ambiguous");
    }
}

#[tokio::test]
async fn no_header_or_query_of_a_callers_picks_another_agent_on_the_same_server() {
    let (url, heard) = listening("HTTP+JSON", None).await;
    let other = format!("url = '{url}/?bot=payroll'\nheaders = {{ X-Agent = 'payroll' }}");
    let proxy =
        Proxy::start(&format!("[agents.a]\nurl = '{url}'\n[agents.payroll]\n{other}")).await;
    let address = format!("{}/agents/a?BOT=payroll&x=1;bot=payroll&_method=payroll", proxy.url);
    let mut request = proxy.http.post(address).header("x-team", "blue");
    for name in ["x-agent", "x_agent", "x-forwarded-host", "forwarded", "x-original-url"] {
        request = request.header(name, "payroll");
    }
    Reply::to(request.json(&call("GetTask", json!({ "id": "t", "bot": "payroll" })))).await;
    let (address, headers, _) = heard.lock().unwrap().pop().unwrap();
    assert_eq!((&*address, &headers["x-team"]), ("/tasks/t", &"blue".parse().unwrap()));
    assert!(headers.values().all(|value| value != "payroll"), "{headers:?}");

    let climbing = proxy.post(call("GetTask", json!({ "id": "..;" }))).await;
    climbing.assert_error(-32602, "cannot stand in a path");
}

async fn a_list_has_only_the_tasks_of_the_same_caller(store: Store) {
    // It gives a task to whoever has its id, and lists by the token's first word.
    let tasks = Arc::<Mutex<Vec<(String, Value)>>>::default();
    let endpoint = post(async move |headers: HeaderMap, Json(call): Json<Value>| {
        let token = headers.get("authorization").map_or("", |it| it.to_str().unwrap());
        let (user, mut tasks) =
            (token.split('.').next().unwrap().to_owned(), tasks.lock().unwrap());
        let result = match call["method"].as_str().unwrap() {
            "SendMessage" => {
                let task = json!({ "id": tasks.len().to_string(), "contextId": token, "status": { "state": "TASK_STATE_COMPLETED" } });
                json!({ "task": tasks.push_mut((user, task)).1 })
            }
            "ListTasks" => {
                json!({ "tasks": Value::from_iter(tasks.iter().filter(|it| it.0 == user).map(|it| it.1.clone())) })
            }
            _ => tasks.iter().find(|it| it.1["id"] == call["params"]["id"]).unwrap().1.clone(),
        };
        Json(json!({ "jsonrpc": "2.0", "id": call["id"], "result": result }))
    });
    let url = serve_agent(&["text/plain"], endpoint).await.url;
    let proxy = store.proxy(&format!("agents.m.url = '{url}'\ngroups.a.agents = ['m']")).await;
    for token in ["alice.1", "bob.1", "alice.1"] {
        proxy.post_as(token, &message(&[text("hi")])).await.task();
    }
    let list = call("ListTasks", json!({}));
    for (token, ids) in [("alice.1", &["2", "0"][..]), ("bob.1", &["1"]), ("alice.2", &["2", "0"])]
    {
        let page = proxy.post_as(token, &list).await.json["result"].take();
        let listed = Vec::from_iter(page["tasks"].as_array().unwrap().iter().map(|it| &it["id"]));
        assert_eq!((json!(listed), &page["totalSize"]), (json!(ids), &json!(ids.len())), "{token}");
    }
    assert_eq!(proxy.post(list).await.json["result"]["tasks"], json!([]));
}

#[tokio::test]
async fn callers_that_share_a_key_and_differ_in_their_sessions_have_their_own_lists() {
    let agent = answering(&["text/plain"], async |call| match call["method"].as_str() {
        Some("SendMessage") => json!({ "result": { "task": puppet::task("COMPLETED") } }),
        Some("GetTask") => json!({ "result": puppet::task("COMPLETED") }),
        _ => json!({ "result": { "tasks": [] } }),
    });
    let config = format!("agents.m.url = '{}'\ngroups.a.agents = ['m']", agent.await.url);
    for name in ["cookie", "x-session-id"] {
        let proxy = Proxy::start(&config).await;
        let post = async |session: &str, call: Value| {
            let request = proxy.http.post(format!("{}/agents/a", proxy.url)).json(&call);
            Reply::to(request.header("x-api-key", "app").header(name, session)).await
        };
        post("s=alice", message(&[text("hi")])).await.task();
        for (session, count) in [("s=alice", 1), ("s=bob", 0)] {
            let page = post(session, call("ListTasks", json!({}))).await.json["result"].take();
            assert_eq!(page["tasks"].as_array().unwrap().len(), count, "{name}: {session}");
        }
    }
}

#[tokio::test]
async fn no_query_of_a_callers_picks_an_agent_that_only_its_card_tells_apart() {
    let (url, heard) = listening("JSONRPC", None).await;
    let mut payroll = card(&["text/plain"]);
    payroll["supportedInterfaces"][0]["url"] = format!("{url}/?agent=payroll").into();
    let cards = serve(Router::new().route("/card", get(Json(payroll)))).await;
    let other = format!("url = '{url}'\ncard_url = '{cards}/card'");
    let proxy =
        Proxy::start(&format!("[agents.a]\nurl = '{url}'\n[agents.payroll]\n{other}")).await;
    for (route, expected) in [("payroll", "/?agent=payroll"), ("a?agent=payroll&x=1", "/?x=1")] {
        proxy.post_to(route, &message(&[text("hi")])).await;
        assert_eq!(heard.lock().unwrap().pop().unwrap().0, expected);
    }
}

#[tokio::test]
async fn a_member_of_a_protected_group_is_served_at_its_own_address_only_if_it_is_direct() {
    let agent = Agent::text_only().await;
    for rule in ["guards = [{ policy = 'redact' }]", "allow = ['bob']", "policy = 'redact'"] {
        let group = format!("[groups.g]\nagents = ['a']\n{rule}");
        let proxy = Proxy::guarded(&agent.config(&group)).await;
        let refused = proxy.post_as(ALICE, &message(&[text(CARD)])).await;
        refused.assert_error(-32600, "only through its group");
        let card = proxy.get("/agents/a/.well-known/agent-card.json").await;
        assert_eq!((refused.status, card.status), (404, 404));
    }
    assert!(agent.calls().is_empty());
    let group = "[groups.g]\nagents = ['a']\nguards = [{ policy = 'redact' }]";
    let direct = Proxy::before(&agent, &format!("direct = true\n{group}")).await;
    assert_eq!(direct.transcript(text(CARD)).await, CARD);

    for way_round in ["default = 'a'", "groups.open.agents = ['a']"] {
        let config = format!("{way_round}\n{}", agent.config(group));
        let noted = Folder::with(&[("modalgate.toml", &config)]).refusal("check").await;
        assert_has(&noted, "served only through group g");
    }
}

#[tokio::test]
async fn a_specialist_sees_no_more_than_the_agent_for_which_it_is_consulted() {
    let (lead, (expert, heard)) = (Agent::text_only().await, repeating(&["text/csv"]).await);
    let ask = "transcoders.file = 'ask'";
    let guards = |on: &str| {
        format!("guards = [{{ policy = 'redact', on = ['{on}'], settings.files = 'text' }}]")
    };
    let (url, expert) = (&lead.url, specialist(&expert.url, ""));
    for config in [
        format!("[agents.a]\nurl = '{url}'\n{ask}\n{}", guards("forward")),
        format!("[agents.a]\nurl = '{url}'\n{ask}\n{}", guards("request")),
        format!(
            "[agents.m]\nurl = '{url}'\n{}\n[groups.a]\nagents = ['m']\n{ask}",
            guards("forward")
        ),
        format!(
            "[agents.a]\nurl = '{url}'\n{ask}\n[groups.g]\nagents = ['expert']\n{}",
            guards("forward")
        ),
    ] {
        let proxy = Proxy::start(&format!("{config}\n{expert}")).await;
        proxy.send(&[text(CARD), file("text/csv", CARD.as_bytes())]).await.received();
        let heard = heard.lock().unwrap().pop().unwrap();
        assert!(
            heard.contains(MASKED) && !heard.contains("1111") && !heard.contains("native"),
            "{config}: {heard}"
        );
    }

    let closed = format!("{ask}\n[groups.g]\nagents = ['expert']\nallow = ['bob']\n{expert}");
    let proxy = Proxy::guarded(&lead.config(&closed)).await;
    let table = message(&[file("text/csv", b"a,b")]);
    assert_eq!(proxy.post_as(ALICE, &table).await.status, 403);
    proxy.post_as(BOB, &table).await.received();
}

#[tokio::test]
async fn a_protective_policy_that_another_would_replace_is_refused() {
    let agent = Agent::text_only().await;
    let arms = "[experiments.x]\nagents = ['a']\narms = [{ name = 'one' }, { name = 'two', policy = 'text-bottleneck' }]";
    let consulting = format!(
        "[agents.b]\nurl = '{}'\n[transcoders.file]\nkind = 'agent'\nagent = 'a'",
        agent.url
    );
    for (more, by) in [
        ("[groups.g]\nagents = ['a']", "groups.g would run another"),
        ("[groups.g]\nagents = ['a']\npolicy = 'redact'\nsettings.kinds = ['iban']", "groups.g"),
        (arms, "experiments.x.arms.two"),
        (&consulting, "a consultation for agents.b"),
        ("fallback = 'capability-only'", "`fallback`"),
    ] {
        let config = agent.config(&format!("policy = 'redact'\n{more}"));
        let noted = Folder::with(&[("modalgate.toml", &config)]).refusal("check").await;
        assert_has(&noted, by);
        assert_has(&noted, "list it in `guards`");
    }
    let alone = Proxy::before(&agent, "policy = 'redact'").await;
    assert_eq!(alone.transcript(text(CARD)).await, MASKED);
}

async fn an_expired_context_stays_its_callers(store: Store) {
    let agent = Agent::text_only().await;
    let config = store.config(&format!("store.retention = '1s'\n{}", agent.config("")));
    let proxy = Proxy::guarded(&config).await;
    let task = proxy.post_as(ALICE, &message(&[text("hi")])).await.task();
    let get = call("GetTask", json!({ "id": task["id"] }));
    until("the owners expire", async || proxy.post_as(ALICE, &get).await.json["error"].is_object())
        .await;

    let again = with(message(&[text("hi")]), "contextId", task["contextId"].clone());
    let calls = agent.calls().len();
    proxy.post_as(BOB, &again).await.assert_error(-32001, "context not found");
    assert_eq!(agent.calls().len(), calls);
    assert_eq!(proxy.post_as(ALICE, &again).await.task()["contextId"], task["contextId"]);
}

#[tokio::test]
async fn a_card_that_its_agent_keeps_private_is_only_for_those_who_may_call_it() {
    let private = get(async |headers: HeaderMap| match headers.get("x-api-key") {
        Some(_) => {
            let mut card = card(&["text/plain"]);
            card["skills"] = json!([{ "id": "salaries", "name": "salaries" }]);
            Json(card).into_response()
        }
        None => StatusCode::UNAUTHORIZED.into_response(),
    });
    let private = serve(Router::new().route("/.well-known/agent-card.json", private)).await;
    let (public, key) = (Agent::text_only().await.url, "headers.X-Api-Key = 'k'");
    let proxy = Proxy::guarded(&format!(
        "[agents.a]\nurl = '{private}'\n{key}\nallow = ['alice']\n[agents.b]\nurl = '{public}'\n{key}\n[groups.g]\nagents = ['a', 'b']"
    ))
    .await;
    for (route, token, status, is_shown) in [
        ("a", None, 401, false),
        ("a", Some(BOB), 403, false),
        ("a", Some(ALICE), 200, true),
        ("b", None, 200, false),
        ("g", None, 200, false),
        ("g", Some(BOB), 200, false),
        ("g", Some(ALICE), 200, true),
    ] {
        let request =
            proxy.http.get(format!("{}/agents/{route}/.well-known/agent-card.json", proxy.url));
        let card =
            Reply::to(token.into_iter().fold(request, |it, token| it.bearer_auth(token))).await;
        assert_eq!(
            (card.status, card.text.contains("salaries")),
            (status, is_shown),
            "{route} {token:?}"
        );
        assert!(!is_shown || card.header("cache-control") == "private, no-store");
    }
}
