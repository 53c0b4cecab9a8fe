//! Makes a list of calls to the functions since interface 1.2.0, and gives their answers.

use serde_json::{Value, json};

use crate::modalgate::policy::host;
use crate::modalgate::policy::types::{Plan, Request};

/// Each step is an array of a function's name and its arguments.
pub fn run(script: &str, request: &Request, plan: &mut Plan) -> Value {
    let mut last = Value::Null;
    let steps: Vec<Value> = serde_json::from_str(script).expect("the test wrote it");
    let answer = |step: &Value| {
        // An argument of `$` stands for the answer before.
        let optional = |at: usize| step[at].as_str().map(|it| it.replace('$', &last.to_string()));
        let text = |at: usize| optional(at).unwrap_or_default();
        let seconds = step[3].as_u64().unwrap_or_default() as u32;
        last = match text(0).as_str() {
            "get" => json!(host::state_get(&text(1))),
            "set" => json!(host::state_set(&text(1), optional(2).as_deref(), seconds)),
            "count" => json!(host::count(&text(1), step[2].as_f64().unwrap_or(f64::NAN), seconds)),
            "outcomes" => {
                let tally = host::outcomes(&text(1), &text(2));
                json!([tally.count, tally.mean, tally.variance])
            }
            "service" => json!(
                host::call_service(&text(1), &text(2), optional(3).as_deref())
                    .map(|it| (it.status, it.body))
            ),
            "similarity" => json!(host::similarity(
                &text(1),
                &serde_json::from_value::<Vec<_>>(step[2].clone()).unwrap_or_default()
            )),
            "transcript" => json!(host::transcript(0, None)),
            "file-text" => json!(host::file_text(step[1].as_u64().unwrap_or_default() as u32)),
            "entities" => json!(host::entities(&text(1)).map(|found| Vec::from_iter(
                found.into_iter().map(|it| (it.kind, it.start, it.end))
            ))),
            "set-secret" => json!(host::state_set_secret(&text(1), &text(2), seconds)),
            "embed" => json!(host::embed(&text(1))),
            "price" => {
                let prices = host::price(step[1].as_u64().unwrap_or_default() as u32, 0);
                json!([prices.native, prices.as_text])
            }
            "record" => {
                host::record_metric(&text(1), step[2].as_f64().unwrap_or(f64::NAN));
                Value::Null
            }
            "random" => json!(wasip2::random::random::get_random_u64()),
            "continues" => json!(host::continues_task()),
            "attempts" => {
                host::attempts().iter().map(|it| json!([it.agent, it.reason, it.message])).collect()
            }
            "fields" => host::fields().iter().map(|it| json!([it.path, it.value])).collect(),
            "context" => json!(request.context_id),
            "task" => json!(host::task_id()),
            "from-agent" => json!(host::from_agent()),
            "is-unfinished" => json!(host::is_unfinished()),
            "reply-header" => {
                host::set_reply_header(&text(1), &text(2));
                Value::Null
            }
            "options" => json!(plan.options.replace(step[1].to_string())),
            other => panic!("there is no step {other}"),
        };
        last.clone()
    };
    steps.iter().map(answer).collect()
}
