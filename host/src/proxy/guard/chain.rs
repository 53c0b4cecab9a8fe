//! Guards in order, each on the last one's result.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::records;
use crate::a2a::join;
use crate::a2a::media::Modality;
use crate::a2a::message::{Message, Outer};
use crate::a2a::part::Part;
use crate::a2a::reply_run::{Backlog, Ending, Run};
use crate::a2a::splice::Written;
use crate::config::StreamMode;
use crate::gateway::Guard;
use crate::net::offload;
use crate::policy::{Action, Fact, Options, Plan};
use crate::proxy::context::{RequestContext, SelectedPolicy};
use crate::proxy::decide::{PolicyRun, plan_of};
use crate::proxy::error::ProxyError;
use crate::proxy::session::Session;
use crate::upstream::Agent;

/// A longer text takes too long to share out among its parts for a thread that serves sockets.
const MAX_SPLIT_IN_PLACE: usize = 4096;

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
}

/// A message as one guard has left it.
struct Changed {
    /// With its new fields, and its parts before the guard's actions.
    message: Message,
    /// For each part in order, its index and the parts that go in its place, if they do.
    parts: Vec<(usize, Vec<Part>)>,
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

    /// Whether text can pass all of them before it has ended.
    pub fn lets_text_flow(&self) -> bool {
        // One that judges each event alone must get whole events, so it may not follow one that releases less.
        let is_on_events = |guard: &&Arc<Guard>| guard.config.stream == StreamMode::Events;
        let mut rest = self.guards.iter().skip_while(is_on_events);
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
        let run = PolicyRun::new(
            &self.context,
            self.policy.clone(),
            guard.policy.at.stage,
            &self.agents,
            &Arc::new(message.with(joined)),
            session,
        )?;
        run.input.tell_pieces(&ranges, message);
        if guard.config.capture {
            run.input.query_env();
        }
        if let Some(state) = self.reply_state {
            run.input.tell(Fact::ReplyState, state.into());
        }
        if let Some((reply, released)) = reply {
            run.input.tell(Fact::FromAgent, reply.is_from_agent.into());
            run.input.tell_ending(reply.ending, released);
        }
        let ran = run.run(&guard.policy, session).await;
        if ran.is_discarded {
            self.needs_whole_text.fetch_or(run.input.ignores_unfinished_text(), Ordering::Relaxed);
            return Ok(Verdict { changed: None, kept: None });
        }
        records::note(session, guard, &ran.decision, ran.took);
        records::keep_recording(session, guard, &run.input, |it| ran.summary(&run.input, it));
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

/// How many bytes of the text that it leaves in the last part lie beyond its `release`.
fn kept_by(plan: &Plan, message: &Message) -> Option<usize> {
    let (release, last) = (plan.options.as_ref()?.release?, message.parts.last()?);
    let length = match plan.actions.last()? {
        Action::Native if last.modality == Modality::Text => last.text()?.len(),
        Action::Replace(text) => text.len(),
        Action::Rewrite(parts) => {
            let texts = parts.iter().rev().take_while(|it| it.modality == Modality::Text);
            texts.filter_map(Part::text).map(|it| it.len()).sum()
        }
        _ => 0,
    };
    Some(length.saturating_sub(release))
}

/// `ranges` are those of the parts of `message` for which each of the guard's parts stands.
async fn apply(
    run: &PolicyRun,
    plan: &Plan,
    message: &Message,
    ranges: Vec<Range<usize>>,
    session: &mut Session,
) -> Result<Changed, ProxyError> {
    let mut message = run.input.edited(plan.edits())?.unwrap_or_else(|| message.clone());
    if ranges.is_empty() {
        message.parts.clear();
        return Ok(Changed { message, parts: Vec::new() });
    }
    let (parts, mut changes) = (&message.parts, Vec::new());
    let firsts = Vec::from_iter(ranges.iter().map(|range| parts[range.start].clone()));
    let replacements = run.replacements(plan, &firsts, session).await?;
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
    Ok(Changed { message, parts: changes })
}

/// Each new part gets the tag of the one whose place it takes. `changes` are in the order of their parts.
fn replaced<T: Copy>(
    parts: impl Iterator<Item = (T, Part)>,
    changes: Vec<(usize, Vec<Part>)>,
) -> impl Iterator<Item = (T, Part)> {
    let mut changes = changes.into_iter().peekable();
    parts.enumerate().flat_map(move |(index, (tag, part))| {
        let new = changes.next_if(|(at, _)| *at == index).map_or_else(|| vec![part], |it| it.1);
        new.into_iter().map(move |part| (tag, part))
    })
}

/// Indexes parts that a plan has written, so that the next guard can judge them.
pub fn read_parts(parts: Vec<Written>) -> Result<Vec<Part>, ProxyError> {
    parts.iter().map(|Written(protocol, json)| Ok(Part::parse(json, *protocol)?)).collect()
}
