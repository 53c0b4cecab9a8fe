//! `rate-limit` counts each message once, and only if it goes on.

use std::time::SystemTime;

use crate::support::puppet::{answered, hello, puppet, task};
use crate::support::specialist::{repeating, specialist};
use crate::support::*;

/// An entry of `guards`, whose window does not end during a test.
fn limit(most: u32, more: &str) -> String {
    format!(
        "{{ policy = 'rate-limit', settings = {{ limit = {most}, per = 'all', window = '366d' }}{more} }}"
    )
}

/// The status and the remaining quota of each of these messages.
async fn spend(proxy: &Proxy, parts: &[Value]) -> Vec<(u16, String)> {
    let mut replies = Vec::new();
    for part in parts {
        let reply = proxy.send(std::slice::from_ref(part)).await;
        let remaining =
            reply.headers.get("ratelimit-remaining").map_or("", |it| it.to_str().unwrap());
        replies.push((reply.status, remaining.into()));
    }
    replies
}

fn two_then_none() -> Vec<(u16, String)> {
    vec![(200, "1".into()), (200, "0".into()), (429, "0".into())]
}

#[tokio::test]
async fn a_message_counts_once_and_gets_the_tighter_limits_headers() {
    let agent = Agent::text_only().await;
    for guards in [
        [limit(2, ""), limit(5, "")].join(","),
        [limit(5, ""), limit(2, "")].join(","),
        [limit(2, ", name = 'tight'"), limit(5, ", name = 'loose'")].join(","),
        limit(2, ", on = ['request', 'forward']"),
    ] {
        let proxy = Proxy::before(&agent, &format!("guards = [{guards}]")).await;
        assert_eq!(spend(&proxy, &[data(), data(), data()]).await, two_then_none(), "{guards}");
    }
}

#[tokio::test]
async fn a_failover_and_a_consultation_spend_no_more() {
    let (agent, (expert, _), (_socket, dead)) =
        (Agent::text_only().await, repeating(&["text/csv"]).await, closed_port());
    let (guards, table) = (format!("guards = [{}]", limit(2, "")), file("text/csv", b"a,b"));
    let members = format!(
        "agents.dead = {{ url = '{dead}', input_modes = ['text/plain'], protocol = '1.0' }}\nagents.m.url = '{}'",
        agent.url
    );
    for config in [
        format!("{members}\n[groups.a]\nagents = ['dead', 'm']\nfailover = true\n{guards}"),
        agent.config(&format!(
            "transcoders.file = 'ask'\n{guards}\n{}",
            specialist(&expert.url, "")
        )),
    ] {
        let proxy = Proxy::start(&config).await;
        assert_eq!(
            spend(&proxy, &[table.clone(), table.clone(), table.clone()]).await,
            two_then_none(),
            "{config}"
        );
    }
}

#[tokio::test]
async fn a_message_that_a_later_guard_refuses_spends_nothing() {
    let guards =
        [limit(2, ", on = ['request']"), "{ policy = 'redact', settings.files = 'refuse' }".into()];
    let proxy = Proxy::before(
        &Agent::accepting(&["*/*"]).await,
        &format!("guards = [{}]", guards.join(",")),
    )
    .await;
    let refused = file("text/csv", b"a,b");
    assert_eq!(
        spend(&proxy, &[refused.clone(), refused.clone(), refused]).await,
        vec![(200, String::new()); 3]
    );
    assert_eq!(spend(&proxy, &[data(), data(), data()]).await, two_then_none());
}

#[tokio::test]
async fn a_refusal_has_the_headers_of_the_limit_that_refused() {
    let none = "{ policy = 'rate-limit', settings = { limit = 0, per = 'all', window = '1s' } }";
    let proxy =
        Proxy::before(&Agent::text_only().await, &format!("guards = [{}, {none}]", limit(1, "")))
            .await;
    for _ in 0..2 {
        let reply = proxy.send(&[data()]).await;
        reply.assert_error(-32603, "the limit is 0");
        assert_eq!(
            ["ratelimit-remaining", "ratelimit-reset", "retry-after"].map(|it| reply.header(it)),
            ["0", "1", "1"]
        );
    }
}

#[tokio::test]
async fn a_month_ends_with_the_calendars() {
    let guards = format!("guards = [{}]", limit(9, "").replace("366d", "1month"));
    let proxy = Proxy::before(&Agent::text_only().await, &guards).await;
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let (before, reply, after) = (now(), proxy.send(&[data()]).await, now());
    let reset: u64 = reply.header("ratelimit-reset").parse().unwrap();
    let date = |at: u64| {
        humantime::format_rfc3339(SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(at))
            .to_string()
    };
    let end = (before + reset..=after + reset).find(|at| date(*at).ends_with("-01T00:00:00Z"));
    assert!(end.is_some() && reset <= 31 * 86_400, "{reset}");
    let counter = proxy.api("state?scope=agents.a/guards/rate-limit").await["entries"][0].take();
    assert!(counter["expires_ms"].as_u64() >= end.map(|it| it * 1000), "{counter}");
}

#[tokio::test]
async fn settings_that_could_not_work_at_their_place_are_refused() {
    let agent = Agent::text_only().await;
    for (more, cause) in [
        (
            "guards = [{ policy = 'rate-limit', settings.limit = 5 }]",
            "needs [auth] to tell callers apart",
        ),
        (
            "[groups.g]\nagents = ['a']\npolicy = 'semantic'\nsettings.default = 'b'",
            "which is none of a",
        ),
        ("policy = 'adaptive'", "`metric` must say"),
    ] {
        assert_has(
            &Folder::with(&[("modalgate.toml", &agent.config(more))]).refusal("check").await,
            cause,
        );
    }
}

#[tokio::test]
async fn every_artifact_of_a_reply_counts() {
    let guard = limit(1000, ", on = ['reply']").replace("per =", "of = 'bytes', per =");
    let proxy = Proxy::before(&puppet().await, &format!("guards = [{guard}, {guard}]")).await;
    let mut done = task("COMPLETED");
    let artifact =
        |id: &str, bytes| json!({ "artifactId": id, "parts": [text(&"x".repeat(bytes))] });
    done["artifacts"] = json!([artifact("1", 900), artifact("2", 1)]);
    let call = answered(hello(), json!({ "task": done }));
    assert_eq!(proxy.post(&call).await.header("ratelimit-remaining"), "99");
    proxy.post(&call).await.assert_error(-32603, "the limit is 1000 bytes");
}
