//! The agent under test, and the steps that checks are made of.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::plan::Plan;
use crate::a2a::card::{Card, Endpoint};
use crate::a2a::protocol::Method;
use crate::a2a::reply::Reply;
use crate::a2a::task_state::TaskState;
use crate::upstream::client::{self, Client, Responses};

const POLL: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Subject<'a> {
    pub plan: &'a Plan,
    pub client: Client,
    pub card: Card,
    pub endpoint: Endpoint,
}

/// One response, in the terms of 1.0.
pub struct Said {
    pub response: Value,
    pub reply: Reply,
}

#[derive(Debug, thiserror::Error)]
#[error("the agent answered HTTP {0}; give credentials that it takes with --token or --header")]
pub struct Unauthorized(pub u16);

impl Said {
    pub async fn first(responses: &mut Responses) -> Result<Self> {
        let (response, reply) = responses.next().await?.context("the stream had no event")?;
        Ok(Self { response, reply })
    }

    /// Itself, unless it is an error.
    pub fn result(self) -> Result<Self> {
        client::check(&self.response).map(|()| self)
    }

    pub fn state(&self) -> TaskState {
        self.reply.state.unwrap_or(TaskState::Unspecified)
    }

    pub fn is_terminal(&self) -> bool {
        self.state().is_terminal()
    }

    /// The task's id, unless the answer is a message.
    pub fn task(&self) -> Option<&str> {
        self.reply.state.and(self.reply.ids.task.as_deref())
    }

    pub fn artifacts(&self) -> &[Value] {
        let result = &self.response["result"];
        result.get("task").unwrap_or(result)["artifacts"].as_array().map_or(&[], Vec::as_slice)
    }
}

impl Subject<'_> {
    pub fn greeting(&self) -> Value {
        client::message(vec![json!({ "text": self.plan.texts.text })])
    }

    pub async fn call(&self, method: Method, params: Value) -> Result<Responses> {
        let mut responses = self.client.call(&self.endpoint, method, params).await?;
        if let status @ (401 | 403) = responses.status().as_u16() {
            responses.next_json().await?;
            bail!(Unauthorized(status));
        }
        Ok(responses)
    }

    /// The response may be an error.
    pub async fn ask(&self, method: Method, params: Value) -> Result<Said> {
        Said::first(&mut self.call(method, params).await?).await
    }

    pub async fn get(&self, task: &str) -> Result<Said> {
        self.ask(Method::Get, json!({ "id": task })).await?.result().context("cannot get the task")
    }

    /// Sends a message, and waits until the agent has nothing more to do.
    pub async fn converse(&self, message: Value) -> Result<Said> {
        let mut said = self.ask(Method::Send, json!({ "message": message })).await?.result()?;
        while let Some(task) = said.task().filter(|_| said.reply.is_active()) {
            tokio::time::sleep(POLL).await;
            said = self.get(task).await?;
        }
        if said.task().is_none() && !said.response["result"]["message"].is_object() {
            bail!("the result is neither a message nor a task with an id and a state");
        }
        Ok(said)
    }

    /// As [`Self::converse`], and fails if the task does.
    pub async fn succeed(&self, message: Value) -> Result<Said> {
        let said = self.converse(message).await?;
        match said.state() {
            state if state.is_failure() => bail!("the task ended as {state}"),
            _ => Ok(said),
        }
    }
}
