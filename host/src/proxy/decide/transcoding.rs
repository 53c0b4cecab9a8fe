//! Transcodes one message's parts: those that its policy asks about, and those that the plan names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::{OnceCell, Semaphore, SemaphorePermit, oneshot};

use crate::a2a::credentials;
use crate::a2a::error::excerpt;
use crate::a2a::media::Conversion;
use crate::a2a::message::Message;
use crate::a2a::part::{Content, Part};
use crate::a2a::splice::{Provenance, Written};
use crate::config::Stage;
use crate::proxy::bill::Bill;
use crate::proxy::consultation::{Consultation, MakeSubrequest, Queue, ReplyTo};
use crate::proxy::context::{RequestContext, SelectedPolicy, Sender};
use crate::proxy::effects::Collector;
use crate::proxy::error::ProxyError;
use crate::proxy::session::Session;
use crate::proxy::subrequest::Subrequest;
use crate::telemetry::Span;
use crate::transcode::{self, Choice, Source, Transcoder, Transcript, Words};
use crate::upstream::Agent;

type Consulted = Arc<OnceCell<Result<Transcript, Arc<ProxyError>>>>;

/// What is known of one file. It is read once, so that the plan's ranges are in the text that the policy saw.
#[derive(Default)]
pub struct Reading {
    pub source: OnceCell<Option<Source>>,
    /// With whether they were read from the source, and so have their places.
    pub words: OnceCell<(Arc<Words>, bool)>,
}

pub struct Transcoding {
    pub(super) context: Arc<RequestContext>,
    policy: SelectedPolicy,
    pub(super) message: Arc<Message>,
    stage: Stage,
    /// Those that the message may go to, whose guards a specialist gets too.
    leads: Mutex<Vec<Arc<Agent>>>,
    pub(super) span: Span,
    /// So few that a message's own files, at their largest, leave room for their texts.
    downloads: Semaphore,
    consultations: Option<(Queue, Collector)>,
    bill: Option<Arc<Bill>>,
    /// By part and transcoder, so that a specialist whom the policy asked is not asked again.
    consulted: Mutex<BTreeMap<(usize, String), Consulted>>,
    /// By part and transcoder.
    charged: Mutex<BTreeSet<(usize, String)>>,
    /// One for each part.
    pub(super) readings: Vec<Reading>,
}

impl Transcoding {
    pub fn new(
        context: &Arc<RequestContext>,
        policy: &SelectedPolicy,
        message: &Arc<Message>,
        stage: Stage,
        leads: &[Arc<Agent>],
        session: &Session,
    ) -> Self {
        let limits = &context.snapshot.config.limits;
        let downloads = (limits.buffered().0 / limits.body.0 / 2).clamp(1, 1024);
        Self {
            context: context.clone(),
            policy: policy.clone(),
            message: message.clone(),
            stage,
            leads: leads.to_vec().into(),
            span: session.span.clone(),
            downloads: Semaphore::new(downloads as usize),
            consultations: session.consultations.clone(),
            bill: session.bill.clone(),
            charged: Mutex::default(),
            consulted: Mutex::default(),
            readings: message.parts.iter().map(|_| Reading::default()).collect(),
        }
    }

    fn charged(&self) -> MutexGuard<'_, BTreeSet<(usize, String)>> {
        self.charged.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn chose(&self, lead: &Arc<Agent>) {
        *self.leads.lock().unwrap_or_else(PoisonError::into_inner) = vec![lead.clone()];
    }

    /// `part` is the one at `index`, with its fields as the plan has left them.
    pub async fn text_part(
        &self,
        index: usize,
        part: &Part,
        with: &str,
    ) -> Result<Written, ProxyError> {
        use transcode::Error::{Fetch, OverLimit, Unreadable};
        let transcript = match (self.transcript(index, with).await, part.untyped_link()) {
            // It may lead to anything, such as a page behind a login, so it does not fail its message.
            (
                Err(ProxyError::Transcode {
                    error: why @ (Fetch(_) | OverLimit(_) | Unreadable(_)),
                    ..
                }),
                Some(url),
            ) => {
                let text = format!("{url}\n(This link was not read: {why}.)");
                return Ok(part.as_text(&text, Some(&Provenance::of(part))));
            }
            (transcript, _) => transcript?,
        };
        let provenance = Provenance {
            sha256: transcript.sha256.as_deref(),
            transcoder: Some(with),
            agent: self.transcoders().named(with).and_then(|it| it.specialist()),
            ..Provenance::of(part)
        };
        Ok(part.as_text(&transcript.text, Some(&provenance)))
    }

