//! What lies outside a message's text passes its guards too: files, fields and unfinished replies.

use crate::support::guests::{script, with_unruly};
use crate::support::puppet::*;
use crate::support::*;

on_both_stores!(captured_content_expires_in_an_experiment_too);

const CARD: &str = "4539148803436467";
const MAIL: &str = "ana@example.com";
const AS_TEXT: &str = "guards = [{ policy = 'redact', settings.files = 'text' }]";
const REDACT: &str = "guards = [{ policy = 'redact' }]";
const ON_REPLIES: &str = "guards = [{ policy = 'redact', on = ['reply'] }]";

#[track_caller]
fn assert_clean(text: &str) {
    for secret in ["4539148", "\"1488\"", "4539 1488", "ana@", "ana%40"] {
        assert!(!text.contains(secret), "{secret} is in {text}");
    }
}

fn secrets() -> Value {
    json!({ "who": MAIL, "pay": { "number": 4539148803436467u64, "groups": ["4539", "1488", "0343", "6467"] }, MAIL: 1, "keep": "blue" })
}

fn masked() -> Value {
    let card = "[card number]";
    json!({ "who": "[e-mail address]", "pay": { "number": card, "groups": [card, card, card, card] }, "[e-mail address]": 1, "keep": "blue" })
}

#[tokio::test]
async fn redact_can_send_a_file_as_its_masked_text_or_refuses_it() {
    let agent = Agent::accepting(&["*/*"]).await;
    let proxy = Proxy::before(&agent, AS_TEXT).await;
    let table = format!("card,mail\n{CARD},{MAIL}");
    let by_url = json!({ "url": format!("data:text/csv,card,mail%0A{CARD},{MAIL}") });
    for part in [file("text/csv", table.as_bytes()), file("text/plain", table.as_bytes()), by_url] {
        assert_eq!(proxy.transcript(part).await, "card,mail\n[card number],[e-mail address]");
    }
    let mut named = file("text/csv", table.as_bytes());
    named["filename"] = format!("{MAIL}.csv").into();
    assert_eq!(
        proxy.send(&[named]).await.received()[0]["metadata"]["modalgate"],
        json!({ "sourceMediaType": "text/csv", "filename": "[e-mail address].csv" })
    );
    proxy.send(&[file("application/zip", b"PK")]).await.assert_error(-32005, "cannot be checked");
}

#[tokio::test]
async fn so_it_does_a_picture_with_its_location_and_a_pdf() {
    let (folder, agent) = (Folder::with(&[]), Agent::accepting(&["*/*"]).await);
    let draw = format!(
        "from PIL import Image, ImageDraw, ImageFont
page, tags = Image.new('RGB', (1200, 200), 'white'), Image.Exif()
ImageDraw.Draw(page).text((40, 60), 'Card 4539 1488 0343 6467 of {MAIL}', 'black', ImageFont.truetype('DejaVuSans.ttf', 40))
tags[0x8825] = {{1: 'N', 2: (51.0, 30.0, 0.0)}}
page.save('photo.jpg', exif=tags)
page.save('scan.pdf')"
    );
    run(python::python().current_dir(folder.path("")).args(["-c", &draw]));
    let proxy = Proxy::before(&agent, &format!("{AS_TEXT}\n{}", media::OCR)).await;
    for (name, media_type) in [("photo.jpg", "image/jpeg"), ("scan.pdf", "application/pdf")] {
        let read =
            proxy.transcript(file(media_type, &std::fs::read(folder.path(name)).unwrap())).await;
        assert_has(&read, "Card [card number] of [e-mail address]");
        assert!(!agent.calls().pop().unwrap().body.contains("\"raw\""));
    }
}

