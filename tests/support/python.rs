//! The official A2A SDK's agent and client, from `tests/peers`.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use super::{Value, in_repository, run, script};

static ENVIRONMENT: LazyLock<PathBuf> = LazyLock::new(|| script("python-env", &[]));

pub fn python() -> Command {
    Command::new(ENVIRONMENT.join("bin/python"))
}

pub struct SdkAgent {
    pub url: String,
    process: Child,
}

impl SdkAgent {
    pub fn start(arguments: &[&str]) -> Self {
        let mut command = python();
        command.arg(in_repository("tests/peers/agent_v1.py")).args(arguments);
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { url, process }
    }
}

impl Drop for SdkAgent {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Sends a message with the SDK's client, and gives the parts that the SDK's agent says it got.
pub fn sdk_send(url: &str, arguments: &[&str]) -> Vec<Value> {
    let printed =
        run(python().arg(in_repository("tests/peers/client_v1.py")).arg(url).args(arguments));
    serde_json::from_value(serde_json::from_slice::<Value>(&printed).unwrap()["parts"].take())
        .unwrap()
}
