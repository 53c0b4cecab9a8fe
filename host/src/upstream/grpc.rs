//! Makes a JSON-RPC request of 1.0 to an agent that speaks gRPC, and gives its answer in JSON-RPC.

use std::io;

use bytes::Bytes;
use bytesize::ByteSize;
use futures_util::{StreamExt, stream};
use http::header::{ACCEPT, CONTENT_TYPE, TE};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use url::Url;

use super::error::AgentProblem;
use super::headers::content_type;
use super::transport::Transport;
use crate::a2a::call::Call;
use crate::a2a::envelope::Envelope;
use crate::a2a::json::TranslateError;
use crate::a2a::protocol::Method;
use crate::a2a::sse;
use crate::grpc::{self, Frames, Side};
use crate::net::body::cause;
use crate::net::buffer::{self, Share};
use crate::net::client::{Address, ReplyBody};
use crate::net::headers::JSON;
use crate::net::offload;

pub struct GrpcRequest {
    method: Method,
    envelope: Envelope,
    message: Bytes,
}

impl GrpcRequest {
    pub async fn new(json_rpc: &[Bytes]) -> Result<Self, TranslateError> {
        let json_rpc = buffer::counted(json_rpc.concat().into());
        leave_worker_for(&json_rpc).await;
        let (envelope, call) = Call::parse(json_rpc, usize::MAX);
        let unfit = |why: String| {
            TranslateError::new("params", format!("cannot be written in gRPC: {why}"))
        };
        let Call { method, params, .. } = call.map_err(|it| unfit(it.to_string()))?;
        let message = grpc::from_json(method, Side::Request, &params).map_err(unfit)?;
        Ok(Self { method, envelope, message: buffer::counted(grpc::framed(&message)) })
    }

    /// It waits for the first message, since only then is the status of a call that fails known.
    pub async fn send(
        self,
        transport: &Transport,
        agent: &Url,
        headers: impl Fn() -> HeaderMap,
        most: ByteSize,
    ) -> Result<http::Response<ReplyBody>, AgentProblem> {
        let (Self { method, envelope, message }, mut url) = (self, agent.clone());
        url.set_path(&format!("{}{}", grpc::SERVICE, method.name()));
        url.set_query(None);
        let mut address = Address::new(&url)?;
        address.is_http2 = true;
        let headers = || {
            let mut headers = headers();
            grpc::remove_own_headers(&mut headers);
            headers.remove(ACCEPT);
            headers.insert(CONTENT_TYPE, grpc::MEDIA_TYPE);
            headers.insert(TE, HeaderValue::from_static("trailers"));
            headers
        };
        let response = transport.send(http::Method::POST, &address, headers, &[message]).await?;
        if !grpc::is_grpc(&content_type(response.headers())) {
            return Ok(response);
        }
        let (mut head, body) = response.into_parts();
        let trailers = head.headers.contains_key("grpc-status").then(|| head.headers.clone());
        grpc::remove_own_headers(&mut head.headers);
        let (frames, share) = Default::default();
        let mut replies =
            Replies { body: Some(body), frames, share, trailers, method, envelope, most };

        let (mut status, mut first) = replies.next().await?.unwrap_or((200, Bytes::new()));
        let is_stream = method.streams() && status == 200 && replies.body.is_some();
        let body = if is_stream {
            head.headers.insert(CONTENT_TYPE, HeaderValue::from_static(sse::MEDIA_TYPE));
            let rest = stream::try_unfold(replies, async |mut replies| {
                let next = replies.next().await.map_err(io::Error::other)?;
                Ok(next.map(|(_, json)| (json, replies)))
            });
            let all = stream::iter([Ok(first)]).chain(rest);
            StreamBody::new(all.map(|it| it.map(|json| Frame::data(sse::event(&json, false)))))
                .boxed_unsync()
        } else {
            (status, first) = replies.next().await?.unwrap_or((status, first));
            head.headers.insert(CONTENT_TYPE, JSON);
            http_body_util::Full::new(first).map_err(io::Error::other).boxed_unsync()
        };
        head.status = StatusCode::from_u16(status).unwrap_or(head.status);
        Ok(http::Response::from_parts(head, ReplyBody::Derived(body)))
    }
}

struct Replies {
    /// None once it has ended.
    body: Option<ReplyBody>,
    frames: Frames,
    share: Share,
    trailers: Option<HeaderMap>,
    method: Method,
    envelope: Envelope,
    most: ByteSize,
}

impl Replies {
    /// Each message as a JSON-RPC response with its HTTP status, and then the error if there is one.
    async fn next(&mut self) -> Result<Option<(u16, Bytes)>, AgentProblem> {
        let malformed = |why: &str| {
            AgentProblem::Malformed(TranslateError::new("result", format!("is unreadable: {why}")))
        };
        while let Some(body) = &mut self.body {
            if let Some(message) = self.frames.pop().map_err(malformed)? {
                leave_worker_for(&message).await;
                let json = grpc::to_json(self.method, Side::Response, &message);
                let json = json.map_err(|why| malformed(&why))?;
                return Ok(Some((200, self.envelope.result(json.into()))));
            }
            if self.frames.pending() as u64 > self.most.0 {
                return Err(AgentProblem::TooLarge(self.most));
            }
            self.share.resize(self.frames.pending());
            let frame = body.frame().await.transpose();
            match frame.map_err(|it| AgentProblem::BrokeOff(cause(&it)))?.map(Frame::into_data) {
                Some(Ok(bytes)) => self.frames.push(&bytes),
                Some(Err(frame)) => self.trailers = frame.into_trailers().ok(),
                None if self.trailers.is_some() && self.frames.pending() == 0 => self.body = None,
                None => return Err(AgentProblem::BrokeOff("the call ended with no status".into())),
            }
        }
        Ok(self.trailers.take().as_ref().and_then(grpc::error_in).map(|(of_grpc, error)| {
            let (status, json) = self.envelope.error(error);
            (if of_grpc == 504 { of_grpc } else { status }, json)
        }))
    }
}

async fn leave_worker_for(message: &[u8]) {
    if message.len() as u64 > buffer::SMALL {
        offload::leave_worker().await;
    }
}
