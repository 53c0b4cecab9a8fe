//! The stores and components in `tests/fixtures`, and the checks that hold for every release's store.

use std::path::PathBuf;

use tempfile::TempDir;
use tokio::net::TcpSocket;

use super::proxy::add_compiled_policies;
use super::{
    ALICE, Agent, BOB, Proxy, Reply, Store, Value, call, closed_port, eventually, folder,
    in_repository, json, message, modalgate, text, with,
};

pub fn fixture(name: &str) -> PathBuf {
    in_repository("tests/fixtures").join(name)
}

/// `name` ends in the interface's version, as in `unruly-1.1.0`.
pub fn component(name: &str) -> Vec<u8> {
    std::fs::read(fixture(&format!("{name}.wasm"))).unwrap()
}

/// This build, on a copy of the store that a `write.py` had a release write.
pub struct Upgraded {
    pub proxy: Proxy,
    /// The release's answers, and the ids of the calls that it served.
    pub said: Value,
    agents: Vec<(&'static str, Agent)>,
    /// Keeps the registry's port closed.
    _registry: TcpSocket,
}

impl Upgraded {
    /// `policies` gives each name in the policy folder its [`component`].
    pub async fn start(
        store: &Store,
        name: &str,
        policies: &[(&str, &str)],
        agents: Vec<(&'static str, Agent)>,
    ) -> Self {
        let kept = fixture(name);
        store.load(&kept);
        let said = std::fs::read_to_string(kept.join(store.kind()).with_extension("json")).unwrap();

        let (home, (registry, url)) = (TempDir::new().unwrap(), closed_port());
        let config = std::fs::read_to_string(kept.join("modalgate.toml")).unwrap();
        let config = config.replace("REGISTRY", url.strip_prefix("http://").unwrap());
        folder::write(home.path(), "modalgate.toml", config.as_bytes());
        for (name, frozen) in policies {
            folder::write(home.path(), &format!("policies/{name}.wasm"), &component(frozen));
        }

        add_compiled_policies(home.path()).await;

        let flags = Vec::from_iter(
            agents.iter().map(|(name, agent)| format!("--agent={name}={}", agent.url)),
        );
        let mut command = modalgate();
        command.envs([("STORE_URL", &*store.url), ("ALICE_TOKEN", ALICE), ("BOB_TOKEN", BOB)]);
        let flags = Vec::from_iter(flags.iter().map(String::as_str));
        let proxy = Proxy::launch_with(home.into(), &mut command, &flags).await;
        Self { proxy, said: said.parse().unwrap(), agents, _registry: registry }
    }

    pub fn request(&self, token: &str, path: &str, body: &Value) -> reqwest::RequestBuilder {
        self.proxy.http.post(format!("{}/{path}", self.proxy.url)).bearer_auth(token).json(body)
    }

    pub async fn post(&self, token: &str, path: &str, body: &Value) -> Reply {
        Reply::to(self.request(token, path, body)).await
    }

    /// Calls the group `support`. Also gives the name and the `params` of each call that reached an agent.
    pub async fn through_group(&self, token: &str, call: &Value) -> (Reply, Vec<(&str, Value)>) {
        let before = Vec::from_iter(self.agents.iter().map(|(_, agent)| agent.calls().len()));
        let reply = self.post(token, "agents/support", call).await;
        let reached = self.agents.iter().zip(before).flat_map(|((name, agent), before)| {
            let calls = agent.calls().into_iter().skip(before);
            calls.map(|call| (*name, call.body.parse::<Value>().unwrap()["params"].take()))
        });
        (reply, reached.collect())
    }

    pub async fn assert_same_answers(&self) {
        for (path, then) in entries(&self.said["api"]) {
            let mut then = then.clone();
            // Each process compiles its policies anew, and has its registry at another port.
            let varies = |key: &str| ["loaded_at", "registry"].contains(&key);
            then.as_object_mut().unwrap().retain(|key, it| !varies(key) || it.is_null());
            // A scope's `bytes` are the memory that this build needs for it.
            if path.starts_with("state") {
                let forget_size =
                    |scope: &mut Value| _ = scope.as_object_mut().unwrap().remove("bytes");
                forget_size(&mut then);
                let scopes = then.get_mut("scopes").and_then(Value::as_array_mut);
                scopes.into_iter().flatten().for_each(forget_size);
            }
            assert_still_said(&self.proxy.api(path).await, &then, path);
        }
    }

    pub async fn assert_same_replays(&self) {
        for (arguments, then) in entries(&self.said["replays"]) {
            let line = format!("policy replay --json --timeout=10s {arguments}");
            let (code, printed, noted) = self.proxy.command(&Vec::from_iter(line.split(' '))).await;
            assert_eq!(code, 0, "{noted}");
            // The changelog names this new wording.
            let then = then.to_string().replace(
                "it trapped: wasm trap: wasm `unreachable` instruction executed",
                "it trapped on an exception, a panic or an abort",
            );
            assert_still_said(&printed.parse().unwrap(), &then.parse().unwrap(), arguments);
        }
    }

    pub async fn assert_same_owners_and_members(&self) {
        for old in items(&self.said["tasks"]) {
            let (owner, other) = if old["caller"] == "alice" { (ALICE, BOB) } else { (BOB, ALICE) };
            let (hello, task, context) =
                (message(&[text("hi")]), &old["task_id"], &old["context_id"]);
            for (call, pointer, id) in [
                (call("GetTask", json!({ "id": task })), "/id", task),
                (with(hello.clone(), "taskId", task.clone()), "/message/taskId", task),
                (with(hello, "contextId", context.clone()), "/message/contextId", context),
            ] {
                let (reply, reached) = self.through_group(other, &call).await;
                reply.assert_error(-32001, "not found");
                assert_eq!(reached, []);

                let (reply, reached) = self.through_group(owner, &call).await;
                assert!(reply.json["result"].is_object(), "{reply:?}");
                let [(member, params)] = &reached[..] else { panic!("{reached:?}") };
                assert_eq!((&json!(member), params.pointer(pointer)), (&old["member"], Some(id)));
            }
        }
    }

    pub async fn assert_a_new_decision_comes_first(&self) {
        let reply = self.post(ALICE, "agents/support", &message(&[text("hi")])).await;
        for list in ["decisions", "recordings"] {
            let path = format!("{list}?limit=1000");
            let now = eventually("the decision is written", async || {
                let now = self.proxy.api(&path).await[list].take();
                items(&now).iter().any(|it| it["request_id"] == reply.request_id()).then_some(now)
            })
            .await;
            assert_eq!(now[0]["request_id"], reply.request_id());
            assert_still_said(&items(&now)[1..].into(), &self.said["api"][&path][list], list);
        }
    }
}

/// A fixture that had lost a list would otherwise pass every test that loops over it.
#[track_caller]
pub fn items(list: &Value) -> &[Value] {
    list.as_array().filter(|items| !items.is_empty()).unwrap()
}

#[track_caller]
pub fn entries(table: &Value) -> &serde_json::Map<String, Value> {
    table.as_object().filter(|entries| !entries.is_empty()).unwrap()
}

/// A later build may add fields to an object, and may change nothing else.
pub fn assert_still_said(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            for (key, then) in then {
                let now = now.get(key).unwrap_or_else(|| panic!("{place}/{key} is gone"));
                assert_still_said(now, then, &format!("{place}/{key}"));
            }
        }
        (Value::Array(now), Value::Array(then)) => {
            assert_eq!(now.len(), then.len(), "the length of {place}");
            for (index, (now, then)) in now.iter().zip(then).enumerate() {
                assert_still_said(now, then, &format!("{place}/{index}"));
            }
        }
        // A statistic's last bits depend on the order of a sum and on the platform's logarithm.
        (Value::Number(now), Value::Number(then)) if then.is_f64() => {
            let [now, then] = [now, then].map(|it| it.as_f64().unwrap());
            assert!((now - then).abs() <= 1e-9 * then.abs().max(1.0), "{place}: {now} was {then}");
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

/// The unruly guest puts what the host told it in place of the first part.
#[track_caller]
pub fn told(reply: &Reply) -> &str {
    reply.received()[0]["text"].as_str().unwrap()
}
