//! Exports spans over OTLP, as OpenTelemetry's own environment variables say.

use anyhow::{Context, Result, ensure};
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;

use super::trace::TRACER;
use crate::config::HttpUrl;

const NAME: &str = env!("CARGO_PKG_NAME");

/// None unless an endpoint is set. It blocks, and so does the provider's `shutdown`.
pub fn start() -> Result<Option<SdkTracerProvider>> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let setting = |name: &str| {
        let names = ["TRACES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{name}"));
        names.into_iter().find_map(|name| Some((variable(&name)?, name)))
    };
    let is =
        |name: &str, value: &str| variable(name).is_some_and(|it| it.eq_ignore_ascii_case(value));
    let is_off = is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none");
    let Some((endpoint, name)) = setting("ENDPOINT").filter(|_| !is_off) else { return Ok(None) };
    endpoint.parse::<HttpUrl>().map_err(anyhow::Error::msg).context(name)?;
    if let Some((protocol, name)) = setting("PROTOCOL") {
        ensure!(
            protocol == "http/protobuf",
            "{name} must be http/protobuf, which collectors take on port 4318"
        );
    }

    let exporter = SpanExporter::builder().with_http().build().context("cannot export spans")?;
    let mut service = Resource::builder().build();
    if service
        .get(&"service.name".into())
        .is_none_or(|it| it.as_str().starts_with("unknown_service"))
    {
        service = Resource::builder().with_service_name(NAME).build();
    }
    let provider =
        SdkTracerProvider::builder().with_resource(service).with_batch_exporter(exporter).build();
    TRACER.get_or_init(|| provider.tracer(NAME));
    Ok(Some(provider))
}
