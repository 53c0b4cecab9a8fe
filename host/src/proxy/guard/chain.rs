//! Guards in order, each on the last one's result.

use std::ops::Range;
use std::sync::Arc;

use super::records;
use crate::a2a::join;
use crate::a2a::media::Modality;
use crate::a2a::message::{Message, Outer};
use crate::a2a::part::Part;
use crate::a2a::reply_run::Run;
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
    /// Those on offer or, for a reply, the one that gives it.
    pub agents: Vec<Arc<Agent>>,
    /// The guards use its transcoders.
    pub policy: SelectedPolicy,
    /// For a reply, the latest state in it, or `error`.
    pub reply_state: Option<&'static str>,
}

/// A message as one guard has left it.
struct Changed {
    /// With its new fields, and its parts before the guard's actions.
    message: Message,
    /// For each part in order, its index and the parts that go in its place, if they do.
    parts: Vec<(usize, Vec<Part>)>,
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
                self.decide(guard, current, None, options, session).await?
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

    /// The same for a run of a reply. `asked` is the caller's message, for its metadata.
    pub async fn on_run(
        &self,
        asked: &Message,
        mut run: Run,
        session: &mut Session,
    ) -> Result<Option<Run>, ProxyError> {
        // Each run of a reply counts by itself.
        if let Some(quotas) = &self.context.quotas {
            quotas.keep();
        }
        let mut is_changed = false;
        for guard in &self.guards {
            let whole = std::mem::take(&mut run);
            run = whole.emptied();
            let is_whole = guard.config.stream == StreamMode::Whole;
            for mut piece in if is_whole { vec![whole] } else { whole.by_event() } {
                let message = piece.as_message(asked);
                let decided = self
                    .decide(guard, &message, Some(&piece), &mut Options::default(), session)
                    .await?;
                if let Some(Changed { message, parts }) = decided {
                    let positions = piece.parts.iter().map(|(at, _)| *at);
                    piece.parts = replaced(positions.zip(message.parts), parts).collect();
                    if let Outer::Reply(fields) = message.outer {
                        piece.fields.iter_mut().zip(fields).for_each(|(old, new)| old.1 = new);
                    }
                    is_changed = true;
                }
                run.parts.append(&mut piece.parts);
                run.fields.append(&mut piece.fields);
            }
        }
        Ok(is_changed.then_some(run))
    }

    /// One decision, in which adjacent text parts are one. A guard that reads fields is also asked
    /// about those that come with no parts, and gets an empty text for a part.
    async fn decide(
        &self,
        guard: &Guard,
        message: &Message,
        reply: Option<&Run>,
        options: &mut Options,
        session: &mut Session,
    ) -> Result<Option<Changed>, ProxyError> {
        let has_parts = !message.parts.is_empty();
        if !has_parts && !guard.reads_fields {
            return Ok(None);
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
        if let Some(reply) = reply {
            run.input.tell(Fact::FromAgent, reply.is_from_agent.into());
            if reply.is_unfinished {
                run.input.tell(Fact::Unfinished, true.into());
            }
        }
        let ran = run.run(&guard.policy, session).await;
        records::note(session, guard, &ran.decision, ran.took);
        records::keep_recording(session, guard, &run.input, |it| ran.summary(&run.input, it));
        let mut plan = plan_of(&guard.policy, ran.decision)?;
        let changed = match plan.changes_message() && plan.answer().is_none() {
            true => Some(Box::pin(apply(&run, &plan, message, ranges, session)).await?),
            false => None,
        };
        options.extend(plan.options.take().filter(|_| has_parts));
        Ok(changed)
    }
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
