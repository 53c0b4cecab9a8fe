//! What the bundled policies decide.

use std::collections::BTreeMap;

use crate::support::media::{OCR, SHOWN, SPOKEN};
use crate::support::*;

#[tokio::test]
async fn the_papers_traffic_gets_the_papers_routing_profile() {
    let agents = [
        ("voice", Agent::accepting(&["voice"]).await),
        ("vision", Agent::accepting(&["image"]).await),
        ("text", Agent::accepting(&["text"]).await),
    ];
    let (speech, screenshot) =
        (file("audio/wav", &media::speech()), file("image/png", &media::screenshot()));
    // With the 58 messages that hold only text, there are 138 text parts.
    let traffic = [
        ("voice", Some((&speech, SPOKEN)), 40),
        ("vision", Some((&screenshot, SHOWN)), 28),
        ("text", Some((&screenshot, SHOWN)), 12),
        ("text", None, 58),
    ];
    let expected = [
        (
            "capability-only",
            vec![
                (("text", "transcode"), 12),
                (("vision", "native"), 28),
                (("voice", "native"), 40),
            ],
        ),
        (
            "text-bottleneck",
            vec![
                (("text", "transcode"), 12),
                (("vision", "transcode"), 28),
                (("voice", "transcode"), 40),
            ],
        ),
    ];

    for (policy, expected) in expected {
        let tables = agents.iter().map(|(name, agent)| {
            format!("[agents.{name}]\nurl = {:?}\npolicy = {policy:?}\n", agent.url)
        });
        let proxy = Proxy::start(&(tables.collect::<String>() + OCR)).await;
        let (mut profile, mut texts) = (BTreeMap::new(), 0);
        for (agent, media, count) in traffic {
            for index in 0..count {
                let words = text(&format!("Task {index} for «{agent}»"));
                let parts: Vec<Value> = [words.clone()]
                    .into_iter()
                    .chain(media.map(|(part, _)| part.clone()))
                    .collect();
                let reply = Reply::to(proxy.request(agent).json(&message(&parts))).await;
                texts += usize::from(reply.received()[0] == words);
                let Some((sent, content)) = media else { continue };
                let action = if reply.received()[1] == *sent { "native" } else { "transcode" };
                if action == "transcode" {
                    assert_has(reply.received()[1]["text"].as_str().unwrap(), content);
                }
                assert_eq!(reply.actions(), format!("native,{action}"));
                *profile.entry((agent, action)).or_insert(0) += 1;
            }
        }
        assert_eq!((Vec::from_iter(profile), texts), (expected, 138), "{policy}");
    }
}

#[tokio::test]
async fn capability_only_leaves_alone_what_it_cannot_improve() {
    let proxy = Proxy::before(&Agent::text_only().await, "").await;
    let parts = [
        data(),
        file("application/zip", b"PK"),
        file("video/mp4", b"...."),
        file("text/plain", b"a"),
    ];
    assert_eq!(proxy.send(&parts).await.received(), &parts);
}

#[tokio::test]
async fn text_bottleneck_refuses_what_it_cannot_turn_into_text() {
    let agent = Agent::accepting(&["*/*"]).await;
    let proxy = Proxy::before(&agent, "policy = 'text-bottleneck'").await;
    proxy
        .send(&[text("a"), file("application/zip", b"PK")])
        .await
        .assert_error(-32005, "part 1 (application/zip)");
    assert!(agent.calls().is_empty());
    assert_eq!(proxy.transcript(data()).await, r#"{"order":7}"#);
}

#[tokio::test]
async fn priority_threshold_reads_the_header_then_the_message_then_the_request() {
    let more =
        "policy = 'priority-threshold'\nsettings = { threshold = 0.75, default_priority = 0.1 }";
    let proxy = Proxy::before(&Agent::accepting(&["text/csv"]).await, more).await;
    let cases = [
        ("", json!(null), json!(null), "transcode"),
        ("", json!(null), json!(0.75), "native"),
        ("", json!("0.74"), json!(1), "transcode"),
        ("", json!("HIGH"), json!("low"), "native"),
        ("medium", json!("critical"), json!(1), "transcode"),
        ("urgent", json!(0), json!(0), "native"),
    ];
    for (header, of_message, of_request, action) in cases {
        let parts = [text("a"), data(), file("text/csv", b"a,b"), file("text/markdown", b"# a")];
        let mut call = with(message(&parts), "metadata", json!({ "priority": of_message }));
        call["params"]["metadata"] = json!({ "priority": of_request });
        let reply = proxy.post_with(&call, &[("modalgate-priority", header)]).await;
        assert_eq!(reply.actions(), format!("native,native,{action},transcode"), "{header} {call}");
    }
}

#[tokio::test]
async fn those_with_cases_pass_them() {
    for name in ["adaptive", "capability-only", "rate-limit", "redact", "semantic"] {
        let cases =
            std::fs::read_to_string(in_repository(&format!("policies/{name}/cases.toml"))).unwrap();
        let printed = Folder::with(&[("cases.toml", &cases)])
            .run(&format!("policy test {name} --timeout=5s"))
            .await
            .1;
        assert_has(&printed, &format!("{} passed, 0 failed", cases.matches("[[cases]]").count()));
    }
}
