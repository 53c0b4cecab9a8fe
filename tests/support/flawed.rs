//! A 1.0 agent that keeps every promise of its card, but for the one flaw that it is given.

use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};

use super::{Value, card, json, serve};

pub const TOKEN: &str = "s3cret-of-the-agent";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    NoCard,
    DeadInterface,
    NoStream,
    StreamStopsEarly,
    RefusesImages,
    LetsAnyoneIn,
    TakesAnyToken,
    ForgetsContext,
    IgnoresCancellation,
    ArtifactAfterCancellation,
    CancelsCompleted,
    NoArtifact,
    ChangesArtifact,
}

#[derive(Default)]
pub struct Flawed {
    pub flaw: Option<Flaw>,
    tasks: Vec<Value>,
}

type Shared = Arc<Mutex<Flawed>>;

impl Flawed {
    /// Gives the agent's URL, and its state, in which to change the flaw.
    pub async fn serve(flaw: Option<Flaw>) -> (String, Shared) {
        let state = Arc::new(Mutex::new(Self { flaw, tasks: Vec::new() }));
        let routes = Router::new()
            .route("/.well-known/agent-card.json", get(own_card))
            .route("/", post(endpoint));
        (serve(routes.with_state(state.clone())).await, state)
    }

    fn has(&self, flaw: Flaw) -> bool {
        self.flaw == Some(flaw)
    }

    fn start(&mut self, params: &Value) -> Result<Value, i32> {
        let message = &params["message"];
        if message["taskId"].is_string() {
            return Err(-32004);
        }
        if self.has(Flaw::RefusesImages) && message.to_string().contains("image/png") {
            return Err(-32005);
        }
        let id = self.tasks.len().to_string();
        let context = message["contextId"].as_str().filter(|_| !self.has(Flaw::ForgetsContext));
        let mut task =
            json!({ "id": id, "contextId": context.unwrap_or(&id), "status": status("WORKING") });
        if params["configuration"]["returnImmediately"] != true {
            task["status"] = status("COMPLETED");
            if !self.has(Flaw::NoArtifact) {
                task["artifacts"] = artifacts("done");
            }
        }
        self.tasks.push(task.clone());
        Ok(json!({ "task": task }))
    }

    fn answer(&mut self, method: &str, params: &Value) -> Result<Value, i32> {
        if method.starts_with("Send") {
            return self.start(params);
        }
        let flaw = self.flaw;
        let task = self.tasks.iter_mut().find(|task| task["id"] == params["id"]).ok_or(-32001)?;
        let is_completed = task["status"] == status("COMPLETED");
        match (method, flaw) {
            ("CancelTask", Some(Flaw::IgnoresCancellation)) if !is_completed => {}
            ("CancelTask", _) if !is_completed || flaw == Some(Flaw::CancelsCompleted) => {
                task["status"] = status("CANCELED")
            }
            ("CancelTask", _) => return Err(-32002),
            (_, Some(Flaw::ArtifactAfterCancellation)) if task["status"] == status("CANCELED") => {
                task["artifacts"] = artifacts("late")
            }
            (_, Some(Flaw::ChangesArtifact)) if is_completed => {
                task["artifacts"] = artifacts("other")
            }
            _ => {}
        }
        Ok(task.clone())
    }
}

fn status(state: &str) -> Value {
    json!({ "state": format!("TASK_STATE_{state}") })
}

fn artifacts(text: &str) -> Value {
    json!([{ "artifactId": "a", "parts": [{ "text": text }] }])
}

async fn own_card(State(agent): State<Shared>, headers: HeaderMap) -> Response {
    let (agent, mut card) = (agent.lock().unwrap(), card(&["text/plain", "image/png"]));
    let url = format!("http://{}/", headers["host"].to_str().unwrap());
    card["supportedInterfaces"][0]["url"] = url.clone().into();
    card["securitySchemes"] =
        json!({ "token": { "httpAuthSecurityScheme": { "scheme": "Bearer" } } });
    card["securityRequirements"] = json!([{ "schemes": { "token": {} } }]);
    if agent.has(Flaw::DeadInterface) {
        let rest = json!({ "url": url + "rest", "protocolBinding": "HTTP+JSON", "protocolVersion": "1.0" });
        card["supportedInterfaces"].as_array_mut().unwrap().push(rest);
    }
    if agent.has(Flaw::NoCard) {
        StatusCode::NOT_FOUND.into_response()
    } else {
        Json(card).into_response()
    }
}

async fn endpoint(
    State(agent): State<Shared>,
    headers: HeaderMap,
    Json(call): Json<Value>,
) -> Response {
    let mut agent = agent.lock().unwrap();
    let is_let_in = match headers.get("authorization") {
        Some(given) => *given == format!("Bearer {TOKEN}") || agent.has(Flaw::TakesAnyToken),
        None => agent.has(Flaw::LetsAnyoneIn),
    };
    if !is_let_in {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let method = call["method"].as_str().unwrap();
    let mut response = match agent.answer(method, &call["params"]) {
        Ok(result) => json!({ "jsonrpc": "2.0", "id": call["id"], "result": result }),
        Err(code) => {
            json!({ "jsonrpc": "2.0", "id": call["id"], "error": { "code": code, "message": "<b>no</b>" } })
        }
    };
    if method != "SendStreamingMessage" || agent.has(Flaw::NoStream) {
        return Json(response).into_response();
    }
    if agent.has(Flaw::StreamStopsEarly) {
        response["result"]["task"]["status"] = status("WORKING");
    }
    ([("content-type", "text/event-stream")], format!("data: {response}\n\n")).into_response()
}
