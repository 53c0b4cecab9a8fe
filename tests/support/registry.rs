//! A real OCI registry, whose storage outlasts its process, and the policy `triage` in it.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::guests::{self, label};
use super::{
    Agent, Folder, Proxy, Server, Value, free_port, json, modalgate, outcome_async, until,
};

/// For the user `ci`, with the password `s3cret`.
pub const HTPASSWD: &str = "ci:$2y$04$74gmlE/DfmMuO43m5OZTk.hB/xUD2XIP4qUEcQkpvzFzvK3Qlqroe";

pub struct Registry {
    pub host: String,
    server: Option<Server>,
    port: u16,
    folder: Folder,
}

impl Registry {
    /// `auth` and `tls` are those sections of its configuration, or null.
    pub async fn start(auth: Value, tls: Value) -> Self {
        let (port, folder) = (free_port(), Folder::with(&[]));
        let host = format!("127.0.0.1:{port}");
        let config = json!({
            "version": "0.1",
            "storage": { "filesystem": { "rootdirectory": folder.path("storage") } },
            "http": { "addr": host, "tls": tls },
            "auth": auth,
        });
        folder.write("config.yml", config.to_string());
        let mut registry = Self { host, server: None, port, folder };
        registry.resume().await;
        registry
    }

    pub async fn open() -> Self {
        Self::start(Value::Null, Value::Null).await
    }

    pub fn stop(&mut self) {
        self.server = None;
    }

    pub async fn resume(&mut self) {
        let mut command = Command::new("docker-registry");
        command.arg("serve").arg(self.folder.path("config.yml"));
        let command = command.stdout(Stdio::null()).stderr(Stdio::null());
        self.server = Some(Server::listening(command, self.port).await);
    }

    pub fn reference(&self, tag: &str) -> String {
        format!("oci://{}/team/triage:{tag}", self.host)
    }

    /// The file in which it keeps a blob.
    pub fn blob(&self, sha256: &str) -> PathBuf {
        let blobs = self.folder.path("storage/docker/registry/v2/blobs/sha256");
        blobs.join(&sha256[..2]).join(sha256).join("data")
    }
}

pub fn version(number: u32) -> Vec<u8> {
    guests::version("capability-only", number)
}

pub async fn try_publish(
    component: &[u8],
    to: &str,
    env: &[(&str, &str)],
) -> (i32, String, String) {
    let (folder, mut command) = (Folder::with(&[]), modalgate());
    folder.write("triage.wasm", component);
    command.args(["policy", "publish", "--json"]).arg(folder.path("triage.wasm")).arg(to);
    command.env("DOCKER_CONFIG", folder.path("none")).envs(env.iter().copied());
    outcome_async(command).await
}

pub async fn publish(component: &[u8], to: &str) -> Value {
    let (_, printed, noted) = try_publish(component, to, &[]).await;
    printed.parse().unwrap_or_else(|_| panic!("{noted}"))
}

pub fn following(agent: &Agent, reference: &str) -> String {
    agent.config(&format!(
        "policy = 'triage'\n[policies]\npoll = '100ms'\nsources.triage = '{reference}'"
    ))
}

pub async fn until_serving(proxy: &Proxy, component: &[u8]) {
    until("the version serves", async || proxy.deciding().await == label("triage", component))
        .await;
}
