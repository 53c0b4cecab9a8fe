//! Puts every part of an agent's reply before its `reply` guards.

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_ENCODING;
use serde_json::{Value, json};

use super::chain::Chain;
use super::links;
use crate::a2a::call::{Call, without_mark};
use crate::a2a::error::Invalid;
use crate::a2a::held_event::{ENTRY_BYTES, Event};
use crate::a2a::json::{Object, TranslateError};
use crate::a2a::message::Message;
use crate::a2a::protocol::Protocol;
use crate::a2a::reply_buffer::ReplyBuffer;
use crate::a2a::reply_index::{self, Entry, Holder, SharedIds};
use crate::a2a::reply_run::{Ending, Run};
use crate::a2a::{history, sse};
use crate::config::StreamMode;
use crate::net::buffer::{self, Share};
use crate::net::offload;
use crate::proxy::error::ProxyError;
use crate::proxy::session::Session;
use crate::upstream::{Content, ReplyLimits, UpstreamError, UpstreamResponse};

/// More decisions than this at once would hold up a thread that serves sockets.
const MAX_DECISIONS_IN_PLACE: usize = 32;

/// How long unfinished text waits for more, so that chunks which come together share a decision.
const GATHER: Duration = Duration::from_millis(20);

/// Held text is judged again on each pass, so the wait grows with it.
const BYTES_PER_MICROSECOND: usize = 4;

/// How some agents end a stream.
const DONE: &[u8] = b"[DONE]";

pub struct ReplyGuards {
    chain: Chain,
    /// The caller's, without its parts.
    message: Message,
    protocol: Protocol,
    /// How many messages of a history the caller asked for.
    history: Option<usize>,
    limits: ReplyLimits,
    /// The first that the reply has named, for the events that name none.
    ids: SharedIds,
    buffer: ReplyBuffer,
    share: Share,
    /// Whether judged events may pass those that are held.
    is_overtaking: bool,
}

impl ReplyGuards {
    pub(super) fn new(chain: Chain, call: &mut Cow<'_, Call>) -> Self {
        let copy = |bytes: &[u8]| buffer::counted(Bytes::copy_from_slice(bytes));
        let message = match &call.message {
            Some(message) => message.detached(copy),
            None => call.as_message().detached(copy),
        };
        let history = chain.is_enforced().then(|| history::lift_limit(call)).flatten().map(
            |(lifted, limit)| {
                *call = Cow::Owned(lifted);
                limit
            },
        );
        let limits = ReplyLimits::new(&chain.context.snapshot.config.limits);
        let (ids, buffer, share, is_overtaking) = Default::default();
        Self {
            chain,
            message,
            protocol: call.protocol,
            history,
            limits,
            ids,
            buffer,
            share,
            is_overtaking,
        }
    }

    /// Judges a reply that has come whole. A stream's events are left for [`Self::push`].
    pub async fn judge(
        &mut self,
        response: &mut UpstreamResponse,
        session: &mut Session,
    ) -> Result<(), ProxyError> {
        self.chain.context.texts.release();
        let (is_events, is_about_credentials) =
            (response.is_events(), response.is_about_credentials());
        if let Content::Whole(bytes, reply) = &mut response.content {
            // What follows is the guards' time, and not the agent's.
            session.attempt.ended = Some(session.started.elapsed());
            // In REST a reply may be empty.
            if bytes.is_empty() {
                return Ok(());
            }
            if is_about_credentials && Object::parse(&without_mark(bytes.clone())).is_err() {
                *bytes = self.judge_page(bytes, session).await.map_err(withheld)?;
                response.head.headers.remove(CONTENT_ENCODING);
                return Ok(());
            }
            let judged = match is_events {
                true => self.judge_events(bytes, session).await,
                false => {
                    self.judge_json(without_mark(bytes.clone()), session).await.map_err(withheld)
                }
            };
            // The agent has made its task, which needs its owner whatever the caller gets.
            *bytes = judged.inspect_err(|_| session.on_reply(reply.clone(), bytes.len()))?;
        }
        response.normalize_head(self.protocol);
        Ok(())
    }

    async fn judge_json(
        &mut self,
        json: Bytes,
        session: &mut Session,
    ) -> Result<Bytes, ProxyError> {
        let json = self.without_links(json);
        let entries = self.index(&json)?;
        self.buffer.push(json.clone(), json.clone(), entries);
        self.buffer.end();
        self.decide(session).await?;
        let event = self.release(false)?.pop().expect("it has been judged");
        Ok(if event.is_changed { buffer::counted(event.json) } else { json })
    }

