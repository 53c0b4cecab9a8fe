//! Spans for OpenTelemetry. With no exporter there are none, and the caller's trace context
//! passes to the agent like any other header.

use std::collections::HashMap;
use std::sync::OnceLock;

use http::HeaderMap;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracer;

const HEADERS: [&str; 2] = ["traceparent", "tracestate"];

pub static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// It ends when the last clone is dropped, unless it has been ended before.
#[derive(Clone, Default)]
pub struct Span(Option<Context>);

impl Span {
    /// Continues the caller's trace, or starts one.
    pub fn of_call(headers: &HeaderMap) -> Self {
        // A header that is given twice counts as one list.
        let joined = |name: &str| {
            let values = headers.get_all(name).iter().filter_map(|value| value.to_str().ok());
            (name.to_owned(), Vec::from_iter(values).join(","))
        };
        let parent = || TraceContextPropagator::new().extract(&HashMap::from(HEADERS.map(joined)));
        Self(TRACER.get().map(|_| parent())).start("call", SpanKind::Server)
    }

    pub fn child(&self, name: &'static str) -> Self {
        self.start(name, SpanKind::Internal)
    }

    /// For a call to another service.
    pub fn outgoing(&self, name: &'static str) -> Self {
        self.start(name, SpanKind::Client)
    }

    fn start(&self, name: &'static str, kind: SpanKind) -> Self {
        Self(self.0.as_ref().zip(TRACER.get()).map(|(parent, tracer)| {
            Context::new().with_span(
                tracer.span_builder(name).with_kind(kind).start_with_context(tracer, parent),
            )
        }))
    }

    pub fn is_recording(&self) -> bool {
        self.0.is_some()
    }

    pub fn set(&self, key: &'static str, value: &str) {
        if let Some(context) = &self.0 {
            context.span().set_attribute(KeyValue::new(key, value.to_owned()));
        }
    }

    /// `error` is one of a fixed set of reasons, since a message may quote a caller.
    pub fn end(&self, error: Option<&'static str>) {
        let Some(context) = &self.0 else { return };
        if let Some(reason) = error {
            self.set("error.type", reason);
            context.span().set_status(Status::error(reason));
        }
        context.span().end();
    }

    /// Makes this span the parent of whatever gets these headers.
    pub fn inject(&self, headers: &mut HeaderMap) {
        let Some(context) = &self.0 else { return };
        let mut values = HashMap::new();
        TraceContextPropagator::new().inject_context(context, &mut values);
        for name in HEADERS {
            match values.remove(name).filter(|it| !it.is_empty()).and_then(|it| it.try_into().ok())
            {
                Some(value) => headers.insert(name, value),
                None => headers.remove(name),
            };
        }
    }
}
