//! Guards in order, each on the last one's result.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::changes::{Changed, apply, kept_by, replaced};
use super::records;
use crate::a2a::join;
use crate::a2a::message::{Message, Outer};
use crate::a2a::part::Part;
use crate::a2a::reply_index::SharedIds;
use crate::a2a::reply_run::{Backlog, Ending, Run};
use crate::config::{Stage, StreamMode};
use crate::gateway::Guard;
use crate::policy::{Fact, Options};
use crate::proxy::context::{RequestContext, SelectedPolicy};
use crate::proxy::decide::{PolicyRun, plan_of};
use crate::proxy::error::ProxyError;
use crate::proxy::session::Session;
use crate::upstream::Agent;

/// How much of a stream is kept for the guards that are only monitored. They judge more in several pieces.
const MAX_COPIED_BYTES: usize = 1 << 20;

pub struct Chain {
    pub context: Arc<RequestContext>,
    pub guards: Vec<Arc<Guard>>,
    /// The candidate agents or, at `reply`, the agent that is replying.
    pub agents: Vec<Arc<Agent>>,
    /// The guards use its transcoders.
    pub policy: SelectedPolicy,
    /// For a reply, the latest state in it, or `error`.
    pub reply_state: Option<&'static str>,
    /// Whether a guard has turned out to know nothing of unfinished text.
    pub needs_whole_text: AtomicBool,
    /// How much the backlogs hold for guards that are only monitored.
    pub copied_bytes: AtomicUsize,
}

/// What one guard has decided.
struct Verdict {
    changed: Option<Changed>,
    /// Of unfinished text, how many bytes at the end of its result it keeps. None if it releases nothing.
    kept: Option<usize>,
}

impl Chain {
    /// None if the message passes as it came. The plans' options are added to `options`, and an answer ends the chain.
    pub async fn on_message(
        &self,
        message: &Message,
        options: &mut Options,
        session: &mut Session,
    ) -> Result<Option<Message>, ProxyError> {
        let mut changed = None;
        for guard in &self.guards {
            let current = changed.as_ref().unwrap_or(message);
            if let Some(Changed { mut message, parts }) =
                self.decide(guard, current, None, options, session).await?.changed
            {
                let own = std::mem::take(&mut message.parts).into_iter().map(|part| ((), part));
                message.parts = replaced(own, parts).map(|(_, part)| part).collect();
                changed = Some(message);
            }
            if options.answer.is_some() {
                break;
            }
        }
        Ok(changed)
    }

    /// Whether any of them can change or refuse anything.
    pub fn is_enforced(&self) -> bool {
        self.guards.iter().any(|guard| guard.config.enforce)
    }

    /// Tells the guards that have kept a secret about a message which conversation it has joined. Its reply
    /// may have nothing else for them to judge.
    pub async fn introduce(
        &self,
        asked: &Message,
        ids: &SharedIds,
        session: &mut Session,
    ) -> Result<(), ProxyError> {
        let (keepers, run) = (
            std::mem::take(&mut session.keepers),
            Run { ids: ids.clone(), is_from_agent: true, ..Run::default() },
        );
        let mut message = run.as_message(asked);
        message.parts.push(Part::of_text(""));
        for guard in self.guards.iter().filter(|it| keepers.contains(&it.policy.at.scope)) {
            self.decide(guard, &message, Some((&run, "")), &mut Options::default(), session)
                .await?;
        }
        Ok(())
    }

    /// Whether text can pass all of them before it has ended.
    pub fn lets_text_flow(&self) -> bool {
        // One that judges each event alone must get whole events, so it may not follow one that releases less.
        let is_on_events = |guard: &&Arc<Guard>| guard.config.stream == StreamMode::Events;
        let mut rest = self.guards.iter().filter(|it| it.config.enforce).skip_while(is_on_events);
        !self.needs_whole_text.load(Ordering::Relaxed)
            && rest.all(|it| it.reads_unfinished && !is_on_events(&it))
    }

    /// Passes `run` and each guard's backlog through the chain. Returns what the last guard released, and
    /// whether any guard changed something. `asked` is the caller's message, for its metadata.
    pub async fn on_run(
        &self,
        asked: &Message,
        mut run: Run,
        backlogs: &mut Vec<Backlog>,
        session: &mut Session,
    ) -> Result<(Run, bool), ProxyError> {
        // Each run of a reply counts by itself.
        if let Some(quotas) = &self.context.quotas {
            quotas.keep();
        }
        let (ending, mut is_changed) = (run.ending, false);
        backlogs.resize_with(self.guards.len(), Backlog::default);
        for (guard, backlog) in self.guards.iter().zip(backlogs) {
            if run.is_empty() && ending == Ending::Open {
                break;
            }
            if !guard.config.enforce {
                Box::pin(self.monitor(guard, asked, &run, backlog, session)).await?;
                continue;
            }
            let nothing = run.emptied();
            let mut input = std::mem::take(&mut backlog.run);
            input.append(std::mem::replace(&mut run, nothing));
            if guard.config.stream == StreamMode::Events {
                input.ending = if ending.is_open() { Ending::Cut } else { ending };
                for piece in input.by_event() {
                    is_changed |=
                        self.on_piece(guard, asked, piece, backlog, &mut run, session).await?;
                }
                run.ending = ending;
            } else if !input.is_empty() {
                is_changed |=
                    self.on_piece(guard, asked, input, backlog, &mut run, session).await?;
            }
        }
        Ok((run, is_changed))
    }