    /// A refusal of credentials may be a web page, which is judged as an error's message. One that is
    /// not plain UTF-8 cannot be, and is dropped.
    async fn judge_page(
        &mut self,
        page: &[u8],
        session: &mut Session,
    ) -> Result<Bytes, ProxyError> {
        let Some(page) = str::from_utf8(page).ok().filter(|it| !it.contains('\0')) else {
            return Ok(if self.chain.is_enforced() {
                Bytes::new()
            } else {
                Bytes::copy_from_slice(page)
            });
        };
        let judged = self.judge_json(json!({ "error": page }).to_string().into(), session).await?;
        let judged: Value = serde_json::from_slice(&judged).unwrap_or_default();
        Ok(judged["error"].as_str().unwrap_or_default().to_owned().into())
    }

    async fn judge_events(
        &mut self,
        stream: &[u8],
        session: &mut Session,
    ) -> Result<Bytes, ProxyError> {
        let mut judged = Vec::new();
        for event in sse::split(stream) {
            judged.extend(self.push(event, session).await?);
        }
        judged.extend(self.end(session).await?);
        Ok(buffer::counted(judged.concat().into()))
    }

    /// Takes in one event of a stream, and gives those that may go to the caller now.
    pub async fn push(
        &mut self,
        event: Bytes,
        session: &mut Session,
    ) -> Result<Vec<Bytes>, ProxyError> {
        let event = without_mark(event);
        match sse::data(&event) {
            Some(data) if data.trim_ascii() == DONE => {
                self.buffer.end();
                self.buffer.push(event, data, Vec::new());
            }
            Some(data) if is_json(&data) => {
                let data = self.without_links(data);
                let entries = self.index(&data).map_err(withheld)?;
                self.buffer.push(event, data, entries);
            }
            _ if !self.chain.is_enforced() => self.buffer.push(event, Bytes::new(), Vec::new()),
            Some(_) if sse::is_error(&event) => {
                let unreadable = Invalid::Params(
                    "the agent ended its stream with an error that is not JSON".into(),
                );
                return Err(withheld(ProxyError::AmbiguousReply(unreadable)));
            }
            // Comments and other data are no part of A2A, and no guard could judge them.
            _ => return Ok(vec![Bytes::from_static(sse::KEEP_ALIVE)]),
        }
        if self.chain.guards.iter().all(|guard| guard.config.stream == StreamMode::Events) {
            self.buffer.end();
        }
        self.judged_events(session).await
    }

    /// The events that are still held when a stream ends.
    pub async fn end(&mut self, session: &mut Session) -> Result<Vec<Bytes>, ProxyError> {
        self.buffer.end();
        self.judged_events(session).await
    }

    pub fn is_holding(&self) -> bool {
        !self.buffer.is_empty()
    }

    /// The events that have been judged, and only wait behind others that have not.
    pub fn overtaking(&mut self) -> Result<Vec<Bytes>, ProxyError> {
        self.is_overtaking = true;
        Ok(self.release(true).map_err(withheld)?.iter().map(framed).collect())
    }

    /// When [`Self::flow`] is next worth calling, if it is.
    pub fn flow_after(&self) -> Option<Duration> {
        let is_due =
            self.chain.lets_text_flow() && self.buffer.open.values().any(|it| it.is_active());
        is_due.then(|| {
            GATHER + Duration::from_micros((self.buffer.bytes() / BYTES_PER_MICROSECOND) as u64)
        })
    }

    /// Asks the guards about text that has not ended, and gives the events that they release.
    pub async fn flow(&mut self, session: &mut Session) -> Result<Vec<Bytes>, ProxyError> {
        let released = async {
            let (mut has_paused, mut decisions) = (false, 0);
            let ReplyBuffer { open, events, .. } = &mut self.buffer;
            for (artifact, sequence) in open.iter_mut().filter(|(_, it)| it.is_active()) {
                let is_paused = sequence.notice_pause();
                let ending =
                    if is_paused && artifact.is_none() { Ending::Paused } else { Ending::Open };
                let mut run = sequence.show(events, ending);
                run.ids = run.ids.or(&self.ids);
                share_thread(&mut decisions, &run).await;
                let (passed, is_changed) =
                    self.chain.on_run(&self.message, run, &mut sequence.backlogs, session).await?;
                sequence.settle(events, passed, is_changed);
                has_paused |= is_paused && artifact.is_some();
            }
            // The texts that the guards wrote have gone on, or stand in for events that are counted.
            self.chain.context.texts.release();
            if !has_paused {
                return self.release(self.is_overtaking);
            }
            let released = self.buffer.release_starts(self.protocol);
            self.let_go(released)
        };
        Ok(released.await.map_err(withheld)?.iter().map(framed).collect())
    }

