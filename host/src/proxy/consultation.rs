//! Asks a specialist about one part, and takes its answer for that part's text.

use http::HeaderMap;

use super::errand::Errand;
use super::fault::Fault;
use super::record::Record;
use super::routing::Course;
use super::snapshot::Routing;
use super::trace::Span;
use super::transcoding::Transcoding;
use super::visit::Visit;
use crate::a2a::call::Call;
use crate::a2a::envelope::Envelope;
use crate::a2a::json::{Json, Object};
use crate::a2a::media::Modality;
use crate::a2a::protocol::{Method, Protocol};
use crate::a2a::translate;
use crate::store::Decision;
use crate::transcode::{self, Transcoder, Transcript};

/// The caller's other headers, its credentials above all, were meant for the agent that it called.
const PASSED_ON: [&str; 5] =
    ["accept-language", "baggage", "traceparent", "tracestate", "x-forwarded-for"];

impl Transcoding {
    pub(super) async fn consult(
        &self,
        index: usize,
        with: &Transcoder,
        specialist: &str,
        span: &Span,
    ) -> Result<Transcript, Fault> {
        let mut record = Record::unlogged(
            self.gateway.clone(),
            self.decisions.clone(),
            span.child("consultation"),
        );
        let Decision { request_id, agent, method, part, .. } = &mut record.decision;
        (*request_id, *agent) = (self.request_id.clone(), specialist.into());
        (*method, *part) = (Method::Send.name(), Some(index));
        let answer = with.admit(async {
            let errand = self.errand(index, specialist)?;
            let _turn = with.turn().await;
            let digest = transcode::digest(&self.message.parts[index]);
            let (answer, sha256) = tokio::join!(errand.run(&mut record), digest);
            Ok(Transcript { text: answer?.into(), sha256 })
        });
        let answer = answer.await.unwrap_or_else(|error| Err(Fault::Unasked(error)));
        record.conclude(&answer);
        answer
    }

    /// The specialist gets the part and the message's text. The policy also sees the message's
    /// metadata and headers, so that it decides as it did for the message.
    pub(super) fn errand(&self, index: usize, specialist: &str) -> Result<Errand, Fault> {
        let Course { routing, scope, .. } = &self.course;
        let routing = Routing {
            transcoders: routing.transcoders.within(specialist),
            ..Routing::clone(routing)
        };
        let course = Course { routing: routing.into(), scope: scope.clone(), is_watched: false };
        let call = self.question(index)?;
        let asked = call.message.as_ref().expect("the call sends a message");
        let headers =
            self.visit.headers.iter().filter(|(name, _)| PASSED_ON.contains(&name.as_str()));
        Ok(Errand {
            visit: Visit {
                route: self.visit.snapshot.routes[specialist].clone(),
                query: None,
                ..self.visit.clone()
            },
            course,
            message: asked.on_behalf_of(&self.message).into(),
            headers: HeaderMap::from_iter(headers.map(|(name, it)| (name.clone(), it.clone())))
                .into(),
            call,
        })
    }

    fn question(&self, index: usize) -> Result<Call, Fault> {
        let parts = self.message.parts.iter().enumerate();
        let parts = parts.filter(|(at, part)| *at == index || part.modality == Modality::Text);
        let parts = translate::parts(parts.map(|(_, part)| part.written()).collect(), Protocol::V1);
        let parts = parts.map_err(Fault::Untranslatable)?.into_iter().map(Json::from);
        let message = Object::of([
            ("messageId", uuid::Uuid::new_v4().to_string().into()),
            ("role", "ROLE_USER".into()),
            ("parts", Json::Array(parts.collect())),
        ]);
        let params = Object::of([("message", message.into())]);
        Ok(Envelope::own().call(Method::Send, params.into())?)
    }
}
