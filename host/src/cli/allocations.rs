//! Counts how often a running proxy's traffic threads allocate for each message. The store's threads are
//! left out, since their share depends on how many messages happen to meet in a batch.
//!
//! Each limit is just above what is reached. A change that passes one has made every such message dearer.

use std::alloc::{GlobalAlloc, Layout};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::routing::{get, post};
use mimalloc::MiMalloc;
use serde_json::json;
use tokio::runtime::{Builder, Runtime};

use super::host::Host;
use crate::config::Source;
use crate::net::workers;

const MESSAGES: usize = 500;
const TOKEN: &str = "only-for-this-test";

/// Set in the process that a test gets to itself.
const ALONE: &str = "MODALGATE_TEST_ALONE";

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[expect(unsafe_code, reason = "it is an allocator")]
// SAFETY: every call is passed on unchanged. Growing a block comes here as another allocation.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add((workers::current() > 0).into(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { MiMalloc.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block came from there.
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}

/// `config` may call the agent's URL `AGENT`, and has a route named `a`.
fn assert_at_most(limit: usize, config: &str) {
    if std::env::var_os(ALONE).is_some() {
        let count = count(config);
        println!("{count} allocations for each message");
        return assert!((1..=limit).contains(&count), "the limit is {limit}");
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
        .env(ALONE, "1")
        .output()
        .unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    println!("{printed}");
    assert!(output.status.success() && printed.contains("allocations for each message"));
}

fn count(config: &str) -> usize {
    let own = Builder::new_current_thread().enable_all().build().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("modalgate.toml");
    std::fs::write(&file, config.replace("AGENT", &own.block_on(start_agent()))).unwrap();
    std::fs::write(folder.path().join("token"), TOKEN).unwrap();
    let any_port = Some(([127, 0, 0, 1], 0).into());
    let source =
        Source { file: Some(file), listen: any_port, admin_listen: any_port, agents: Vec::new() };
    let proxy = Runtime::new().unwrap();
    let host = proxy.block_on(Host::start(source)).unwrap();

    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let parts = [json!({ "text": "What is wrong with it? ".repeat(37) })];
    let message = json!({ "messageId": "m", "role": "ROLE_USER", "parts": parts });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": { "message": message } });
    let request = client.post(format!("{}/agents/a", host.traffic)).json(&call);
    let request = request.header("a2a-version", "1.0").bearer_auth(TOKEN);
    let one = |_| {
        let before = ALLOCATIONS.load(Relaxed);
        let reply = async { request.try_clone().unwrap().send().await?.text().await };
        let reply = own.block_on(reply).unwrap();
        assert!(reply.contains("COMPLETED"), "{reply}");
        ALLOCATIONS.load(Relaxed) - before
    };
    // The median, since the first messages also pay for connections, and one that a busy machine holds up
    // pays for a fiber.
    let mut counts = Vec::from_iter((0..MESSAGES).map(one));
    *counts.select_nth_unstable(MESSAGES / 2).1
}

/// It starts a new task for each message.
async fn start_agent() -> String {
    let answer = async |_: String| {
        let [id, context] = [(); 2].map(|()| uuid::Uuid::new_v4().to_string());
        let task = json!({ "id": id, "contextId": context, "status": { "state": "TASK_STATE_COMPLETED" } });
        axum::Json(json!({ "jsonrpc": "2.0", "id": 1, "result": { "task": task } }))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let interface = json!({ "url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0" });
    let card = json!({ "name": "a", "supportedInterfaces": [interface], "defaultInputModes": ["text/plain"] });
    let routes = axum::Router::new().route("/.well-known/agent-card.json", get(axum::Json(card)));
    tokio::spawn(axum::serve(listener, routes.route("/", post(answer))).into_future());
    url
}

#[test]
fn on_a_plain_route() {
    assert_at_most(59, "agents.a.url = 'AGENT'");
}

#[test]
fn to_a_group() {
    assert_at_most(
        90,
        "agents = { b.url = 'AGENT', c.url = 'AGENT' }\ngroups.a.agents = ['b', 'c']",
    );
}

#[test]
fn with_auth() {
    assert_at_most(80, "agents.a.url = 'AGENT'\nauth.tokens.test.file = 'token'");
}

#[test]
fn in_an_experiment() {
    let experiment = "experiments.x = { agents = ['a'], arms = [{ name = 'b' }, { name = 'c' }] }";
    assert_at_most(73, &format!("agents.a.url = 'AGENT'\n{experiment}"));
}

#[test]
fn with_a_guard() {
    assert_at_most(123, "agents.a.url = 'AGENT'\nguards = [{ policy = 'redact' }]");
}
