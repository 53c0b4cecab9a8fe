//! In-process agents, for tests that need the exact bytes on the wire or an agent that misbehaves.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket};

/// Serves `routes` on loopback until the test ends, and gives the base URL.
pub async fn serve(routes: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes.layer(DefaultBodyLimit::disable())).into_future());
    url
}

/// A port that refuses connections, and that nothing else can take while the socket lives.
pub fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

/// A port for a program that cannot pick its own.
pub fn free_port() -> u16 {
    closed_port().0.local_addr().unwrap().port()
}

/// A program that ends with the test.
pub struct Server(pub std::process::Child);

impl Server {
    pub async fn listening(command: &mut std::process::Command, port: u16) -> Self {
        let mut server = Self(command.spawn().expect("run scripts/test"));
        super::until("the server listens", async || {
            assert!(server.0.try_wait().unwrap().is_none(), "{command:?} has ended");
            tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok()
        })
        .await;
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn card(modes: &[&str]) -> Value {
    json!({
        "name": "echo",
        "supportedInterfaces": [{ "url": "http://agent.invalid/", "protocolBinding": "JSONRPC", "protocolVersion": "1.0" }],
        "capabilities": { "streaming": true },
        "defaultInputModes": modes,
        "defaultOutputModes": ["text/plain"],
        "skills": [],
    })
}

/// An agent with a sound card, whose calls go to `endpoint`.
pub async fn serve_agent(modes: &[&str], endpoint: MethodRouter) -> Agent {
    let routes = Router::new().route("/.well-known/agent-card.json", get(Json(card(modes))));
    Agent { url: serve(routes.route("/", endpoint)).await, calls: Arc::default() }
}

#[derive(Clone)]
pub struct Call {
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: String,
}

pub struct Agent {
    pub url: String,
    pub(super) calls: Arc<Mutex<Vec<Call>>>,
}

impl Agent {
    /// Completes a task at once for each call, with the message in its history.
    pub async fn accepting(modes: &[&str]) -> Self {
        let calls = Arc::<Mutex<Vec<Call>>>::default();
        let seen = calls.clone();
        let endpoint = post(async move |uri, headers, body: Bytes| {
            let body = String::from_utf8(body.into()).unwrap();
            let response = Self::answer(&body.parse().unwrap());
            seen.lock().unwrap().push(Call { uri, headers, body });
            response
        });
        Self { calls, ..serve_agent(modes, endpoint).await }
    }

    /// Gives every new task the id `1`, as an agent that counts would after each restart.
    pub async fn numbering(modes: &[&str]) -> Self {
        let endpoint = post(async |Json(call): Json<Value>| {
            Self::answer(&super::with(call, "taskId", "1".into()))
        });
        serve_agent(modes, endpoint).await
    }

    pub async fn text_only() -> Self {
        Self::accepting(&["text/plain"]).await
    }

    pub fn answer(call: &Value) -> Response {
        let message = &call["params"]["message"];
        let id = |key: &str| {
            message[key].as_str().map_or_else(|| uuid::Uuid::new_v4().to_string(), String::from)
        };
        let task = json!({
            "id": id("taskId"),
            "contextId": id("contextId"),
            "status": { "state": "TASK_STATE_COMPLETED" },
            "history": [message],
        });
        let response = json!({ "jsonrpc": "2.0", "id": call["id"], "result": { "task": task } });
        match call["method"].as_str() {
            Some("SendStreamingMessage") => {
                ([("content-type", "text/event-stream")], format!("data: {response}\n\n"))
                    .into_response()
            }
            _ => Json(response).into_response(),
        }
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    /// A configuration that names this agent `a`, with `more` from inside its table on.
    pub fn config(&self, more: &str) -> String {
        format!("[agents.a]\nurl = {:?}\n{more}\n", self.url)
    }
}
