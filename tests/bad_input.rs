//! Requests that are refused before any agent sees them.

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

fn with_part(part: &str) -> String {
    message(&[text("first"), "PART".into()]).to_string().replace("\"PART\"", part)
}

#[tokio::test]
async fn a_bad_request_gets_an_error_that_names_the_cause_and_never_reaches_the_agent() {
    let agent = Agent::accepting(&["*/*"]).await;
    let proxy = Proxy::before(&agent, "").await;
    let hello = message(&[text("hi")]);
    let cases = [
        (String::new(), -32700, "expected a value"),
        (r#"{"jsonrpc":"2.0","#.into(), -32700, "malformed JSON"),
        (format!("{hello}{hello}"), -32700, "expected the end"),
        (with_part(&format!(r#"{{"data":{}}}"#, "[".repeat(100_000))), -32700, "nesting"),
        (json!([hello]).to_string(), -32600, "batches"),
        (
            hello.to_string().replace(r#""id""#, r#""method":"GetTask","id""#),
            -32600,
            "`method` is given twice",
        ),
        (call("message/post", hello["params"].clone()).to_string(), -32601, "message/post"),
        (call("GetTask", hello["params"].clone()).to_string(), -32602, "takes no message"),
        (call("SendMessage", json!({})).to_string(), -32602, "`params.message` is missing"),
        (message(&[]).to_string(), -32602, "no parts"),
        (message(&vec![text("x"); 1025]).to_string(), -32602, "limit of 1024 parts"),
        (with(hello.clone(), "Parts", json!([])).to_string(), -32602, "ambiguous"),
        (with_part("{}"), -32602, "part 1: it holds none"),
        (with_part(r#"{"raw":"!!!!"}"#), -32602, "part 1: `raw` is not valid base64"),
        (with_part(r#"{"text":"a","raw":"AAAA"}"#), -32602, "both `text` and `raw`"),
        (with_part(r#"{"text":"a","te\u0078t":"b"}"#), -32602, "`text` is given twice"),
        (
            with_part(r#"{"raw":"AAAA","mediaType":"a/b","media_type":"c/d"}"#),
            -32602,
            "`mediaType` is given twice",
        ),
        (with_part(r#"{"kind":"file","file":{"bytes":"AAAA"}}"#), -32602, "older A2A version"),
        (with_part(r#"{"type":"file","data":"AAAA"}"#), -32602, "older A2A version"),
        (
            with_part(&file("text/plain", &media::speech()).to_string()),
            -32005,
            "those of audio/wav",
        ),
    ];
    for (body, code, cause) in cases {
        let reply = proxy.post(body).await;
        reply.assert_error(code, cause);
        assert!(code <= -32700 || code == -32600 || reply.json["id"] == "call-1", "{reply:?}");
    }

    let headers = [
        (("a2a-version", "0.3"), -32009, "A2A-Version: 1.0"),
        (("modalgate-priority", "NaN"), -32602, "Modalgate-Priority"),
        (("content-encoding", "gzip"), -32600, "uncompressed"),
    ];
    for (header, code, cause) in headers {
        proxy.post_with(&hello, &[header]).await.assert_error(code, cause);
    }
    let from_a_page = [("origin", "https://example.com"), ("content-type", "text/plain")];
    assert_eq!(proxy.post_with(&hello, &from_a_page).await.status, 415);
    assert!(agent.calls().is_empty());
}

#[tokio::test]
async fn unknown_agents_paths_and_verbs_are_refused() {
    let proxy = Proxy::before(&Agent::text_only().await, "").await;
    let post =
        async |path: &str| Reply::to(proxy.request(path).json(&message(&[text("hi")]))).await;
    let reply = post("nobody").await;
    reply.assert_error(-32600, "no agent named \"nobody\"");
    assert_eq!((reply.status, &reply.json["id"]), (404, &json!("call-1")));
    assert_eq!(post("a/message:post").await.status, 404);
    assert_eq!(proxy.get("/").await.status, 404);
    assert_eq!(proxy.get("/agents/a").await.header("allow"), "POST");
}

#[tokio::test]
async fn an_oversized_or_stalled_body_is_refused_however_it_is_sent() {
    let limits = "[limits]\nbody = '1MiB'\nread_timeout = '2s'";
    let proxy = Proxy::before(&Agent::text_only().await, limits).await;
    let large = "x".repeat(20 << 20);
    let cases = [
        ("content-length: 99999999999\r\nexpect: 100-continue", String::new(), "413"),
        (&*format!("content-length: {}", large.len()), large.clone(), "413"),
        ("transfer-encoding: chunked", format!("{:x}\r\n{large}\r\n0\r\n\r\n", large.len()), "413"),
        ("content-length: 100", "{".into(), "408"),
    ];
    for (header, body, status) in cases {
        // Like most clients, this one writes everything before it reads.
        let mut stream =
            tokio::net::TcpStream::connect(proxy.url.replace("http://", "")).await.unwrap();
        let request = format!("POST /agents/a HTTP/1.1\r\nhost: x\r\n{header}\r\n\r\n{body}");
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut line = [0; 12];
        stream.read_exact(&mut line).await.unwrap();
        assert_eq!(String::from_utf8_lossy(&line), format!("HTTP/1.1 {status}"));
    }
    proxy.send(&[text(&large)]).await.assert_error(-32600, "1.0 MiB (limits.body)");
}
