//! A build without default features routes as any other, and says which feature it lacks.

use crate::support::*;

#[tokio::test]
async fn text_files_and_data_are_still_turned_into_text() {
    let proxy = Proxy::before(&Agent::text_only().await, "policy = 'text-bottleneck'").await;
    assert_eq!(proxy.transcript(file("text/csv", b"a,b")).await, "a,b");
    assert_eq!(proxy.transcript(data()).await, r#"{"order":7}"#);
}

#[tokio::test]
async fn a_part_that_needs_a_feature_is_not_forwarded_and_the_error_names_the_feature() {
    let agent = Agent::text_only().await;
    let proxy = Proxy::before(&agent, "").await;
    for (part, feature) in [
        (file("audio/wav", &media::speech()), "`models`"),
        (file("image/png", &media::screenshot()), "`models`"),
        (file("application/pdf", b"%PDF-1.7"), "`media`"),
    ] {
        proxy.send(&[part]).await.assert_error(-32603, feature);
    }
    assert!(agent.calls().is_empty());
}

#[tokio::test]
async fn commands_name_the_feature_too() {
    let folder = Folder::with(&[("modalgate.toml", &Agent::text_only().await.config(""))]);
    let warnings = folder.json("check").await["warnings"].to_string();
    assert_has(&warnings, "feature `models`");
    assert_has(&warnings, "cannot read PDFs");
    for command in ["demo --exit", "models pull audio"] {
        assert_has(&folder.refusal(command).await, "feature `models`");
    }
}
