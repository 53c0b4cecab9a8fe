//! Tests that drive the real `modalgate` executable. `scripts/test` installs what they need.
#![expect(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod support;

mod admin;
mod assignment;
mod bad_input;
mod bundled_policies;
mod cards;
mod commands;
mod dashboard;
mod documents;
mod feedback;
mod images;
mod openai;
mod proxying;
mod records;
mod reload;
mod reports;
mod sandbox;
mod sdk;
mod shadows;
mod speech;
mod streams;
mod url_parts;
