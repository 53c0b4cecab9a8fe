//! Tests that drive the real `modalgate` executable. `scripts/test` installs what they need.
#![expect(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod support;

mod admin;
mod assignment;
mod authentication;
mod authoring;
mod bad_input;
mod bundled_policies;
mod cards;
mod cases;
mod commands;
mod comparisons;
mod consultations;
mod dashboard;
mod documents;
mod evaluation;
mod examples;
mod fairness;
mod faults;
#[cfg(not(feature = "media"))]
mod features;
mod feedback;
mod generations;
mod groups;
mod guards;
mod host_functions;
mod images;
mod languages;
mod layout;
mod memory;
mod openai;
mod overload;
mod ownership;
mod probe;
mod proxying;
mod push;
mod records;
mod releases;
mod reload;
mod replay;
mod reply_guards;
mod reports;
mod sandbox;
mod sdk;
mod shadows;
mod speech;
mod streams;
mod support_desk;
mod tls;
mod traces;
mod translation;
mod url_parts;
