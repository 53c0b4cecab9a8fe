//! A caller's HTTP request, and how it becomes a call: its body is read, and then indexed.

use std::sync::Arc;
use std::time::SystemTime;

use hyper::body::Incoming;

use super::context::{RequestContext, Sender};
use super::endpoints::extension;
use super::error::ProxyError;
use super::failure_capture::FailureCapture;
use super::request_body::read_body;
use super::request_id::RequestId;
use super::session::{Role, Session};
use super::target::Target;
use super::{grpc, version};
use crate::a2a::call::Call;
use crate::a2a::envelope::Envelope;
use crate::a2a::error::Invalid;
use crate::a2a::scanner::is_dense;
use crate::gateway::{Gateway, Snapshot};
use crate::net::{Peer, offload};
use crate::policy::Caller;
use crate::telemetry::Span;

pub struct Inbound {
    pub gateway: Arc<Gateway>,
    pub snapshot: Arc<Snapshot>,
    /// An error here is given only to a caller who has been let in.
    pub target: Result<Target, ProxyError>,
    pub request: http::Request<Incoming>,
    pub peer: Peer,
}

impl Inbound {
    pub fn session(&self) -> Box<Session> {
        let (id, span) = (RequestId::new(SystemTime::now()), Span::of_call(self.request.headers()));
        Session::new(self.gateway.clone(), id, span, Role::Caller)
    }

    /// Reads the call and finds where each part lies. It sets the envelope in which the call is answered.
    pub async fn read(
        self,
        caller: Option<Arc<Caller>>,
        envelope: &mut Envelope,
        session: &mut Session,
    ) -> Result<(Arc<RequestContext>, Call), ProxyError> {
        let Self { gateway, snapshot, target, request, peer } = self;
        let ((head, body), config) = (request.into_parts(), &*snapshot.config);
        let body = read_body(&head.headers, body, config.limits.body, &config.limits).await?;
        if is_dense(&body) {
            offload::leave_worker().await;
        }
        // Even where nothing is served, the error repeats the call's id.
        let target = target.inspect_err(|_| {
            if !body.is_empty() && !envelope.is_bare() {
                *envelope = Call::parse(body.clone(), 0).0;
            }
        })?;
        let is_grpc = matches!(target, Target::Grpc(_));
        let (route, resource, path, body) = match target {
            Target::Http { route, resource, path } => (route, resource, path, body),
            Target::Grpc(method) => {
                let (route, body) = Box::pin(grpc::read(&snapshot, method, &{ body })).await?;
                (route, None, String::new(), body)
            }
        };
        if let Some(folder) = &config.failures {
            let keeps_reply = !snapshot.guards_replies(&route);
            let capture = FailureCapture::new(folder, &route, &head, &path, &body, keeps_reply);
            session.failure_capture = Some(capture.into());
        }

        let mut call = match resource {
            Some(resource) => resource.call(head.uri.query(), body, config.limits.parts)?,
            None => {
                let call;
                (*envelope, call) = Call::parse(body.clone(), config.limits.parts);
                match call {
                    Err(Invalid::Method(name))
                        if Box::pin(extension::is_taken(&snapshot, &route, &name)).await =>
                    {
                        Call::of_extension(
                            body,
                            version::of_extension(&head.headers, &config.protocols),
                        )
                    }
                    call => call?,
                }
            }
        };
        call.protocol = version::protocol_of(&call, &head.headers, &config.protocols)?;
        envelope.protocol = call.protocol;
        call = call.without_tenant()?;
        if route.protection.masks_fields {
            call = call.without_extras()?;
        }
        let (id, headers) = (session.id.clone(), head.headers.into());
        let context = RequestContext {
            caller,
            is_grpc,
            peer: Some(peer),
            query: head.uri.query().map(String::from),
            ..RequestContext::new(gateway, snapshot, route, id, headers, Sender::Caller, &call)
        };
        Ok((context.into(), call))
    }
}
