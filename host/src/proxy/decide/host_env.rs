//! What a running proxy can tell a policy beyond the message.

use std::sync::{Arc, Mutex, PoisonError};

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::OwnedMutexGuard;

use super::asking;
use super::transcoding::Transcoding;
use crate::a2a::media::Modality;
use crate::a2a::part::Part;
use crate::gateway::{PolicyConfig, Snapshot};
use crate::policy::{Answer, Fact, Health, HostCall, HostEnv, Load, Prices, Quota, Urgency};
use crate::proxy::bill::Bill;
use crate::proxy::context::{Continues, RequestContext, Sender};
use crate::proxy::error::ProxyError;
use crate::proxy::members::Agents;
use crate::proxy::quota::Spent;
use crate::store;
use crate::telemetry::Span;
use crate::upstream::Agent;

pub struct LiveEnv {
    pub context: Arc<RequestContext>,
    pub policy: Arc<PolicyConfig>,
    /// One for each candidate.
    pub offered: Agents,
    /// None for a message that is all text.
    pub transcoding: Option<Box<Transcoding>>,
    /// The call's.
    pub span: Span,
    /// What policies have counted, until their plans say whether it is a quota.
    pub counted: Mutex<Vec<Spent>>,
    /// Held by a policy that has asked for the latest state, until it has decided.
    pub turn: Mutex<Option<OwnedMutexGuard<()>>>,
}

impl LiveEnv {
    pub fn transcoding(&self) -> &Transcoding {
        self.transcoding.as_ref().expect("a transcoder takes the part, so it is not text")
    }

    /// A file's text, which counts against what the message may hold, or why there is none.
    fn for_policy(&self, text: Result<&str, &ProxyError>) -> Result<String, String> {
        match text {
            Ok(text) => {
                self.context.hold(text.len()).map(|()| text.into()).map_err(|it| it.to_string())
            }
            Err(ProxyError::Transcode { error, .. }) => Err(error.to_string()),
            Err(error) => Err(error.to_string()),
        }
    }

    pub fn end_turn(&self) {
        self.turn.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    /// Ends a decision of the policy with this `scope`.
    pub fn settle_counts(&self, scope: &str, quota: Option<Quota>, bill: Option<&Bill>) {
        let Some(quotas) = self.context.quotas_for(scope) else { return };
        let mut counted = self.counted.lock().unwrap_or_else(PoisonError::into_inner);
        let counted = counted.extract_if(.., |it| *it.scope.name == *scope);
        match (quota, bill) {
            (None, _) => counted.for_each(drop),
            (Some(Quota::Fixed), _) => quotas.add(counted),
            // A consultation's cost reaches the other budgets as part of its parent's.
            (Some(Quota::Cost), Some(bill)) if self.context.is_own(scope) => {
                counted.for_each(|it| bill.reserve(it))
            }
            (Some(Quota::Cost), _) => counted.for_each(Spent::give_back),
        }
    }
}

impl HostEnv for LiveEnv {
    fn check_transcoder(&self, part: &Part, name: Option<&str>) -> Result<Option<String>, String> {
        let found = self.policy.transcoders.find(part, name)?;
        Ok(name.filter(|name| *name != found.name).map(|_| found.name.clone()))
    }

    fn conversions(&self, part: &Part) -> &'static [&'static str] {
        crate::transcode::conversions(part)
    }

    fn health(&self, agent: usize) -> Option<Health> {
        Some(self.offered.get(agent)?.stats.health())
    }

    fn load(&self, transcoder: &str) -> Option<Load> {
        let [running, waiting, queue] =
            self.policy.transcoders.named(transcoder)?.load().map(|it| it as u32);
        Some(Load { running, waiting, queue })
    }

    /// A specialist is taken to get the part natively.
    fn price(&self, modality: Modality, transcoder: Option<&str>, agent: usize) -> Prices {
        let Snapshot { config, routes, .. } = &*self.context.snapshot;
        let price = |agent: &Agent| agent.config.price.clone().unwrap_or_default();
        let as_text = transcoder.map(|name| {
            let transcoder = &config.transcoders[name];
            let specialist = transcoder.agent.as_ref().map(|it| price(&routes[it].members[0]));
            transcoder.price.unwrap_or(0.0)
                + specialist.map_or(0.0, |it| it.message + it.of_part(modality))
        });
        Prices { native: price(&self.offered[agent]).of_part(modality), as_text }
    }

