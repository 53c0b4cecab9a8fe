//! A proxy under `[auth]`, and two callers that it knows.

use super::{Proxy, Reply, Value};

pub const ALICE: &str = "s3cret-alice";
pub const BOB: &str = "s3cret-bob";

impl Proxy {
    pub async fn guarded(config: &str) -> Self {
        let tokens = "[auth.tokens]\nalice = { file = 'alice' }\nbob = { file = 'bob' }";
        let files = [("alice", ALICE.as_bytes()), ("bob", BOB.as_bytes())];
        Self::start_with(&format!("{config}\n{tokens}"), &files).await
    }

    /// Calls agent `a` in any generation.
    pub async fn post_as(&self, token: &str, call: &Value) -> Reply {
        Reply::to(self.http.post(format!("{}/agents/a", self.url)).bearer_auth(token).json(call))
            .await
    }
}
