//! The least that Envoy must do to route by modality: hold a call, and read each part's type.
//!
//! One instance serves all of a worker's calls and records nothing. The types go back in the
//! reply's `part-types` header, so that the benchmark can tell that the filter ran.

use std::borrow::Cow;

use proxy_wasm::traits::{Context, HttpContext};
use proxy_wasm::types::Action;
use serde::Deserialize;
use serde::de::IgnoredAny;

proxy_wasm::main! {{
    proxy_wasm::set_http_context(|_, _| Box::new(Filter::default()));
}}

#[derive(Deserialize)]
struct Call<'a> {
    #[serde(borrow)]
    params: Params<'a>,
}

#[derive(Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    message: Message<'a>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    parts: Vec<Part<'a>>,
}

/// No field holds a payload, so serde_json skips them without copying or decoding.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(borrow, default)]
    media_type: Cow<'a, str>,
    text: Option<IgnoredAny>,
    data: Option<IgnoredAny>,
}

impl Part<'_> {
    fn media_type(&self) -> &str {
        match &*self.media_type {
            "" if self.text.is_some() => "text/plain",
            "" if self.data.is_some() => "application/json",
            "" => "application/octet-stream",
            declared => declared,
        }
    }
}

fn part_types(body: &[u8]) -> serde_json::Result<String> {
    let call: Call = serde_json::from_slice(body)?;
    let types: Vec<_> = call.params.message.parts.iter().map(Part::media_type).collect();
    Ok(types.join(","))
}

#[derive(Default)]
struct Filter {
    types: Option<String>,
}

impl Context for Filter {}

impl HttpContext for Filter {
    fn on_http_request_headers(&mut self, _: usize, end_of_stream: bool) -> Action {
        // The parts could not change the route once the headers had gone to the agent.
        if end_of_stream { Action::Continue } else { Action::Pause }
    }

    fn on_http_request_body(&mut self, size: usize, end_of_stream: bool) -> Action {
        // Envoy does the buffering, so the body is copied into the instance only once.
        if !end_of_stream {
            return Action::Pause;
        }
        self.types = self.get_http_request_body(0, size).and_then(|body| part_types(&body).ok());
        if self.types.is_none() {
            // wrk counts this status, so a run cannot pass on bodies that were not read.
            self.send_http_response(400, Vec::new(), None);
            return Action::Pause;
        }
        Action::Continue
    }

    fn on_http_response_headers(&mut self, _: usize, _: bool) -> Action {
        if let Some(types) = &self.types {
            self.add_http_response_header("part-types", types);
        }
        Action::Continue
    }
}
