//! W3C trace context, and spans over OTLP.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::routing::post;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;

use crate::support::specialist::{repeating, specialist};
use crate::support::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "b7ad6b7169203331";

async fn traced(proxy: &Proxy, flags: &str) -> Reply {
    let parent = format!("00-{TRACE}-{CALLER}-{flags}");
    let call = message(&[text("hush"), file("text/csv", b"hush")]);
    proxy.post_with(call, &[("traceparent", &parent), ("tracestate", "own=1")]).await
}

#[tokio::test]
async fn with_no_exporter_the_context_passes_as_it_came() {
    let agent = Agent::text_only().await;
    traced(&Proxy::before(&agent, "").await, "01").await;
    let headers = &agent.calls()[0].headers;
    assert_eq!(
        [&headers["traceparent"], &headers["tracestate"]],
        [&*format!("00-{TRACE}-{CALLER}-01"), "own=1"]
    );
}

#[tokio::test]
async fn a_call_is_a_tree_of_spans_under_the_callers_and_they_are_flushed_at_a_stop() {
    let exported = Arc::new(Mutex::new(Vec::new()));
    let kept = exported.clone();
    let collect = post(async move |body: Bytes| {
        let batches = ExportTraceServiceRequest::decode(body).unwrap().resource_spans;
        kept.lock()
            .unwrap()
            .extend(batches.into_iter().flat_map(|it| it.scope_spans).flat_map(|it| it.spans));
    });
    let collector = serve(axum::Router::new().route("/v1/traces", collect)).await;
    let (agent, (expert, _)) = (Agent::text_only().await, repeating(&[]).await);
    let folder = tempfile::tempdir().unwrap();
    let config =
        agent.config(&format!("transcoders = {{ file = 'ask' }}\n{}", specialist(&expert.url, "")));
    std::fs::write(folder.path().join("modalgate.toml"), config).unwrap();
    let mut proxy =
        Proxy::launch(folder.into(), modalgate().env("OTEL_EXPORTER_OTLP_ENDPOINT", collector))
            .await;

    let reply = traced(&proxy, "01").await;
    traced(&proxy, "00").await;
    proxy.signal("TERM");
    eventually("it exits", async || proxy.process.try_wait().unwrap()).await;

    let spans = exported.lock().unwrap().clone();
    let path = |index: usize| {
        let above = |span: &&Span| spans.iter().find(|it| it.span_id == span.parent_span_id);
        Vec::from_iter(std::iter::successors(Some(&spans[index]), above).map(|it| &*it.name))
            .join(" < ")
    };
    let mut paths = Vec::from_iter((0..spans.len()).map(path));
    paths.sort();
    let within = "consultation < transcoder < call";
    let expected = [
        "agent < call",
        &format!("agent < {within}"),
        "call",
        within,
        "policy < call",
        &format!("policy < {within}"),
        "transcoder < call",
        &format!("transcoder < {within}"),
    ];
    assert_eq!(paths, expected);
    assert!(spans.iter().all(|span| hex::encode(&span.trace_id) == TRACE));
    let call = spans.iter().find(|span| span.name == "call").unwrap();
    assert_eq!(hex::encode(&call.parent_span_id), CALLER);
    assert!(
        format!("{call:?}").contains(reply.request_id()) && !format!("{spans:?}").contains("hush")
    );

    let own =
        spans.iter().find(|it| it.name == "agent" && it.parent_span_id == call.span_id).unwrap();
    let headers = &agent.calls()[0].headers;
    let parent = format!("00-{TRACE}-{}-01", hex::encode(&own.span_id));
    assert_eq!([&headers["traceparent"], &headers["tracestate"]], [&*parent, "own=1"]);
    assert!(agent.calls()[1].headers["traceparent"].as_bytes().ends_with(b"-00"));
}