    async fn judged_events(&mut self, session: &mut Session) -> Result<Vec<Bytes>, ProxyError> {
        self.decide(session).await.map_err(withheld)?;
        let mut released =
            Vec::from_iter(self.release(false).map_err(withheld)?.iter().map(framed));
        if self.check_room().is_err() && self.chain.lets_text_flow() {
            self.is_overtaking = true;
            released.extend(self.flow(session).await?);
        }
        self.check_room().map_err(withheld)?;
        Ok(released)
    }

    fn without_links(&self, json: Bytes) -> Bytes {
        match self.chain.context.snapshot.files.is_some() && self.chain.is_enforced() {
            true => {
                links::without_links(json, self.protocol, self.limits.most.0 as usize / ENTRY_BYTES)
            }
            false => json,
        }
    }

    fn index(&mut self, json: &Bytes) -> Result<Vec<Entry>, ProxyError> {
        let most = self.limits.most.0 as usize / ENTRY_BYTES;
        let reads_fields = self.chain.guards.iter().any(|guard| guard.reads_fields);
        let (entries, ids) = match reply_index::index(json, self.protocol, most, reads_fields) {
            Err(_) if !self.chain.is_enforced() => Default::default(),
            indexed => indexed.map_err(ProxyError::AmbiguousReply)?,
        };
        self.ids = self.ids.or(&ids);
        for entry in &entries {
            match entry {
                Entry::State(state) => self.chain.reply_state = Some(state.name()),
                Entry::Parts(list) if list.holder == Holder::Error => {
                    self.chain.reply_state = Some("error")
                }
                Entry::EndOfTask => self.chain.reply_state = None,
                Entry::Parts(_) => {}
            }
        }
        Ok(entries)
    }

    /// Judges each sequence that has ended.
    async fn decide(&mut self, session: &mut Session) -> Result<(), ProxyError> {
        if !session.keepers.is_empty() && (self.ids.task.is_some() || self.ids.context.is_some()) {
            Box::pin(self.chain.introduce(&self.message, &self.ids, session)).await?;
        }
        let mut decisions = 0;
        while let Some((mut sequence, ending)) = self.buffer.ended.pop_front() {
            let mut run = sequence.show(&self.buffer.events, ending);
            run.ids = run.ids.or(&self.ids);
            share_thread(&mut decisions, &run).await;
            let (passed, is_changed) =
                self.chain.on_run(&self.message, run, &mut sequence.backlogs, session).await?;
            sequence.settle(&mut self.buffer.events, passed, is_changed);
        }
        Ok(())
    }

    fn release(&mut self, overtake: bool) -> Result<Vec<Event>, ProxyError> {
        let released = self.buffer.release(self.protocol, overtake);
        self.let_go(released)
    }

    /// Finishes events that have left the buffer, and gives back their room.
    fn let_go(
        &mut self,
        released: Result<Vec<Event>, TranslateError>,
    ) -> Result<Vec<Event>, ProxyError> {
        let untranslatable = |error| UpstreamError::Reply { error, reply: Bytes::new() };
        let mut events = released.map_err(untranslatable)?;
        if let Some(most) = self.history {
            for event in &mut events {
                let trimmed = history::trimmed(&event.json, most).map_err(untranslatable)?;
                (event.json, event.is_changed) = (trimmed, true);
            }
        }
        if !self.is_holding() {
            self.is_overtaking = false;
            self.chain.context.texts.release();
        }
        self.share.resize(self.buffer.bytes());
        Ok(events)
    }

    fn check_room(&self) -> Result<(), ProxyError> {
        let held = self.buffer.bytes() as u64;
        if held > self.limits.most.0 {
            Err(ProxyError::HoldsTooMuch(self.limits.most))
        } else if held > buffer::SMALL && !buffer::fits(0, self.limits.room) {
            Err(ProxyError::NoRoom(self.chain.context.snapshot.config.limits.buffered()))
        } else {
            Ok(())
        }
    }
}

/// Counts the `decisions` since the thread was last shared, and leaves the worker if they are too many.
async fn share_thread(decisions: &mut usize, next: &Run) {
    *decisions += usize::from(!next.is_empty()) + next.parts.len() / 64;
    if *decisions > MAX_DECISIONS_IN_PLACE {
        *decisions = 0;
        offload::leave_worker().await;
    }
}

fn is_json(data: &[u8]) -> bool {
    matches!(data.trim_ascii_start().first(), Some(b'{' | b'['))
}

fn framed(event: &Event) -> Bytes {
    sse::rewritten(&event.frame, &event.json)
}

fn withheld(cause: ProxyError) -> ProxyError {
    ProxyError::ReplyWithheld(cause.into())
}