    /// A part for each page of the converted file.
    pub async fn converted(
        &self,
        index: usize,
        part: &Part,
        to: &Conversion,
    ) -> Result<Vec<Written>, ProxyError> {
        let (source, span) = (&self.message.parts[index], self.span.child("conversion"));
        span.set("modalgate.modality", part.modality.name());
        let _download = self.turn_to_download(index).await;
        let converted = self.transcoders().convert(source, to.clone()).await.map_err(|error| {
            ProxyError::Convert {
                part: self.name_of(index),
                media_type: to.media_type.clone(),
                error,
            }
        });
        span.end(converted.as_ref().err().map(ProxyError::reason));
        let (converted, filename) = (converted?, part.filename.as_deref());
        let provenance = Provenance {
            source_media_type: &part.media_type,
            filename,
            sha256: Some(&converted.sha256),
            transcoder: None,
            agent: None,
        };
        let pages = (1..).zip(&converted.files).map(|(number, file)| {
            let page = Some(number).filter(|_| converted.files.len() > 1);
            let name = filename.map(|name| renamed(name, page, &to.media_type));
            part.as_file(file, &to.media_type, name.as_deref(), &provenance)
        });
        Ok(pages.collect())
    }

    pub(super) async fn turn_to_download(&self, index: usize) -> Option<SemaphorePermit<'_>> {
        let Content::Url(_) = self.message.parts[index].content else { return None };
        self.downloads.acquire().await.ok()
    }

    pub async fn transcript(&self, index: usize, with: &str) -> Result<Transcript, ProxyError> {
        let (transcoder, part) = (self.find(index, with)?, &self.message.parts[index]);
        let (span, started) = (self.span.child("transcoder"), Instant::now());
        span.set("modalgate.transcoder", with);
        span.set("modalgate.modality", part.modality.name());
        let observe = |transcript: &Result<Transcript, ProxyError>| {
            self.context.gateway.metrics.transcoded(with, transcript.is_ok(), started.elapsed());
            span.end(transcript.as_ref().err().map(ProxyError::reason));
            // An evaluation may reuse a transcript, but is about what a message costs by itself.
            let is_paid =
                |it: &Transcript| it.is_new || matches!(self.context.sender, Sender::Evaluation);
            if let Some(bill) =
                self.bill.as_ref().filter(|_| transcript.as_ref().is_ok_and(is_paid))
                && self.charged().insert((index, with.to_owned()))
            {
                bill.add(self.context.snapshot.config.transcoders[with].price.unwrap_or(0.0));
            }
        };
        let Some(specialist) = transcoder.specialist() else {
            let _download = self.turn_to_download(index).await;
            let transcript =
                self.transcoders().transcode(&transcoder, part, &self.cache_scope()).await;
            let transcript = transcript.map_err(|error| self.error(index, with, error));
            observe(&transcript);
            return transcript;
        };
        let consulted = {
            let mut consulted = self.consulted.lock().unwrap_or_else(PoisonError::into_inner);
            consulted.entry((index, with.to_owned())).or_default().clone()
        };
        let consult = async || {
            let answer = self.consult(index, &transcoder, specialist, &span).await;
            observe(&answer);
            answer.map_err(Arc::new)
        };
        consulted.get_or_init(consult).await.clone().map_err(|cause| ProxyError::Consultation {
            part: self.name_of(index),
            specialist: specialist.to_owned(),
            cause,
        })
    }

    /// Asks a specialist about one part, and takes its answer for that part's text.
    async fn consult(
        &self,
        index: usize,
        with: &Arc<Transcoder>,
        specialist: &str,
        span: &Span,
    ) -> Result<Transcript, ProxyError> {
        let (queue, parent) = self.consultations.as_ref().expect("there is a specialist");
        let (reply, answer) = oneshot::channel();
        let _ = queue.send(Box::new(Consultation {
            context: self.context.clone(),
            specialist: self.context.snapshot.routes[specialist].clone(),
            subrequest: self.subrequest(index, specialist),
            transcoder: with.clone(),
            span: span.child("consultation"),
            part: index,
            parent: parent.clone(),
            bill: self.bill.clone(),
            reply: ReplyTo(reply),
        }));
        let ended =
            || ProxyError::NotConsulted(transcode::Error::Failed("the call has ended".into()));
        let answer = match answer.await.unwrap_or_else(|_| Err(ended())) {
            Ok(text) => Ok(Transcript {
                text: text.into(),
                sha256: transcode::digest(&self.message.parts[index]).await,
                is_new: true,
            }),
            Err(error) => Err(error),
        };
        answer.map_err(|error| {
            if self.context.guards_replies() { error.without_agents_words() } else { error }
        })
    }

    pub fn subrequest(&self, index: usize, specialist: &str) -> MakeSubrequest {
        let Self { context, policy, message, stage, .. } = self;
        let (snapshot, leads) =
            (&context.snapshot, self.leads.lock().unwrap_or_else(PoisonError::into_inner));
        let specialist = snapshot.routes[specialist].clone();
        let guards = snapshot.inherited_guards(&context.route, &leads, *stage, &specialist);
        let (message, index) = match stage.is_route() {
            true => (message.clone(), index),
            // The text beside the part has yet to pass the guard that asks.
            false => (message.with(vec![message.parts[index].clone()]).into(), 0),
        };
        let (context, policy) = (context.clone(), policy.clone());
        Box::new(move || {
            Subrequest::consultation(&context, &policy, &message, index, &specialist, guards)
        })
    }

    pub(super) fn transcoders(&self) -> &Choice {
        &self.policy.config.transcoders
    }

    pub fn find(&self, index: usize, with: &str) -> Result<Arc<Transcoder>, ProxyError> {
        let found = self.transcoders().find(&self.message.parts[index], Some(with));
        found.map_err(|why| self.error(index, with, transcode::Error::Failed(why)))
    }

    /// The caller and the arm. A quick answer from the cache would tell one caller what another
    /// has sent, and let one arm's work shorten another's latency.
    pub(super) fn cache_scope(&self) -> Vec<u8> {
        let RequestContext { caller, headers, .. } = &*self.context;
        let keys = self.context.key_headers();
        // A JWT changes from call to call, so a verified caller goes by its name.
        let credentials = headers
            .iter()
            .filter(|(name, _)| caller.is_none() && credentials::in_request(name.as_str(), &keys));
        let name = caller.as_ref().map_or("", |caller| &caller.name);
        let fields = [name, &*self.policy.cache_scope].map(str::as_bytes);
        Vec::from_iter(credentials.map(|(_, value)| value.as_bytes()).chain(fields)).join(&b'\n')
    }

    pub fn error(&self, index: usize, with: &str, error: transcode::Error) -> ProxyError {
        ProxyError::Transcode { part: self.name_of(index), transcoder: with.to_owned(), error }
    }

    fn name_of(&self, index: usize) -> String {
        let part = &self.message.parts[index];
        // An error is logged, and no guard may have seen the name yet.
        let name = part.filename.as_ref().filter(|_| !self.context.masks_fields());
        let name = name.map(|name| format!("{:?}, ", excerpt(name, 120)));
        format!("part {index} ({}{})", name.unwrap_or_default(), part.media_type)
    }
}

/// Agents often tell a file's format by its name, so that must change with it.
pub(super) fn renamed(name: &str, page: Option<usize>, media_type: &str) -> String {
    let is_extension = |it: &str| it.len() <= 5 && it.chars().all(|it| it.is_ascii_alphanumeric());
    let stem = name.rsplit_once('.').filter(|(_, it)| is_extension(it)).map_or(name, |it| it.0);
    let page = page.map(|number| format!("-{number}")).unwrap_or_default();
    format!(
        "{stem}{page}.{}",
        media_type.rsplit('/').next().unwrap_or_default().replace("jpeg", "jpg")
    )
}
