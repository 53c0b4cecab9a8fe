//! Streams that go on through their guards before their text has ended.

use futures_util::future::join_all;

use crate::reply_guards::until_it_has;
use crate::support::guests::{script, with_unruly};
use crate::support::puppet::*;
use crate::support::*;

const REDACT: &str = "guards = [{ policy = 'redact', on = ['reply'] }]";

/// Each with what it becomes.
const SENTENCES: [(&str, &str); 8] = [
    ("Your card 4111 1111 1111 1111 was charged. ", "Your card [card number] was charged. "),
    ("We told ana.silva@example.com too. ", "We told [e-mail address] too. "),
    ("Pay GB82 WEST 1234 5698 7654 32 today. ", "Pay [IBAN] today. "),
    (
        "Ring (415) 555-0132 or +44 20 7946 0958 now. ",
        "Ring [phone number] or [phone number] now. ",
    ),
    ("Or try ana dot b at example dot com instead. ", "Or try [e-mail address] instead. "),
    ("My number is 555 0132, thanks. ", "My number is [phone number], thanks. "),
    (
        "It was four triple one, double one double one, one one one one, um, one one one one; good. ",
        "It was [card number]; good. ",
    ),
    ("Nothing to hide in café № 5. ", "Nothing to hide in café № 5. "),
];

fn paced(events: &[Value], pace: u64) -> Value {
    let mut call = streaming(streamed(hello()), events);
    call["params"]["pace"] = pace.into();
    call
}

#[tokio::test]
async fn no_split_of_a_slow_stream_leaks_or_loses_anything() {
    let twice = "guards = [{ policy = 'redact', on = ['reply'], settings.kinds = ['email'], name = 'first' },
        { policy = 'redact', on = ['reply'], settings.kinds = ['card', 'iban', 'phone'] }]";
    for guards in [REDACT, twice] {
        let proxy = &Proxy::before(&puppet().await, guards).await;
        let check = async |seed: u64| {
            let mut random = fastrand::Rng::with_seed(seed);
            let chosen = [(); 2].map(|()| random.choice(SENTENCES).unwrap());
            let (said, masked): (String, String) = chosen.into_iter().unzip();
            // Some pause for longer than it takes for a chunk to be split.
            let (pauses, is_status) = (seed % 4 == 2, seed % 4 == 1);
            let (mut events, mut rest) = (vec![json!({ "task": task("SUBMITTED") })], &*said);
            while !rest.is_empty() {
                let piece;
                (piece, rest) = rest.split_at(
                    rest.ceil_char_boundary(random.usize(1..if pauses { 40 } else { 12 })),
                );
                events.push(match is_status {
                    true => status("WORKING", Some(piece)),
                    false => chunk("x", &[text(piece)], events.len() > 1, false),
                });
            }
            events.push(status("COMPLETED", None));
            let got = proxy.post(paced(&events, if pauses { 400 } else { 30 })).await.events();
            assert_eq!(String::from_iter(got.iter().map(words)), masked, "seed {seed}: {events:?}");
            let appends =
                got.iter().filter_map(|it| it["result"]["artifactUpdate"]["append"].as_bool());
            assert!(
                appends.enumerate().all(|(index, appends)| appends == (index > 0)),
                "seed {seed}"
            );
        };
        for first in [0, 20, 40, 60] {
            join_all((first..first + 20).map(&check)).await;
        }
    }
}

#[tokio::test]
async fn a_slow_stream_with_nothing_to_mask_keeps_its_events() {
    let proxy = Proxy::before(&puppet().await, REDACT).await;
    let chunks = ["Your or", "der has ship", "ped, and it is on its", " way."];
    let call =
        paced(&chunks.map(|it| chunk("x", &[text(it)], it != chunks[0], it == chunks[3])), 30);
    assert_eq!(proxy.post(&call).await.text, call["params"]["reply"].as_str().unwrap());
}

