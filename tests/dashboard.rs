//! The dashboard, in a real browser.

use crate::support::browser::Browser;
use crate::support::experiment::split;
use crate::support::*;

const MARKUP: &str = "<img src=x onerror=alert(1)><b>hi</b>";

#[tokio::test]
async fn it_shows_the_proxy_live_and_keeps_callers_text_as_text() {
    let proxy = Proxy::start(&split(&Agent::accepting(&["audio/wav"]).await, 1, 1)).await;
    let browser = Browser::open(&proxy.admin).await;
    for expected in ["Too early to say", "No messages yet", "audio/wav"] {
        browser.wait_for(expected).await;
    }

    for (unit, arm) in proxy.arms(120).await.iter().enumerate() {
        proxy
            .feedback(
                json!({ "unit": unit.to_string(), "metric": "solved", "value": arm == "native" }),
            )
            .await;
    }
    proxy.feedback(json!({ "unit": "0", "metric": format!("m{MARKUP}"), "value": 1 })).await;
    let mut note = file("text/plain", b"hello");
    note["filename"] = format!("f{MARKUP}").into();
    proxy.send(&[note]).await;
    proxy.write("policies/broken.wasm", "oops");

    let digest = &sha256(&guests::bundled("priority-threshold"))[..12];
    for expected in [
        "native beats text",
        &format!("m{MARKUP}"),
        &format!("f{MARKUP}"),
        digest,
        "not a WebAssembly file",
    ] {
        browser.wait_for(expected).await;
    }
    let count = async |selector: &str| {
        browser.evaluate(&format!("document.querySelectorAll({selector:?}).length")).await
    };
    assert_eq!((count("svg").await, count("polygon.band").await), (json!(3), json!(2)));
    assert_eq!(count("img, b").await, 0);
    let foreign =
        "performance.getEntriesByType('resource').filter(it => !it.name.startsWith(origin))";
    assert_eq!((browser.evaluate(foreign).await, browser.errors().await), (json!([]), json!([])));
}

#[tokio::test]
async fn it_asks_for_the_token() {
    let config = Agent::text_only().await.config("[admin]\ntoken = { file = 'token' }");
    let proxy = Proxy::start_with(&config, &[("token", b"s3cret")]).await;
    let browser = Browser::open(&proxy.admin).await;
    browser.wait_for("Enter the admin token").await;
    browser.enter("#token", "s3cret").await;
    browser.wait_for("capability-only@").await;
}
