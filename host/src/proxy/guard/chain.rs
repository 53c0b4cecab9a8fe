//! Guards in order, each on the last one's result.

use std::sync::Arc;

use crate::a2a::join;
use crate::a2a::media::Modality;
use crate::a2a::message::Message;
use crate::a2a::part::Part;
use crate::a2a::reply_buffer::Run;
use crate::a2a::splice::Written;
use crate::config::StreamMode;
use crate::gateway::Guard;
use crate::net::offload;
use crate::policy::{Action, Fact, Options};
use crate::proxy::call_log::CallLog;
use crate::proxy::context::{RequestContext, SelectedPolicy};
use crate::proxy::decide::{PolicyRun, plan_of};
use crate::proxy::error::ProxyError;
use crate::proxy::subrequest::RunSubrequest;
use crate::upstream::Agent;

/// A longer text takes too long to share out among its parts for a thread that serves sockets.
const MAX_SPLIT_IN_PLACE: usize = 4096;

pub struct Chain {
    pub context: Arc<RequestContext>,
    pub guards: Vec<Arc<Guard>>,
    /// Those on offer or, for a reply, the one that gives it.
    pub agents: Vec<Arc<Agent>>,
    /// The guards use its transcoders.
    pub policy: SelectedPolicy,
    pub run_subrequest: RunSubrequest,
    /// For a reply, the latest state in it, or `error`.
    pub reply_state: Option<&'static str>,
}

/// A part's index, and the parts that go in its place.
type Change = (usize, Vec<Part>);

impl Chain {
    /// None if the message passes as it came. The plans' options are added to `options`, and an answer ends the chain.
    pub async fn on_message(
        &self,
        message: &Message,
        options: &mut Options,
        log: &mut CallLog,
    ) -> Result<Option<Message>, ProxyError> {
        let run = Run {
            parts: message.parts.clone(),
            positions: vec![Default::default(); message.parts.len()],
        };
        Ok(self.on_run(message, run, options, log).await?.map(|run| message.with(run.parts)))
    }

    /// The same for other parts. `message` is the caller's, for its metadata.
    pub async fn on_run(
        &self,
        message: &Message,
        mut run: Run,
        options: &mut Options,
        log: &mut CallLog,
    ) -> Result<Option<Run>, ProxyError> {
        let mut is_changed = false;
        for guard in &self.guards {
            let is_whole = guard.config.stream == StreamMode::Whole;
            let pieces = run.positions.chunk_by(|one, next| is_whole || one.event == next.event);
            let (mut changes, mut start) = (Vec::new(), 0);
            for length in Vec::from_iter(pieces.map(<[_]>::len)) {
                let found = self
                    .decide(guard, message, &run.parts[start..start + length], options, log)
                    .await?;
                changes.extend(found.into_iter().map(|(index, parts)| (start + index, parts)));
                start += length;
            }
            if options.answer.is_some() {
                break;
            }
            if !changes.is_empty() {
                (run, is_changed) = (changed(run, changes), true);
            }
        }
        Ok(is_changed.then_some(run))
    }

    /// One decision, in which adjacent text parts are one.
    async fn decide(
        &self,
        guard: &Guard,
        message: &Message,
        parts: &[Part],
        options: &mut Options,
        log: &mut CallLog,
    ) -> Result<Vec<Change>, ProxyError> {
        let (ranges, joined): (Vec<_>, Vec<_>) = join::joined(parts).into_iter().unzip();
        let (stage, message) = (guard.policy.at.stage, Arc::new(message.with(joined)));
        let run = PolicyRun::new(
            &self.context,
            self.policy.clone(),
            stage,
            &self.agents,
            &message,
            log,
            self.run_subrequest,
        )?;
        run.input.tell_pieces(&ranges, parts);
        if guard.config.capture {
            run.input.query_env();
        }
        self.reply_state
            .into_iter()
            .for_each(|state| run.input.tell(Fact::ReplyState, state.into()));
        let (decision, took) = run.run(&guard.policy, log).await;
        log.guarded(guard, &run.input, &decision, took);
        let mut plan = plan_of(&guard.policy, decision)?;
        options.extend(plan.options.take());
        if !plan.changes_parts() || options.answer.is_some() {
            return Ok(Vec::new());
        }

        let mut changes = Vec::new();
        let replacements = Box::pin(run.replacements(&plan, log)).await?;
        for ((range, action), written) in ranges.into_iter().zip(&plan.actions).zip(replacements) {
            match action {
                Action::Native => {}
                Action::Replace(text) if parts[range.start].modality == Modality::Text => {
                    if range.len() > 1 && text.len() > MAX_SPLIT_IN_PLACE {
                        offload::leave_worker().await;
                    }
                    let shares = join::split(&parts[range.clone()], text);
                    changes.extend(range.zip(shares.into_iter().map(Vec::from_iter)));
                }
                _ => {
                    changes.extend((range.start..range.end - 1).map(|index| (index, Vec::new())));
                    changes.push((range.end - 1, read_parts(written)?));
                }
            }
        }
        Ok(changes)
    }
}

/// `changes` are in the order of their parts.
fn changed(run: Run, changes: Vec<Change>) -> Run {
    let (mut changed, mut changes) = (Run::default(), changes.into_iter().peekable());
    for (index, (part, position)) in run.parts.into_iter().zip(run.positions).enumerate() {
        match changes.next_if(|(at, _)| *at == index) {
            Some((_, parts)) => changed.parts.extend(parts),
            None => changed.parts.push(part),
        }
        changed.positions.resize(changed.parts.len(), position);
    }
    changed
}

/// Indexes parts that a plan has written, so that the next guard can judge them.
pub fn read_parts(parts: Vec<Written>) -> Result<Vec<Part>, ProxyError> {
    parts.iter().map(|Written(protocol, json)| Ok(Part::parse(json, *protocol)?)).collect()
}
