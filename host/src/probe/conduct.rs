//! Checks of how the agent treats tasks and contexts, which every card implies.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::plan::Verdict::{self, Holds, Untested};
use super::subject::{Said, Subject};
use crate::a2a::error::{TASK_NOT_CANCELABLE, UNSUPPORTED_OPERATION};
use crate::a2a::protocol::Method;
use crate::a2a::task_state::TaskState;
use crate::upstream::client::{self, Responses};

const NO_TASK: &str = "the agent answers with a message, not a task";

pub async fn context(subject: &Subject<'_>) -> Result<Verdict> {
    let first = subject.converse(subject.greeting()).await?;
    let Some(context) = &first.reply.ids.context else {
        ensure!(first.task().is_none(), "the task has no context");
        return Ok(Untested("the agent names no context".into()));
    };
    let mut message = subject.greeting();
    message["contextId"] = json!(context);
    let second = subject.converse(message).await.context("the second turn failed")?;
    ensure!(
        second.reply.ids.context.as_ref() == Some(context),
        "the second turn is in another context"
    );
    Ok(Holds("kept across two turns".into()))
}

pub async fn cancellation(subject: &Subject<'_>) -> Result<Verdict> {
    let too_quick =
        || Ok(Untested("the task ended too soon; give a --slow-text that takes longer".into()));
    // The stream stays open, since some agents drop a task when its caller leaves.
    let (started, _stream) = start_slow_task(subject).await?;
    let Some(task) = started.task() else { return Ok(Untested(NO_TASK.into())) };
    let before = subject.get(task).await?;
    if before.is_terminal() {
        return too_quick();
    }
    let canceled = subject.ask(Method::Cancel, json!({ "id": task })).await?;
    let code = &canceled.response["error"]["code"];
    if *code == TASK_NOT_CANCELABLE || *code == UNSUPPORTED_OPERATION {
        return match subject.get(task).await?.is_terminal() {
            true => too_quick(),
            false => Ok(Untested("the agent declines to cancel, as it may".into())),
        };
    }
    let canceled = canceled.result().context("cannot cancel the task")?;
    sleep(subject.plan.settle).await;
    let after = subject.get(task).await?;
    ensure!(
        after.state() == TaskState::Canceled,
        "the task is {} after its cancellation",
        after.state()
    );
    let known =
        if canceled.artifacts().is_empty() { before.artifacts() } else { canceled.artifacts() };
    ensure!(
        parts(after.artifacts()).iter().all(|part| parts(known).contains(part)),
        "an artifact appeared after the cancellation"
    );
    Ok(Holds("canceled, with no artifact after it".into()))
}

/// A 0.1 agent cannot be told not to wait, so there a stream gives the task's id.
async fn start_slow_task(subject: &Subject<'_>) -> Result<(Said, Responses)> {
    let mut params = json!({ "message": client::message(vec![json!({ "text": subject.plan.texts.slow_text })]) });
    let is_01 = subject.endpoint.protocol.is_01();
    if !is_01 {
        params["configuration"] = json!({ "returnImmediately": true });
    }
    let method =
        if is_01 && subject.card.claims("streaming") { Method::Stream } else { Method::Send };
    let mut responses = subject.call(method, params).await?;
    Ok((Said::first(&mut responses).await?.result()?, responses))
}

pub async fn terminal_state(subject: &Subject<'_>) -> Result<Verdict> {
    let ended = subject.converse(subject.greeting()).await?;
    let (Some(task), state) = (ended.task(), ended.state()) else {
        return Ok(Untested(NO_TASK.into()));
    };
    if !ended.is_terminal() {
        return Ok(Untested(format!("the task is {state}; give a --text that ends one")));
    }
    let stays = async |after: &str| {
        let now = subject.get(task).await?.state();
        ensure!(now == state, "the task was {state}, and is {now} after {after}");
        Ok(())
    };
    subject.ask(Method::Cancel, json!({ "id": task })).await?;
    stays("a cancellation").await?;
    // In 0.1 a message may reopen a task.
    if !subject.endpoint.protocol.is_01() {
        let mut message = subject.greeting();
        (message["taskId"], message["contextId"]) = (json!(task), json!(ended.reply.ids.context));
        let answer = subject.ask(Method::Send, json!({ "message": message })).await?;
        ensure!(
            answer.task() != Some(task) || answer.state() == state,
            "a message reopened the {state} task"
        );
    }
    sleep(subject.plan.settle).await;
    stays("a while").await?;
    Ok(Holds(format!("it stays {state}")))
}

pub async fn artifacts(subject: &Subject<'_>) -> Result<Verdict> {
    let ended = subject.succeed(subject.greeting()).await?;
    let Some(task) = ended.task() else { return Ok(Untested(NO_TASK.into())) };
    if ended.state() != TaskState::Completed {
        return Ok(Untested(format!(
            "the task is {}; give a --text that completes one",
            ended.state()
        )));
    }
    ensure!(!parts(ended.artifacts()).is_empty(), "the completed task has no artifact");
    let first = subject.get(task).await?;
    sleep(subject.plan.settle).await;
    let later = subject.get(task).await?;
    ensure!(
        parts(first.artifacts()) == parts(ended.artifacts())
            && later.artifacts() == first.artifacts(),
        "the artifacts changed after the task completed"
    );
    Ok(Holds("present and unchanged".into()))
}

fn parts(artifacts: &[Value]) -> Vec<&Value> {
    artifacts.iter().filter_map(|artifact| artifact["parts"].as_array()).flatten().collect()
}
