//! Tells two protocols apart that have the same card, by asking about a task that does not exist.

use serde_json::{Value, json};

use super::model::Card;
use crate::a2a::error::{INVALID_REQUEST, METHOD_NOT_FOUND};
use crate::a2a::protocol::Protocol;
use crate::a2a::rest::Request;

/// The agent speaks `protocol` if the answer to each question passes its test.
pub struct Detection {
    pub protocol: Protocol,
    pub questions: Vec<(Request, Test)>,
}

type Test = fn(&Value) -> bool;

impl Card {
    /// None if the card leaves no doubt that the agent speaks what it has `declared`.
    pub fn detection(&self, declared: Protocol) -> Option<Detection> {
        let task = uuid::Uuid::new_v4().to_string();
        let about_task = |method: &str| {
            let call =
                json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": { "id": task } });
            Request::json_rpc(vec![call.to_string().into()])
        };
        match declared {
            // Releases of 0.2 up to 0.2.5 state no version. Only this harmless method has two names.
            Protocol::V01 if !self.states_version() => Some(Detection {
                protocol: Protocol::V03,
                questions: vec![
                    (about_task("tasks/pushNotificationConfig/get"), |it| {
                        (it["error"].is_object() || it.get("result").is_some())
                            && !is_unknown_method(it)
                    }),
                    (about_task("tasks/pushNotification/get"), is_unknown_method),
                ],
            }),
            // Only the Python SDK's errors have a message and nothing else.
            Protocol::Rest03 => Some(Detection {
                protocol: Protocol::Rest03Python,
                questions: vec![(
                    Request::at("GET", vec!["v1".into(), "tasks".into(), task]),
                    |it| it.as_object().is_some_and(|it| it.keys().eq(["message"])),
                )],
            }),
            _ => None,
        }
    }
}

fn is_unknown_method(response: &Value) -> bool {
    [METHOD_NOT_FOUND, INVALID_REQUEST].iter().any(|code| response["error"]["code"] == *code)
}