#[tokio::test]
async fn every_field_of_a_request_is_masked_in_every_version() {
    let agent = Agent::accepting(&["*/*"]).await;
    for place in [
        "guards = [{ policy = 'redact', on = ['request'], settings.files = 'native' }]",
        "guards = [{ policy = 'redact', on = ['forward'], settings.files = 'native' }]",
        "policy = 'redact'\nsettings.files = 'native'",
    ] {
        let proxy = Proxy::before(&agent, place).await;
        let url = format!("https://files.example.com/{CARD}/a.png?to=ana%40example.com&sig=a%2Bb");
        let mut send = message(&[
            text("one "),
            json!({ "text": "two", "metadata": secrets(), "vendorNote": MAIL }),
            json!({ "data": { "mail": MAIL }, "mediaType": "application/x.form+json", "metadata": secrets() }),
            json!({ "url": url, "filename": format!("{CARD}.png") }),
        ]);
        send = with(with(send, "metadata", secrets()), "replyTo", MAIL.into());
        send = with(with(send, "code", CARD.into()), "type", MAIL.into());
        send["metadata"] = secrets();
        (send["params"]["metadata"], send["params"]["configuration"]) =
            (secrets(), json!({ "note": CARD }));
        proxy.post(&send).await.received();
        let body = agent.calls().pop().unwrap().body;
        assert_clean(&body);
        let params = body.parse::<Value>().unwrap()["params"].take();
        let parts = &params["message"]["parts"];
        for holder in [&params, &params["message"], &parts[1], &parts[2]] {
            assert_eq!(holder["metadata"], masked(), "{place}");
        }
        assert_eq!(parts[2]["mediaType"], "application/x.form+json");
        assert_eq!(
            [&parts[3]["url"], &parts[3]["filename"]],
            [
                "https://files.example.com/%5Bcard%20number%5D/a.png?to=%5Be-mail%20address%5D&sig=a%2Bb",
                "[card number].png"
            ]
        );

        let clip = json!({ "kind": "file", "file": { "bytes": "AAAA", "mimeType": "audio/wav", "name": MAIL } });
        let old = json!({ "kind": "message", "messageId": "m", "role": "user", "parts": [clip], "metadata": secrets() });
        let oldest = json!({ "id": "t", "message": { "role": "user", "parts": [legacy::text("hi")] }, "metadata": secrets() });
        for call in [call("message/send", json!({ "message": old })), call("tasks/send", oldest)] {
            let calls = agent.calls().len();
            let reply = proxy.post_to("a", &call).await;
            assert_eq!(agent.calls().len(), calls + 1, "{reply:?}");
            assert_clean(&agent.calls().pop().unwrap().body);
        }
    }
}

#[tokio::test]
async fn the_fields_of_a_call_with_no_message_are_masked_and_a_clean_call_passes_byte_for_byte() {
    let agent = Agent::text_only().await;
    for place in [REDACT, "policy = 'redact'"] {
        let proxy = Proxy::before(&agent, place).await;
        proxy.post(call("CancelTask", json!({ "id": CARD, "metadata": secrets() }))).await;
        let params = agent.calls().pop().unwrap().body.parse::<Value>().unwrap()["params"].take();
        assert_eq!(params, json!({ "id": CARD, "metadata": masked() }), "{place}");
    }

    let proxy = Proxy::before(&agent, REDACT).await;
    let clean = with(message(&[data()]), "metadata", json!({ "team": ["blue", 1.50] }));
    let clean = clean.to_string().replace(',', " , ");
    proxy.post(&clean).await.received();
    assert_eq!(agent.calls().pop().unwrap().body, clean);
}

#[tokio::test]
async fn a_file_name_is_logged_only_as_the_guards_have_left_it() {
    let agent = Agent::text_only().await;
    let config = agent.config("guards = [{ policy = 'redact', on = ['forward', 'reply'] }]");
    let proxy = Proxy::start_in(&[("MODALGATE_LOG", "modalgate=debug")], &config).await;
    let mut expected = Vec::new();
    for (media_type, name, logged) in [
        ("text/csv", format!("{CARD}.csv"), json!("[card number].csv")),
        ("text/csv", "stock.csv".into(), json!("stock.csv")),
        ("application/pdf", format!("{MAIL}.pdf"), Value::Null),
        ("application/zip", format!("{CARD}.zip"), Value::Null),
    ] {
        let mut part = file(media_type, b"a,b");
        part["filename"] = name.into();
        assert_clean(&proxy.send(&[part]).await.text);
        expected.insert(0, logged);
    }
    let logged = async || {
        Some(proxy.api("decisions").await["decisions"].take()).filter(|it| it[3].is_object())
    };
    let decisions = eventually("all are logged", logged).await;
    let names = decisions.as_array().unwrap().iter().map(|it| it["parts"][0]["filename"].clone());
    assert_eq!(Vec::from_iter(names), expected);
    for path in ["decisions", "recordings", "recordings?guard=redact"] {
        assert_clean(&proxy.api(path).await.to_string());
    }
    proxy.logged("was not transcoded").await;
    assert_clean(&proxy.log().concat());
}

