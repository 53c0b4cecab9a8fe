//! Tells a browser whether a page from another origin may call: by `[cors]`, or else as the agent does.

use std::sync::Arc;

use http::header::{self, HeaderMap, HeaderValue};
use http::{Method, StatusCode};

use crate::config::{Config, CorsConfig};
use crate::gateway::{Route, Snapshot};
use crate::net::Response;
use crate::net::headers::{self, is_cors};
use crate::upstream::{Agent, CorsTarget, Local};

/// One request's dealings with CORS.
pub struct Cors {
    config: Arc<Config>,
    verb: Method,
    request: HeaderMap,
    /// The agent that speaks for itself. None for a group, for feedback, under `[auth]`, and where
    /// the proxy adds credentials, which the agent would be lending to every page that it allows.
    agent: Option<(Arc<Agent>, CorsTarget)>,
}

impl Cors {
    /// None unless the request is a page's, or its reply would differ if it were.
    pub fn of<B>(
        snapshot: &Snapshot,
        target: Option<(&Route, CorsTarget)>,
        request: &http::Request<B>,
    ) -> Option<Box<Self>> {
        let config = &snapshot.config;
        (config.cors.is_some() || request.headers().contains_key(header::ORIGIN)).then(|| {
            let own = target.filter(|(route, _)| {
                route.group.is_none()
                    && config.auth.is_none()
                    && !route.members[0].has_own_credentials()
            });
            let asked = request
                .headers()
                .iter()
                .filter(|(name, _)| *name == header::ORIGIN || is_cors(name));
            Box::new(Self {
                config: config.clone(),
                verb: request.method().clone(),
                request: asked.map(|(name, value)| (name.clone(), value.clone())).collect(),
                agent: own.map(|(route, target)| (route.members[0].clone(), target)),
            })
        })
    }

    /// The table and the page's origin, if the one lists the other.
    fn listed(&self) -> Option<(&CorsConfig, &HeaderValue)> {
        let listed = self.config.cors.as_ref().zip(self.request.get(header::ORIGIN));
        listed.filter(|(config, origin)| config.allows(origin.as_bytes()))
    }

    /// None for any other request, and where nobody has an answer.
    pub async fn preflight(&self) -> Option<Response> {
        let verb = self
            .request
            .get(header::ACCESS_CONTROL_REQUEST_METHOD)
            .filter(|_| self.verb == Method::OPTIONS)?;
        let mut response = Response::default();
        if let Some((config, origin)) = self.listed() {
            *response.status_mut() = StatusCode::NO_CONTENT;
            let answer = response.headers_mut();
            allow(answer, config, origin);
            answer.insert(header::ACCESS_CONTROL_ALLOW_METHODS, verb.clone());
            answer.insert(header::ACCESS_CONTROL_MAX_AGE, config.max_age.as_secs().into());
            if let Some(names) = self.request.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
                answer.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
            }
        } else {
            let (agent, target) = self.agent.as_ref()?;
            (*response.status_mut(), *response.headers_mut()) =
                agent.cors_answer(Method::OPTIONS, *target, &self.request).await?;
        }
        let asked = "Origin, Access-Control-Request-Method, Access-Control-Request-Headers";
        response.headers_mut().insert(header::VARY, HeaderValue::from_static(asked));
        Some(response)
    }

    /// An agent's own reply has its headers already. For one that the proxy has made, the agent is asked.
    pub async fn add_headers(mut self: Box<Self>, response: &mut Response) {
        let is_local = response.extensions().get::<Local>().is_some();
        let (is_page, reply) = (self.request.contains_key(header::ORIGIN), response.headers_mut());
        if let Some((config, origin)) = self.listed() {
            Vec::from_iter(reply.keys().filter(|name| is_cors(name)).cloned())
                .iter()
                .for_each(|name| _ = reply.remove(name));
            let names = Vec::from_iter(reply.keys().map(|name| name.as_str())).join(", ");
            headers::set(reply, header::ACCESS_CONTROL_EXPOSE_HEADERS, &names);
            allow(reply, config, origin);
        } else if let Some((agent, target)) = self.agent.take().filter(|_| is_page && is_local) {
            let verb = if target == CorsTarget::Card { Method::GET } else { Method::OPTIONS };
            if verb == Method::OPTIONS {
                headers::set(
                    &mut self.request,
                    header::ACCESS_CONTROL_REQUEST_METHOD,
                    self.verb.as_str(),
                );
            }
            reply
                .extend(agent.cors_answer(verb, target, &self.request).await.unwrap_or_default().1);
        } else if self.config.cors.is_none() {
            return;
        }
        if !reply
            .get_all(header::VARY)
            .iter()
            .any(|it| it.to_str().is_ok_and(|it| it.contains("Origin")))
        {
            reply.append(header::VARY, HeaderValue::from_static("Origin"));
        }
    }
}

fn allow(reply: &mut HeaderMap, config: &CorsConfig, origin: &HeaderValue) {
    reply.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
    if config.credentials {
        reply.insert(header::ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
    }
}
