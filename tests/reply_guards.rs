//! Guards on replies and streams. The agent says whatever the call's `reply` tells it to.

use axum::routing::post;

use crate::support::guests::with_unruly;
use crate::support::puppet::*;
use crate::support::*;

const SAID: &str = "Your card 4111 1111 1111 1111 was charged; we told ana@example.com too.";
const MASKED: &str = "Your card [card number] was charged; we told [e-mail address] too.";
const REDACT: &str = "guards = [{ policy = 'redact', on = ['reply'] }]";

/// A task that says [`SAID`] in two pieces in its history and status, and again in an artifact.
fn talkative_task(state: &str) -> Value {
    let ((one, two), mut task) = (SAID.split_at(17), task(state));
    task["history"] = json!([saying(&[text(one)])]);
    task["status"]["message"] = saying(&[text(two)]);
    task["artifacts"] = json!([{ "artifactId": "x", "parts": [text(one), text(two)] }]);
    task
}

#[track_caller]
fn assert_masked(task: &Value) {
    let spoken = words(&task["history"]) + &words(&task["status"]);
    assert_eq!([spoken, words(&task["artifacts"])], [MASKED; 2], "{task}");
}

#[tokio::test]
async fn every_method_that_gives_a_task_is_guarded() {
    let proxy = Proxy::before(&puppet().await, REDACT).await;
    let (task, about) = (talkative_task("WORKING"), |method| call(method, json!({ "id": "t" })));
    let listed = json!({ "tasks": [task, task], "nextPageToken": "" });
    for (call, pointer) in [
        (answered(hello(), json!({ "task": task })), "/result/task"),
        (answered(about("GetTask"), task.clone()), "/result"),
        (answered(about("CancelTask"), task.clone()), "/result"),
        (answered(call("ListTasks", json!({})), listed), "/result/tasks/1"),
    ] {
        let reply = proxy.post(call).await;
        assert_masked(reply.json.pointer(pointer).unwrap_or_else(|| panic!("{reply:?}")));
    }
    let subscribed =
        proxy.post(streaming(about("SubscribeToTask"), &[json!({ "task": task })])).await;
    assert_masked(&subscribed.task());

    let mut failing = hello();
    let error =
        json!({ "jsonrpc": "2.0", "id": "call-1", "error": { "code": -32603, "message": SAID } });
    failing["params"]["reply"] = error.to_string().into();
    proxy.post(failing).await.assert_error(-32603, MASKED);
}

#[tokio::test]
async fn a_reply_with_nothing_to_mask_passes_byte_for_byte() {
    let proxy = Proxy::before(&puppet().await, REDACT).await;
    let plain =
        answered(hello(), json!({ "message": saying(&[text("Order "), text("7"), data()]) }));
    let events = [
        json!({ "task": task("SUBMITTED") }),
        status("WORKING", Some("a")),
        chunk("x", &[text("b")], false, false),
    ];
    for call in [plain, streaming(streamed(hello()), &events)] {
        assert_eq!(proxy.post(&call).await.text, call["params"]["reply"].as_str().unwrap());
    }
}

#[tokio::test]
async fn no_split_of_a_stream_leaks() {
    let proxy = Proxy::before(&puppet().await, REDACT).await;
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        // Two artifacts and the status messages each say it, cut anywhere and interleaved anyhow.
        let (mut rests, longest) = ([SAID; 3], random.usize(1..40));
        let mut events = vec![json!({ "task": task("SUBMITTED") })];
        while let Some(which) =
            random.choice(Vec::from_iter((0..3).filter(|it| !rests[*it].is_empty())))
        {
            let (appends, piece);
            appends = rests[which].len() < SAID.len();
            (piece, rests[which]) =
                rests[which].split_at(random.usize(1..=longest).min(rests[which].len()));
            let (one, two) = piece.split_at(random.usize(..=piece.len()));
            let parts = if random.bool() { vec![text(piece)] } else { vec![text(one), text(two)] };
            events.push(match which {
                0 => status("WORKING", Some(piece)),
                _ => chunk(
                    &which.to_string(),
                    &parts,
                    appends,
                    rests[which].is_empty() && random.bool(),
                ),
            });
            events.extend((random.u8(..10) == 0).then(|| status("WORKING", None)));
        }
        events.extend(random.bool().then(|| status("COMPLETED", None)));

        let got = proxy.post(streaming(streamed(hello()), &events)).await.events();
        let of = |id: Option<&str>| {
            let is_of = |it: &&Value| {
                it["result"]["artifactUpdate"]["artifact"]["artifactId"].as_str() == id
            };
            String::from_iter(got.iter().filter(is_of).map(words))
        };
        assert_eq!([of(None), of(Some("1")), of(Some("2"))], [MASKED; 3], "seed {seed}");
        assert_eq!(got.len(), events.len(), "seed {seed}");
    }
}