#[tokio::test]
async fn every_field_of_a_reply_is_masked() {
    let proxy = Proxy::before(&puppet().await, ON_REPLIES).await;
    let mut done = task("COMPLETED");
    done["metadata"] = secrets();
    let bare = proxy.post(answered(hello(), json!({ "task": done }))).await.task();
    assert_eq!(bare["metadata"], masked());

    let named =
        json!({ "artifactId": "x", "name": CARD, "description": MAIL, "metadata": secrets() });
    done["artifacts"] = json!([named, named]);
    done["artifacts"][0]["parts"] = json!([{ "text": "Done.", "metadata": secrets() }]);
    done["history"] =
        json!([{ "role": "ROLE_USER", "parts": [text("hi")], "metadata": secrets() }]);
    let mut update = status("WORKING", None);
    update["statusUpdate"]["metadata"] = secrets();
    for call in [
        answered(hello(), json!({ "task": done })),
        answered(call("ListTasks", json!({})), json!({ "tasks": [done, bare, done] })),
        streaming(
            streamed(hello()),
            &[json!({ "task": task("SUBMITTED") }), update, json!({ "task": done })],
        ),
    ] {
        let reply = proxy.post(call).await;
        assert_clean(&reply.text);
        assert_has(&reply.text, r#""name":"[card number]","description":"[e-mail address]""#);
    }
}

#[tokio::test]
async fn an_errors_data_and_a_refusals_body_are_masked() {
    let proxy = Proxy::before(&puppet().await, ON_REPLIES).await;
    let error = json!({ "jsonrpc": "2.0", "id": "call-1", "error": { "code": -32602, "message": "No.", "data": secrets() } });
    for (status, body, expected) in [
        (200, error.to_string(), masked().to_string()),
        (
            403,
            json!({ "detail": format!("{MAIL} is barred") }).to_string(),
            "[e-mail address] is barred".into(),
        ),
        (403, json!([CARD]).to_string(), "[card number]".into()),
        (403, format!("[Forbidden] {MAIL}"), "[Forbidden] [e-mail address]".into()),
        (403, json!({ "error": { "code": MAIL, "type": MAIL } }).to_string(), "address]".into()),
        (
            401,
            format!("<p>Card {CARD} is barred</p>"),
            "<p>Card [card number] is barred</p>".into(),
        ),
    ] {
        let mut call = hello();
        (call["params"]["status"], call["params"]["reply"]) = (status.into(), body.into());
        let reply = proxy.post(call).await;
        assert_eq!(reply.status, status);
        assert_has(&reply.text, &expected);
        assert_clean(&reply.text);
    }
}

#[tokio::test]
async fn text_that_is_cut_off_does_not_end_in_most_of_a_value() {
    let (proxy, cut) =
        (Proxy::before(&puppet().await, ON_REPLIES).await, "It is 4539 1488 0343 646");
    for (state, expected) in
        [("WORKING", "It is […]"), ("CANCELED", "It is […]"), ("COMPLETED", cut)]
    {
        let mut task = task(state);
        task["artifacts"] = json!([{ "artifactId": "x", "parts": [text(cut)] }]);
        task["status"]["message"] = saying(&[text(cut)]);
        let reply = proxy.post(answered(call("GetTask", json!({ "id": "t" })), task)).await;
        assert_eq!(words(&reply.json), expected.repeat(2), "{state}");
    }
    let mut working = task("WORKING");
    working["history"] = json!([saying(&[text(cut)])]);
    working["status"]["message"] = saying(&[text("Working")]);
    let reply = proxy.post(answered(call("GetTask", json!({ "id": "t" })), working)).await;
    assert_clean(&reply.text);

    let broken = [json!({ "task": task("SUBMITTED") }), chunk("x", &[text(cut)], false, false)];
    let events = proxy.post(streaming(streamed(hello()), &broken)).await.events();
    assert_eq!(words(&events.into()), "It is […]");
}

#[tokio::test]
async fn a_policy_reads_and_changes_fields() {
    let agent = Agent::accepting(&["*/*"]).await;
    let proxy = with_unruly(&agent, "policy = 'unruly'").await;
    let parts = [
        text("hi"),
        json!({ "url": "https://u@x.example/a/b%20c.png?k=v+w#f", "metadata": { "n": [1.50, true] } }),
    ];
    let steps = json!([["fields"], ["task"], ["from-agent"], ["options", { "fields": { "2": "d.png", "7": "two" } }]]);
    let reply = proxy.post(with(script(steps, &parts), "taskId", "t".into())).await;
    let told: Value = reply.received()[0]["text"].as_str().unwrap().parse().unwrap();
    let expected = json!([
        ["parts.1.url.user", "u"],
        ["parts.1.url.path.0", "a"],
        ["parts.1.url.path.1", "b c.png"],
        ["parts.1.url.query#key", "k"],
        ["parts.1.url.query.k", "v w"],
        ["parts.1.url.fragment", "f"],
        ["parts.1.metadata#key", "n"],
        ["parts.1.metadata.n.0", "1.5"],
        ["message.metadata#key", "do"],
        ["message.metadata.do", "script"],
    ]);
    assert_eq!(json!(told[0].as_array().unwrap()[..10]), expected);
    assert_eq!([&told[1], &told[2]], [&json!("t"), &json!(false)]);
    let changed =
        json!({ "url": "https://u@x.example/a/d.png?k=v+w#f", "metadata": { "n": ["two", true] } });
    assert_eq!(reply.received()[1], changed);

    let beyond = script(json!([["options", { "fields": { "99": "x" } }]]), &[text("hi")]);
    proxy.post(beyond).await.assert_error(-32603, "it changes field 99 of 4");
    let long = with(
        message(&[text("hi")]),
        "metadata",
        json!({ "do": "script", "with": "[[\"fields\"]]", "n": vec![1; 200_000] }),
    );
    proxy.post(long).await.assert_error(-32603, "limit of 16 MiB");
}

#[tokio::test]
async fn a_reply_guard_knows_the_replys_task_and_context_and_whose_parts_it_has() {
    let guard = |settings: &str| {
        format!("guards = [{{ policy = 'unruly', on = ['reply'], settings = {{ {settings} }} }}]")
    };
    let whose = with_unruly(
        &puppet().await,
        &guard(r#"do = 'script', with = '[["task"], ["context"], ["from-agent"]]'"#),
    )
    .await;
    let of = |id: &str| {
        let history =
            json!([{ "role": "ROLE_USER", "parts": [text("hi")] }, saying(&[text("hello")])]);
        json!({ "id": id, "contextId": format!("of {id}"), "status": { "state": "TASK_STATE_COMPLETED" }, "history": history })
    };
    let told = |id: &str| format!(r#"["{id}","of {id}",false]["{id}","of {id}",true]"#);
    for (call, expected) in [
        (answered(hello(), json!({ "task": of("one") })), told("one")),
        (answered(call("GetTask", json!({ "id": "two" })), of("two")), told("two")),
        (
            answered(call("ListTasks", json!({})), json!({ "tasks": [of("one"), of("two")] })),
            told("one") + &told("two"),
        ),
    ] {
        assert_eq!(words(&whose.post(call).await.json), expected);
    }
    let events = [json!({ "task": task("SUBMITTED") }), chunk("x", &[text("hello")], false, true)];
    let events = whose.post(streaming(streamed(hello()), &events)).await.events();
    assert_eq!(words(&events.into()), r#"["t","c",true]"#);
}

async fn captured_content_expires_in_an_experiment_too(store: Store) {
    let more = "capture = true\nguards = [{ policy = 'redact', capture = true }]\n[experiments.x]\nagents = ['a']\narms = [{ name = 'one' }, { name = 'two' }]";
    let config = Agent::text_only().await.config(more);
    let proxy = store.proxy(&config).await;
    proxy.send(&[text(MAIL)]).await.received();
    let recorded =
        async || [proxy.api("recordings").await, proxy.api("recordings?guard=redact").await];
    assert!(recorded().await.iter().all(|page| page.to_string().contains(MAIL)));

    proxy.reconfigure(&store.config(&format!("store.retention = '1s'\n{config}"))).await;
    until("the content expires", async || !json!(recorded().await).to_string().contains(MAIL))
        .await;
    assert!(recorded().await.iter().all(|page| page["recordings"][0].is_object()));
    assert_eq!(proxy.last_decision().await["experiment"], "x");
}
