//! Parts given by URL, from a file server on loopback.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::body::Body;
use axum::extract::RawQuery;
use axum::response::Redirect;
use axum::routing::get;

use crate::support::*;

/// Gives the server's URL by address, and how often its notes were read.
async fn files() -> (String, Arc<AtomicUsize>) {
    let reads = Arc::new(AtomicUsize::new(0));
    let counter = reads.clone();
    let endless =
        || futures_util::stream::repeat_with(|| Ok::<_, std::io::Error>("x".repeat(4096)));
    let routes = Router::new()
        .route(
            "/notes.md",
            get(async move || (counter.fetch_add(1, Ordering::SeqCst), "# Notes").1),
        )
        .route(
            "/moved.md",
            get(async |RawQuery(to): RawQuery| {
                Redirect::temporary(&to.unwrap_or("/moved.md".into()))
            }),
        )
        .route("/endless.md", get(async move || Body::from_stream(endless())))
        .route("/silent.md", get(std::future::pending::<()>))
        .route(
            "/export",
            get(([("content-type", "text/csv; charset=latin1")], b"caf\xE9,12".to_vec())),
        )
        .route("/login", get(axum::response::Html("<h1>Sign in</h1>")))
        .route("/recording", get(media::speech()))
        .route("/speech.md", get(media::speech()));
    (serve(routes).await, reads)
}

fn link(url: String) -> Value {
    json!({ "url": url })
}

#[tokio::test]
async fn a_url_is_fetched_only_to_be_transcoded() {
    let (url, reads) = files().await;
    let part = [link(format!("{url}/notes.md"))];
    let listed = "[limits]\nfetch_hosts = ['127.0.0.1']";
    let capable = Proxy::before(&Agent::accepting(&["text/markdown"]).await, listed).await;
    assert_eq!(capable.send(&part).await.received(), &part);
    assert_eq!(reads.load(Ordering::SeqCst), 0);

    let proxy = Proxy::before(&Agent::text_only().await, listed).await;
    assert_eq!(proxy.transcript(link(format!("{url}/moved.md?/notes.md"))).await, "# Notes");
}

#[tokio::test]
async fn a_link_of_no_known_type_is_read_as_it_is_served_or_else_said_to_be_unread() {
    let (url, _) = files().await;
    let listed = "[limits]\nfetch_hosts = ['127.0.0.1']";
    let proxy = Proxy::before(&Agent::text_only().await, listed).await;
    assert_eq!(proxy.transcript(link(format!("{url}/export?sig=abc"))).await, "café,12");
    for (path, why) in [
        ("recording", "it is audio/wav, which the part does not say"),
        ("login", "it is text/html, which the part does not say"),
        ("gone", "its URL was not fetched: the server answered HTTP 404 Not Found"),
    ] {
        let text = proxy.transcript(link(format!("{url}/{path}"))).await;
        assert_eq!(text, format!("{url}/{path}\n(This link was not read: {why}.)"));
    }
    let listener = Proxy::before(&Agent::accepting(&["audio/wav"]).await, listed).await;
    let part = [link(format!("{url}/recording"))];
    assert_eq!(listener.send(&part).await.received(), &part);
}

#[tokio::test]
async fn an_unlisted_private_host_is_refused_by_address_by_name_and_after_a_redirect() {
    let (url, reads) = files().await;
    let by_name = url.replace("127.0.0.1", "localhost");
    let proxy = Proxy::before(&Agent::text_only().await, "").await;
    for url in [&url, &by_name] {
        proxy
            .send(&[link(format!("{url}/notes.md"))])
            .await
            .assert_error(-32602, "not a public address");
    }
    let proxy =
        Proxy::before(&Agent::text_only().await, "[limits]\nfetch_hosts = ['localhost']").await;
    let redirected = link(format!("{by_name}/moved.md?{url}/notes.md"));
    proxy.send(&[redirected]).await.assert_error(-32602, "127.0.0.1 is not a public address");
    assert_eq!(reads.load(Ordering::SeqCst), 0);
    assert_eq!(proxy.transcript(link(format!("{by_name}/notes.md"))).await, "# Notes");
}

#[tokio::test]
async fn a_fetch_is_bounded_and_its_content_checked() {
    let (url, _) = files().await;
    let limits = "[limits]\nfetch_hosts = ['127.0.0.1']\nbody = '1MiB'\nfetch_timeout = '3s'";
    let proxy = Proxy::before(&Agent::text_only().await, limits).await;
    let cases = [
        ("endless", -32602, "larger than the limit of 1.0 MiB"),
        ("silent", -32602, "timed out"),
        ("moved", -32602, "redirects more than 5 times"),
        ("absent", -32602, "HTTP 404"),
        ("speech", -32005, "those of audio/wav"),
    ];
    for (name, code, cause) in cases {
        proxy.send(&[link(format!("{url}/{name}.md"))]).await.assert_error(code, cause);
    }
    let local = link(format!("file://{}", proxy.path("notes.md").display()));
    proxy.send(&[local]).await.assert_error(-32602, "must be http or https");
}
