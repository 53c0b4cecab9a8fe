//! An experiment named `x` on agent `a`, and the calls that take part in it.

use super::{Agent, Proxy, Reply, Value, data, message};

/// Arm `text` turns a data part into text, and arm `native` does not.
pub fn split(agent: &Agent, text: u32, native: u32) -> String {
    agent.config(&format!(
        "[experiments.x]\nagents = ['a']\nmetric = 'solved'\narms = [
           {{ name = 'text', policy = 'text-bottleneck', weight = {text} }},
           {{ name = 'native', policy = 'capability-only', weight = {native} }},
         ]"
    ))
}

impl Proxy {
    pub async fn as_unit(&self, unit: impl ToString) -> Reply {
        self.post_with(message(&[data()]), &[("modalgate-unit", &unit.to_string())]).await
    }

    /// The arms of the units named 0, 1, 2 and so on.
    pub async fn arms(&self, units: usize) -> Vec<String> {
        let mut arms = Vec::new();
        for unit in 0..units {
            arms.push(self.as_unit(unit).await.arm().to_owned());
        }
        arms
    }

    pub async fn feedback(&self, body: impl ToString) -> Reply {
        Reply::to(self.http.post(format!("{}/feedback", self.url)).body(body.to_string())).await
    }

    pub async fn report(&self) -> Value {
        self.api("experiments/x").await
    }

    /// Runs a command that talks to this proxy's admin API.
    pub async fn command(&self, arguments: &[&str]) -> (i32, String, String) {
        self.run(&[arguments, &["--admin", &self.admin]].concat()).await
    }
}

impl Reply {
    #[track_caller]
    pub fn arm(&self) -> &str {
        self.header("modalgate-arm").strip_prefix("x/").unwrap()
    }

    #[track_caller]
    pub fn request_id(&self) -> &str {
        self.header("modalgate-request-id")
    }
}

/// The sum over a report's arms of the count at `pointer`.
pub fn total(report: &Value, pointer: &str) -> u64 {
    let arms = report["arms"].as_array().unwrap_or_else(|| panic!("no report: {report}"));
    arms.iter().filter_map(|arm| arm.pointer(pointer)?.as_u64()).sum()
}
