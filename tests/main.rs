//! Tests that drive the real `modalgate` executable. `scripts/test` installs what they need.
#![expect(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod support;

mod admin;
mod bad_input;
mod bundled_policies;
mod cards;
mod commands;
mod documents;
mod images;
mod openai;
mod proxying;
mod reload;
mod sandbox;
mod sdk;
mod speech;
mod streams;
mod url_parts;
