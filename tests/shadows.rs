//! A shadow policy decides too, and changes nothing.

use crate::support::*;

on_both_stores!(the_report_shows_where_a_shadow_disagrees);

async fn the_report_shows_where_a_shadow_disagrees(store: Store) {
    let proxy = store.proxy(&Agent::text_only().await.config("shadow = 'text-bottleneck'")).await;
    for part in [text("hi"), data(), data(), file("application/zip", b"PK")] {
        assert_eq!(proxy.send(std::slice::from_ref(&part)).await.received(), &[part]);
    }
    let printed = eventually("all four are compared", async || {
        Some(proxy.command(&["experiment", "shadows"]).await.1)
            .filter(|it| it.contains("of 4 messages"))
    })
    .await;
    for expected in
        ["on 3 of 4", "2  data: native → transcode", "1  forwarded → refused for its content"]
    {
        assert_has(&printed, expected);
    }
}

#[tokio::test]
async fn a_shadow_that_never_answers_holds_up_no_reply() {
    let agent = Agent::text_only().await;
    let proxy = guests::with_unruly(&agent, "shadow = 'unruly'\npolicy_timeout = '1h'").await;
    for order in ["trap", "sleep", "loop", "loop"] {
        assert_eq!(proxy.post(guests::order(order, None, &[data()])).await.received(), &[data()]);
    }
    until("the trap is reported", async || {
        proxy.api("shadows").await.to_string().contains("forwarded → failed")
    })
    .await;
}