    fn fact(&self, fact: Fact) -> Option<Value> {
        Some(match (fact, self.context.continues.get()) {
            (Fact::ContinuesTask, Some(Continues::IfKnown(_))) => return None,
            (Fact::Synced, _) => return None,
            (Fact::ContinuesTask, continues) => continues.is_some().into(),
            (Fact::MessagePrices, _) if self.context.snapshot.has_prices => {
                let prices = self.offered.iter().map(|it| it.config.price.as_ref());
                prices.map(|it| it.map_or(0.0, |it| it.message)).collect()
            }
            (Fact::Route, _) => self.context.route.name.as_str().into(),
            (Fact::RequestId, _) => self.context.id.as_str().into(),
            _ => Value::Null,
        })
    }

    /// An agent that cannot say may have the task.
    fn has_task(&self) -> BoxFuture<'_, Option<bool>> {
        Box::pin(async move {
            let Continues::IfKnown(task) = self.context.continues.get()? else { return None };
            Some(asking::has_task(&self.context, task).await.unwrap_or(true))
        })
    }

    fn call(&self, scope: &str, call: &HostCall) -> Option<Answer> {
        let state = || self.context.gateway.state.local.scope(scope);
        let (HostCall::Count { key, amount, seconds }, Some(quotas)) =
            (call, self.context.quotas_for(scope))
        else {
            return call.on(state);
        };
        let spent = Spent::new(state(), key, f64::from_bits(*amount), *seconds);
        quotas.make_room(&spent);
        let answer = call.on(|| spent.scope.clone());
        if let Some(Answer::Count(Ok(_))) = answer {
            self.counted.lock().unwrap_or_else(PoisonError::into_inner).push(spent);
        }
        answer
    }

    fn ask<'a>(
        &'a self,
        call: &'a HostCall,
        policy: &'a str,
        urgency: Urgency,
    ) -> BoxFuture<'a, Option<Answer>> {
        Box::pin(asking::ask(&self.context, call, policy, urgency == Urgency::Shadow, &self.span))
    }

    /// A shadow never queues for a transcoder, where it would stand in front of live parts, and
    /// never sends a specialist a message.
    fn transcript(
        &self,
        part: usize,
        transcoder: &str,
        urgency: Urgency,
    ) -> BoxFuture<'_, Option<Result<String, String>>> {
        let with = transcoder.to_owned();
        Box::pin(async move {
            let transcoder = self.policy.transcoders.named(&with)?;
            if urgency == Urgency::Shadow
                && (!transcoder.has_room() || transcoder.specialist().is_some())
            {
                return None;
            }
            let transcript = self.transcoding().transcript(part, &with).await;
            Some(self.for_policy(transcript.as_ref().map(|it| &*it.text)))
        })
    }

    /// A shadow gets only what the live policy has read.
    fn file_text(
        &self,
        part: usize,
        urgency: Urgency,
    ) -> BoxFuture<'_, Option<Result<String, String>>> {
        Box::pin(async move {
            let transcoding = self.transcoding();
            if urgency == Urgency::Shadow && !transcoding.readings[part].words.initialized() {
                return None;
            }
            Some(self.for_policy(transcoding.file_text(part).await.as_ref().map(|it| &*it.0.text)))
        })
    }

    fn sync<'a>(&'a self, conversation: Option<&'a str>) -> BoxFuture<'a, bool> {
        let RequestContext { gateway, route, sender, .. } = &*self.context;
        Box::pin(async move {
            if let Some(id) = conversation {
                let key =
                    format!("{} {} {}", route.name, self.context.caller_key(), store::key(id));
                let turn = gateway.state.turn(key).await;
                *self.turn.lock().unwrap_or_else(PoisonError::into_inner) = Some(turn);
            }
            // What a dry run writes must not reach the store.
            matches!(sender, Sender::DryRun)
                || (gateway.store.database.health.is_up() && gateway.state.sync().await.is_ok())
        })
    }
}
