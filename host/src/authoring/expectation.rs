//! What a case expects of a policy, and how an answer differs from it.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::case_env::WrittenCount;
use crate::a2a::part::Part;
use crate::config::to_json;
use crate::policy::{Action, Decision, Options, PolicyInput, Quota, RefusalKind};

const ACTIONS: [&str; 6] = ["native", "transcode", "replace", "rewrite", "omit", "answer"];

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expectation {
    /// Each an action's name, or a table of the name and what the action holds.
    actions: Option<Vec<toml::Value>>,
    agent: Option<String>,
    reject: Option<Rejection>,
    /// Text that the plan's reason, or the refusal's message, must hold.
    reason: Option<String>,
    invalid_settings: Option<bool>,
    /// In each of these three, what is left out is not compared, and `false` stands for none.
    options: toml::Table,
    reply_headers: toml::Table,
    state: toml::Table,
    metrics: BTreeMap<String, f64>,
    counts: Vec<WrittenCount>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Rejection {
    Content,
    Forbidden,
    Overloaded,
}

/// A decision in the words of an expectation.
pub fn describe(
    input: &PolicyInput,
    decision: &Decision,
    reply_headers: Option<&HeaderMap>,
    metrics: &BTreeMap<String, f64>,
    (state, counts): (Value, Value),
) -> Value {
    let action = |action: &Action| match action {
        Action::Native | Action::Convert(_) | Action::Mask(_) | Action::Omit | Action::Answer => {
            json!(action.name())
        }
        Action::Transcode(text) | Action::Replace(text) => json!({ action.name(): text }),
        Action::Rewrite(parts) => json!({ action.name(): describe_parts(parts) }),
    };
    let mut answer = match decision {
        Decision::Forward(plan) => json!({
            "agent": input.candidates[plan.agent].name,
            "actions": plan.actions.iter().map(action).collect::<Value>(),
            "reason": plan.reason,
            "options": plan.options.as_deref().map(describe_options),
        }),
        Decision::Reject(refusal) => {
            let kind = match refusal.kind {
                RefusalKind::Content => "content",
                RefusalKind::Forbidden => "forbidden",
                RefusalKind::Overloaded => "overloaded",
            };
            json!({ "reject": kind, "reason": refusal.message })
        }
    };
    answer["reply_headers"] = reply_headers.map(describe_headers).into();
    (answer["state"], answer["counts"]) = (state, counts);
    answer["metrics"] = json!(metrics);
    answer
}

fn describe_options(options: &Options) -> Value {
    let Options {
        answer,
        convert,
        fields,
        headers,
        label,
        mask,
        probability,
        quota,
        release,
        retry,
    } = options;
    let headers = Some(headers).filter(|it| !it.is_empty()).map(describe_headers);
    let answer = answer.as_deref().map(describe_parts);
    let (convert, retry) = (Some(convert).filter(|it| !it.is_empty()), retry.then_some(true));
    json!({
        "answer": answer, "convert": convert, "fields": fields, "headers": headers, "label": label,
        "mask": Some(mask).filter(|it| !it.is_empty()), "probability": probability,
        "quota": quota.map(|it| if it == Quota::Cost { json!("cost") } else { json!(true) }), "release": release, "retry": retry,
    })
}

fn describe_parts(parts: &[Part]) -> Value {
    parts
        .iter()
        .map(|part| serde_json::from_slice::<Value>(&part.written().1).unwrap_or_default())
        .collect()
}

fn describe_headers(headers: &HeaderMap) -> Value {
    headers
        .iter()
        .map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())))
        .collect()
}

/// Headers' names are in lower case, however they were written.
fn lowered(table: Value) -> Value {
    let Value::Object(table) = table else { return table };
    table.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect()
}

impl Expectation {
    /// A case that could not fail is a mistake.
    pub fn check(&self, has_parts: bool) -> Result<()> {
        ensure!(*self != Self::default(), "it has no `expect`");
        let is_plan = self.actions.is_some() || self.agent.is_some() || !self.options.is_empty();
        if let Some(key) = self.options.keys().find(|key| !Options::NAMES.contains(&key.as_str())) {
            bail!("{key:?} is not an option; they are {}", Options::NAMES.join(", "));
        }
        ensure!(
            has_parts || (self.invalid_settings.is_some() && !is_plan && self.reject.is_none()),
            "it has no `parts`"
        );
        ensure!(
            has_parts || self.reason.is_none() || self.invalid_settings == Some(true),
            "settings that are accepted have no `reason`"
        );
        let endings = [is_plan, self.reject.is_some(), self.invalid_settings == Some(true)];
        ensure!(
            endings.into_iter().filter(|it| *it).count() <= 1,
            "expect a plan, `reject` or `invalid_settings`, but only one"
        );
        for action in self.actions.iter().flatten().map(to_json) {
            ensure!(
                ACTIONS.contains(&name(&action)),
                "{action} is not an action; they are {}",
                ACTIONS.join(", ")
            );
        }
        Ok(())
    }