    /// The guard judges a copy of the text when that has ended, so nothing waits for more on its account.
    async fn monitor(
        &self,
        guard: &Guard,
        asked: &Message,
        run: &Run,
        backlog: &mut Backlog,
        session: &mut Session,
    ) -> Result<(), ProxyError> {
        let copied = self.copied_bytes.fetch_add(run.bytes(), Ordering::Relaxed) + run.bytes();
        backlog.copy.append(run.clone());
        if run.ending.is_open() && copied <= MAX_COPIED_BYTES {
            return Ok(());
        }
        let mut copy = std::mem::take(&mut backlog.copy);
        self.copied_bytes.fetch_sub(copy.bytes(), Ordering::Relaxed);
        copy.ending = if copy.ending.is_open() { Ending::Cut } else { copy.ending };
        if !copy.is_empty() {
            self.decide(
                guard,
                &copy.as_message(asked),
                Some((&copy, "")),
                &mut Options::default(),
                session,
            )
            .await?;
        }
        Ok(())
    }

    /// Adds to `passed` what the guard releases, and leaves the rest in its `backlog`. Says whether it changed anything.
    async fn on_piece(
        &self,
        guard: &Guard,
        asked: &Message,
        mut piece: Run,
        backlog: &mut Backlog,
        passed: &mut Run,
        session: &mut Session,
    ) -> Result<bool, ProxyError> {
        let (message, reply) = (piece.as_message(asked), Some((&piece, &*backlog.released)));
        let verdict = self.decide(guard, &message, reply, &mut Options::default(), session).await?;
        let Some(kept) = verdict.kept else {
            backlog.run = piece;
            return Ok(false);
        };
        let is_changed = verdict.changed.is_some();
        if let Some(Changed { message, parts }) = verdict.changed {
            let positions = piece.parts.iter().map(|(at, _)| *at);
            piece.parts = replaced(positions.zip(message.parts), parts).collect();
            if let Outer::Reply(fields) = message.outer {
                piece.fields.iter_mut().zip(fields).for_each(|(old, new)| old.1 = new);
            }
        }
        if piece.ending.is_open() {
            backlog.keep(&mut piece, kept);
        }
        passed.append(piece);
        Ok(is_changed)
    }

    /// One decision, in which adjacent text parts are one. A guard that reads fields is also asked
    /// about those that come with no parts, and gets an empty text for a part. A `reply` comes with the
    /// end of what the guard has released of it.
    async fn decide(
        &self,
        guard: &Guard,
        message: &Message,
        reply: Option<(&Run, &str)>,
        options: &mut Options,
        session: &mut Session,
    ) -> Result<Verdict, ProxyError> {
        let has_parts = !message.parts.is_empty();
        if !has_parts && !guard.reads_fields {
            return Ok(Verdict { changed: None, kept: Some(0) });
        }
        let (ranges, mut joined): (Vec<_>, Vec<_>) =
            join::joined(&message.parts).into_iter().unzip();
        joined.extend((!has_parts).then(|| Part::of_text("")));
        let mut run = PolicyRun::new(
            &self.context,
            self.policy.clone(),
            guard.policy.at.stage,
            &self.agents,
            &Arc::new(message.with(joined)),
            session,
        )?;
        run.is_enforced = guard.config.enforce;
        run.input.tell_pieces(&ranges, message);
        if guard.config.capture {
            run.input.query_env();
        }
        if self.context.consultation().is_some() {
            run.input.tell(Fact::Consultation, true.into());
        }
        if let Some(state) = self.reply_state {
            run.input.tell(Fact::ReplyState, state.into());
        }
        if let Some((reply, released)) = reply {
            run.input.tell(Fact::FromAgent, reply.is_from_agent.into());
            run.input.tell_ending(reply.ending, released);
        } else if guard.policy.at.stage == Stage::Reply {
            run.input.tell(Fact::FromAgent, true.into());
        }
        let ran = run.run(&guard.policy, session).await;
        if ran.is_discarded {
            self.needs_whole_text.fetch_or(run.input.ignores_unfinished_text(), Ordering::Relaxed);
            return Ok(Verdict { changed: None, kept: None });
        }
        records::note(session, guard, &ran.decision, ran.took);
        records::keep_recording(session, guard, &run.input, |it| ran.summary(&run.input, it));
        if !guard.config.enforce {
            return Ok(Verdict { changed: None, kept: Some(0) });
        }
        let mut plan = plan_of(&guard.policy, ran.decision)?;
        let is_open = reply.is_some_and(|(reply, _)| reply.ending.is_open());
        let kept = if is_open { kept_by(&plan, &run.input.message) } else { Some(0) };
        let changed = match plan.changes_message() && plan.answer().is_none() {
            true => Some(Box::pin(apply(&run, &plan, message, ranges, session)).await?),
            false => None,
        };
        options.extend(plan.options.take().filter(|_| has_parts));
        Ok(Verdict { changed, kept })
    }
}