#[tokio::test]
async fn a_subscriptions_task_is_judged_with_the_chunks_that_continue_it() {
    let proxy = Proxy::before(&puppet().await, REDACT).await;
    let ((one, two), mut first) = (SAID.split_at(17), task("WORKING"));
    first["artifacts"] = json!([{ "artifactId": "x", "parts": [text(one)] }]);
    let events = [
        json!({ "task": first }),
        chunk("x", &[text(two)], true, false),
        status("COMPLETED", None),
    ];
    let reply = proxy.post(streaming(call("SubscribeToTask", json!({ "id": "t" })), &events)).await;
    assert_eq!(words(&reply.events().into()), MASKED);
}

#[tokio::test]
async fn a_short_history_is_cut_from_the_whole_one() {
    let endpoint = post(async |axum::Json(call): axum::Json<Value>| {
        let mut history =
            Vec::from_iter(["4111 1111", " 1111 ", "1111."].map(|it| saying(&[text(it)])));
        let wanted = call["params"]["historyLength"].as_u64().unwrap() as usize;
        let mut task = task("COMPLETED");
        task["history"] = history.split_off(3usize.saturating_sub(wanted)).into();
        ([("content-type", "application/json")], response(task))
    });
    let proxy = Proxy::before(&serve_agent(&["text/plain"], endpoint).await, REDACT).await;
    let task =
        proxy.post(call("GetTask", json!({ "id": "t", "historyLength": 2.0 }))).await.json["result"]
            .take();
    assert_eq!((task["history"].as_array().unwrap().len(), &*words(&task)), (2, "[card number]."));
}