    pub fn differences(&self, answer: &Value) -> Vec<String> {
        let reason = answer["reason"].as_str().unwrap_or_default();
        let wanted = match &self.reject {
            _ if self.invalid_settings == Some(true) => "the settings to be refused".to_owned(),
            Some(kind) => format!("a refusal ({kind:?})").to_lowercase(),
            None if answer["invalid_settings"] == false => return Vec::new(),
            None => "a plan".into(),
        };
        let found = match answer["reject"].as_str() {
            _ if answer["invalid_settings"] == true => "the settings to be refused".to_owned(),
            _ if answer["invalid_settings"] == false => "them accepted".into(),
            Some(kind) => format!("a refusal ({kind})"),
            None => "a plan".into(),
        };
        if wanted != found {
            return vec![format!(
                "expected {wanted}, got {}: {reason:?}",
                found.replace(" to be", "")
            )];
        }

        let mut differences = Vec::new();
        if let Some(agent) = self.agent.as_ref().filter(|agent| answer["agent"] != **agent) {
            differences.push(format!("agent: expected {agent:?}, got {}", answer["agent"]));
        }
        if let (Some(expected), Some(actions)) = (&self.actions, answer["actions"].as_array()) {
            if expected.len() != actions.len() {
                differences.push(format!(
                    "`actions` lists {} for {} parts",
                    expected.len(),
                    actions.len()
                ));
            }
            for (index, (expected, action)) in expected.iter().map(to_json).zip(actions).enumerate()
            {
                let action =
                    if expected.is_string() { json!(name(action)) } else { action.clone() };
                if action != expected {
                    differences.push(format!("part {index}: expected {expected}, got {action}"));
                }
            }
        }
        if let Some(expected) = self.reason.as_ref().filter(|text| !reason.contains(*text)) {
            differences.push(format!("reason: expected it to hold {expected:?}, got {reason:?}"));
        }
        differences.extend(self.other_differences(answer));
        differences
    }

    /// In its options, reply headers and state.
    fn other_differences(&self, answer: &Value) -> Vec<String> {
        let mut differences = Vec::new();
        for (table, expected) in [
            ("options", &self.options),
            ("reply_headers", &self.reply_headers),
            ("state", &self.state),
        ] {
            for (key, expected) in expected {
                let found = &answer[table]
                    [if table == "reply_headers" { key.to_lowercase() } else { key.clone() }];
                let expected = match to_json(expected) {
                    Value::Bool(false) => Value::Null,
                    headers if (table, &**key) == ("options", "headers") => lowered(headers),
                    other => other,
                };
                // Values are text, which may be expected as the JSON that it holds.
                if *found != expected
                    && found.as_str().and_then(|it| it.parse().ok()) != Some(expected.clone())
                {
                    differences
                        .push(format!("{table}: expected {key:?} to be {expected}, got {found}"));
                }
            }
        }
        for (name, expected) in &self.metrics {
            let found = &answer["metrics"][name];
            if found.as_f64() != Some(*expected) {
                differences
                    .push(format!("metrics: expected {name:?} to be {expected}, got {found}"));
            }
        }
        for WrittenCount { key, seconds, total } in &self.counts {
            let mut counts = answer["counts"].as_array().into_iter().flatten();
            let found = counts
                .find(|it| it["key"] == *key && it["seconds"] == *seconds)
                .and_then(|it| it["total"].as_f64());
            if found.unwrap_or_default() != *total {
                differences.push(format!(
                    "counts: expected {key:?} over {seconds} s to be {total}, got {}",
                    answer["counts"]
                ));
            }
        }
        differences
    }
}

fn name(action: &Value) -> &str {
    let key =
        || action.as_object().filter(|table| table.len() == 1)?.keys().next().map(String::as_str);
    action.as_str().or_else(key).unwrap_or_default()
}