#[tokio::test]
async fn only_what_could_become_a_value_is_held_back() {
    let proxy = Proxy::before(&puppet().await, REDACT).await;
    let events = [
        json!({ "task": task("SUBMITTED") }),
        status("WORKING", Some("Looking up your order")),
        chunk("x", &[text("We told ana@example.com that your card is 4111 1111 ")], false, false),
    ];
    assert_has(&until_it_has(&proxy, &events[..2], "order").await, "Looking up your order");
    let got = until_it_has(&proxy, &events, "card").await;
    assert_has(&got, r#""We told [e-mail address] that your card is ""#);
    assert!(!got.contains("4111"), "{got}");
}

#[tokio::test]
async fn a_stream_may_be_longer_than_what_can_be_held() {
    let proxy =
        Proxy::before(&puppet().await, &format!("{REDACT}\n[limits]\nreply = '64KiB'")).await;
    let piece = "word ".repeat(200);
    let events = Vec::from_iter((0..300).map(|it| chunk("x", &[text(&piece)], it > 0, false)));
    let got = proxy.post(streaming(streamed(hello()), &events)).await.events();
    assert!(words(&got.into()) == piece.repeat(300));
}

#[tokio::test]
async fn slow_drafts_and_broken_off_numbers_do_not_leak() {
    let proxy = Proxy::before(&puppet().await, REDACT).await;
    let drafts = [15, 20, 24, 25].map(|length| &"It is 4111 1111 1111 1111"[..length]);
    let broken = ["It is 4111 1111 1111 111", "Sorry, that failed.", "Goodbye."];
    for (pieces, pace) in [(&drafts[..], 30), (&drafts, 400), (&broken, 30), (&broken, 400)] {
        let statuses = Vec::from_iter(pieces.iter().map(|it| status("WORKING", Some(it))));
        let chunks = Vec::from_iter(pieces.iter().map(|it| chunk("x", &[text(it)], false, false)));
        for events in [statuses, chunks] {
            let got = words(&proxy.post(paced(&events, pace)).await.events().into());
            assert!(got.contains("It is [") && !got.contains("11"), "{pace} {events:?}: {got}");
        }
    }
}

#[tokio::test]
async fn a_guard_that_never_asks_whether_text_is_unfinished_counts_it_once() {
    let proxy =
        with_unruly(&puppet().await, "guards = [{ policy = 'unruly', on = ['reply'] }]").await;
    let chunks = ["one ", "two ", "three"].map(|it| chunk("x", &[text(it)], it != "one ", false));
    let mut call = streaming(
        streamed(script(json!([["count", "replies", 1, 86400]]), &[text("hi")])),
        &chunks,
    );
    call["params"]["pace"] = 100.into();
    assert_eq!(words(&proxy.post(call).await.events().into()), r#"[{"Ok":1.0}]"#);
    assert_eq!(proxy.last_decision().await["guards"][0]["decisions"], 1);
}

#[tokio::test]
async fn a_chunk_is_split_when_its_artifact_pauses() {
    let proxy = Proxy::before(&puppet().await, REDACT).await;
    let events = [
        chunk("x", &[text("It is 4111 1111 ")], false, false),
        chunk("x", &[text("1111 1111.")], true, true),
    ];
    let got = proxy.post(paced(&events, 1000)).await.events();
    let describe = |it: &Value| {
        json!([
            words(it),
            it["result"]["artifactUpdate"]["append"],
            it["result"]["artifactUpdate"]["lastChunk"]
        ])
    };
    assert_eq!(
        Value::from_iter(got.iter().map(describe)),
        json!([["It is ", false, false], ["", true, false], ["[card number].", true, true]])
    );
}

#[tokio::test]
async fn a_later_guard_on_events_still_gets_whole_events() {
    let guards = "guards = [{ policy = 'redact', on = ['reply'], name = 'words' },
        { policy = 'redact', on = ['reply'], stream = 'events', settings.patterns = ['project bluebird'] }]";
    let proxy = Proxy::before(&puppet().await, guards).await;
    let events =
        [chunk("x", &[text("It is project bluebird")], false, false), status("COMPLETED", None)];
    assert_eq!(words(&proxy.post(paced(&events, 100)).await.events().into()), "It is [redacted]");
}

#[tokio::test]
async fn a_chunk_that_appends_replaces_no_earlier_one() {
    let proxy = Proxy::before(&puppet().await, REDACT).await;
    let pieces = ["Mail ana@example.com\n", "| --- | ", "| --- | --- |\n"];
    let events = pieces.map(|it| chunk("x", &[text(it)], it != pieces[0], false));
    let got = proxy.post(streaming(streamed(hello()), &events)).await.events();
    assert_eq!(words(&got.into()), "Mail [e-mail address]\n| --- | | --- | --- |\n");
}