#[tokio::test]
async fn a_reply_that_could_be_read_in_two_ways_is_withheld() {
    let proxy = Proxy::before(&puppet().await, REDACT).await;
    let (leak, clean) = (json!([text(SAID)]), json!([text("hi")]));
    for message in [
        format!(r#"{{"parts":{leak},"parts":{clean}}}"#),
        format!(r#"{{"parts":{clean},"Parts":{leak}}}"#),
        format!(r#"{{"parts":{clean},"content":{leak}}}"#),
        format!(r#"{{"parts":[{{"text":"hi","text":{SAID:?}}}]}}"#),
        format!(r#"{{"parts":[{{"text":"hi","data":{SAID:?}}}]}}"#),
    ] {
        let reply =
            format!(r#"{{"jsonrpc":"2.0","id":"call-1","result":{{"message":{message}}}}}"#);
        for (mut call, reply) in
            [(hello(), reply.clone()), (streamed(hello()), format!("data: {reply}\n\n"))]
        {
            call["params"]["reply"] = reply.into();
            let got = proxy.post(call).await.text;
            assert!(
                got.contains("INVALID_AGENT_RESPONSE") && !got.contains("1111"),
                "{message}: {got}"
            );
        }
    }
}

#[tokio::test]
async fn a_guard_that_fails_withholds_the_reply() {
    let guards = "guards = [{ policy = 'unruly', on = ['reply'], settings.do = 'trap' }]";
    let proxy = with_unruly(&puppet().await, guards).await;
    let plain = proxy.post(answered(hello(), json!({ "message": saying(&[text(SAID)]) }))).await;
    plain.assert_error(-32603, "the agent's reply was withheld");
    let events = [
        json!({ "task": task("SUBMITTED") }),
        status("WORKING", Some(SAID)),
        status("COMPLETED", None),
    ];
    let got = proxy.post(streaming(streamed(hello()), &events)).await.events();
    assert_eq!((got.len(), &got[1]["error"]["data"][0]["reason"]), (2, &json!("POLICY_FAILED")));
}

#[tokio::test]
async fn held_text_has_a_limit_and_the_caller_is_kept_alive_meanwhile() {
    let proxy = Proxy::before(
        &puppet().await,
        "guards = [{ policy = 'capability-only', on = ['reply'] }]\n[limits]\nreply = '64KiB'",
    )
    .await;
    let mut events = vec![json!({ "task": task("SUBMITTED") })];
    events.extend((0..100).map(|it| chunk("x", &[text(&"word ".repeat(200))], it > 0, false)));
    let got = proxy.post(streaming(streamed(hello()), &events)).await.events();
    assert_has(got[1]["error"]["message"].as_str().unwrap(), "limits.reply");

    let got = until_it_has(&proxy, &events[..3], ": keep-alive").await;
    assert!(got.contains("SUBMITTED") && !got.contains("word"), "{got}");
}

#[tokio::test]
async fn a_guard_on_events_holds_nothing() {
    let guards = "guards = [{ policy = 'redact', on = ['reply'], stream = 'events' }]";
    let proxy = Proxy::before(&puppet().await, guards).await;
    assert_has(&until_it_has(&proxy, &[status("WORKING", Some(SAID))], "too.").await, MASKED);
}

/// Reads a stream that never ends.
pub async fn until_it_has(proxy: &Proxy, events: &[Value], wanted: &str) -> String {
    let mut call = streaming(streamed(hello()), events);
    call["params"]["hang"] = true.into();
    let (mut response, mut got) =
        (proxy.request("a").json(&call).send().await.unwrap(), String::new());
    until(wanted, async || {
        got += str::from_utf8(&response.chunk().await.unwrap().unwrap()).unwrap();
        got.contains(wanted)
    })
    .await;
    got
}

#[tokio::test]
async fn capability_only_fits_a_reply_to_what_the_caller_accepts() {
    let guards =
        format!("guards = [{{ policy = 'capability-only', on = ['reply'] }}]\n{}", media::OCR);
    let proxy = Proxy::before(&puppet().await, &guards).await;
    let picture = file("image/png", &media::screenshot());
    let mut call = answered(hello(), json!({ "message": saying(std::slice::from_ref(&picture)) }));
    assert_eq!(proxy.post(&call).await.json["result"]["message"]["parts"][0], picture);
    call["params"]["configuration"] = json!({ "acceptedOutputModes": ["text/plain"] });
    assert_has(&words(&proxy.post(&call).await.json), media::SHOWN);
}

#[tokio::test]
async fn replies_of_the_first_generation_are_guarded() {
    let agent = legacy::agent(&["text/plain"]).await;
    let proxy = Proxy::start(&format!("[agents.a]\nurl = {agent:?}\n{REDACT}")).await;
    let old = legacy::send("t", &[legacy::text(SAID)]);
    let new = message(&[text(SAID)]);
    for call in [
        old.clone(),
        legacy::subscribed(old),
        call("tasks/get", json!({ "id": "t" })),
        new.clone(),
        streamed(new),
    ] {
        let got = proxy.post_to("a", &call).await.text;
        assert!(got.contains(MASKED) && !got.contains("1111 1111"), "{got}");
    }
}

#[tokio::test]
async fn a_number_is_caught_whatever_touches_it_and_however_it_is_repeated() {
    let proxy = Proxy::before(&puppet().await, REDACT).await;
    let drafts = Vec::from_iter([21, 24, 25].map(|length| &"It is 4111 1111 1111 1111"[..length]));
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let number = random.choice(["4111111111111111", "4111 1111 1111 1111"]).unwrap();
        let (one, two) = number.split_at(random.usize(1..number.len()));
        let [before, after] = [["Attempt 2", "Pay", number], ["12/27", "Done", number]]
            .map(|it| random.choice(it).unwrap());
        let pieces = if seed < 6 { drafts.clone() } else { vec![before, one, two, after] };
        let event = |piece: &&str| {
            if seed % 2 == 0 {
                status("WORKING", Some(piece))
            } else {
                chunk("x", &[text(piece)], false, false)
            }
        };
        let got = words(
            &proxy
                .post(streaming(streamed(hello()), &Vec::from_iter(pieces.iter().map(event))))
                .await
                .events()
                .into(),
        );
        assert!(got.contains("[card number]") && !got.contains("11"), "{pieces:?}: {got}");
    }
}

#[tokio::test]
async fn a_streams_error_that_is_not_json_is_still_an_error() {
    let (proxy, mut call) = (
        Proxy::before(&puppet().await, REDACT).await,
        streaming(streamed(hello()), &[json!({ "task": task("SUBMITTED") })]),
    );
    call["params"]["reply"] =
        format!("{}event: error\ndata: {SAID}\n\n", call["params"]["reply"].as_str().unwrap())
            .into();
    let got = proxy.post(call).await;
    assert!(
        got.events()[1]["error"]["code"] == -32006 && !got.text.contains("1111"),
        "{}",
        got.text
    );
}

#[tokio::test]
async fn a_groups_list_is_guarded_and_not_refused_for_what_it_leaves_out() {
    let mut task = talkative_task("COMPLETED");
    task["artifacts"][0]["parts"] = json!([file("application/zip", b"PK")]);
    let agent = specialist::answering(&["text/plain"], move |call| {
        let result = if call["method"] == "GetTask" {
            task.clone()
        } else {
            json!({ "task": self::task("WORKING") })
        };
        async move { json!({ "result": result }) }
    });
    let guards = "guards = [{ policy = 'redact', on = ['reply'], settings.files = 'refuse' }]";
    let proxy = Proxy::start(&format!(
        "groups.a.agents = ['m']\n[agents.m]\nurl = {:?}\n{guards}",
        agent.await.url
    ))
    .await;
    proxy.post(hello()).await.task();
    let listed = proxy.post(call("ListTasks", json!({}))).await.json["result"]["tasks"][0].take();
    assert_eq!(words(&listed["history"]) + &words(&listed["status"]), MASKED);
    proxy
        .post(call("ListTasks", json!({ "includeArtifacts": true })))
        .await
        .assert_error(-32005, "application/zip");
}

#[tokio::test]
async fn a_streams_comments_do_not_pass() {
    let proxy = Proxy::before(&puppet().await, REDACT).await;
    let mut call = streamed(hello());
    let event = response(json!({ "task": task("COMPLETED") }));
    call["params"]["reply"] =
        format!("data: {event}\n: for ana@example.com\n\n: to bo@example.com\n\n").into();
    let got = proxy.post(call).await.text;
    assert_eq!(got, format!("data: {event}\n\n: keep-alive\n\n"));
}
