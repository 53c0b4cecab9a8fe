//! A real OCI registry, whose storage outlasts its process.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::{Folder, Server, Value, free_port, json};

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
