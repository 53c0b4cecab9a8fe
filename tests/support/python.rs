//! The official A2A SDKs' agents and clients, from `tests/peers`.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use super::{Value, in_repository, run, script};

static ENVIRONMENT: LazyLock<PathBuf> = LazyLock::new(|| script("python-env", &[]));

pub fn python() -> Command {
    Command::new(ENVIRONMENT.join("bin/python"))
}

/// The release of the SDK, by the generation that it speaks.
#[derive(Clone, Copy, PartialEq)]
pub enum Sdk {
    V1,
    V03,
}

impl Sdk {
    pub fn peer(self, role: &str) -> Command {
        let (mut command, generation) = match self {
            Self::V1 => (python(), "v1"),
            Self::V03 => (Command::new(ENVIRONMENT.join("v03/bin/python")), "v03"),
        };
        command.arg(in_repository(&format!("tests/peers/{role}_{generation}.py")));
        command
    }

    pub fn agent(self, arguments: &[&str]) -> SdkAgent {
        let mut process =
            self.peer("agent").args(arguments).stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        SdkAgent { url, process }
    }

    /// What the client prints. It runs off the test's own thread, where that may serve agents and webhooks.
    pub async fn client(self, url: &str, arguments: &[&str]) -> Value {
        let mut command = self.peer("client");
        command.arg(url).args(arguments);
        let printed = tokio::task::spawn_blocking(move || run(&mut command)).await.unwrap();
        serde_json::from_slice(&printed).unwrap()
    }

    /// Sends a message with the SDK's client, and gives the parts that the agent says it got.
    pub fn send(self, url: &str, arguments: &[&str]) -> Vec<Value> {
        let printed = run(self.peer("client").arg(url).args(arguments));
        serde_json::from_value(serde_json::from_slice::<Value>(&printed).unwrap()["parts"].take())
            .unwrap()
    }
}

pub struct SdkAgent {
    pub url: String,
    process: Child,
}

impl SdkAgent {
    pub fn signal(&self, name: &str) {
        run(Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.process.id())]));
    }
}

impl Drop for SdkAgent {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
