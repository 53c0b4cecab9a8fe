//! The REST binding of 1.0: a method and its params as a verb, a path, a query and a body.

use bytes::Bytes;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use smallvec::SmallVec;
use url::{Url, form_urlencoded};

use super::call::{Call, without_mark};
use super::error::Invalid;
use super::fields::folded;
use super::json::{Json, Object, TranslateError};
use super::protocol::Method;
use super::scanner::Scanner;

/// A method's first route is the one that is written.
const ROUTES: [(Method, &str, &str); 13] = [
    (Method::Send, "POST", "message:send"),
    (Method::Stream, "POST", "message:stream"),
    (Method::Cancel, "POST", "tasks/{id}:cancel"),
    (Method::Subscribe, "POST", "tasks/{id}:subscribe"),
    (Method::Subscribe, "GET", "tasks/{id}:subscribe"),
    (Method::Get, "GET", "tasks/{id}"),
    (Method::List, "GET", "tasks"),
    (Method::SetPush, "POST", "tasks/{taskId}/pushNotificationConfigs"),
    (Method::ListPush, "GET", "tasks/{taskId}/pushNotificationConfigs"),
    (Method::GetPush, "GET", "tasks/{taskId}/pushNotificationConfigs/{id}"),
    (Method::DeletePush, "DELETE", "tasks/{taskId}/pushNotificationConfigs/{id}"),
    (Method::ExtendedCard, "GET", "extendedAgentCard"),
    // Where 0.2 clients look.
    (Method::ExtendedCard, "GET", "agent/authenticatedExtendedCard"),
];

const STRINGS: [&str; 4] = ["contextId", "status", "pageToken", "statusTimestampAfter"];
const LITERALS: [&str; 3] = ["historyLength", "pageSize", "includeArtifacts"];
const IN_PATH_OR_HEADER: [&str; 3] = ["id", "taskId", "A2A-Version"];

/// The query parameters by which servers choose an agent, or take a request for one of another verb.
const STEERING: [&str; 2] = ["tenant", "_method"];

/// What a verb and a path ask for.
pub struct Resource {
    method: Method,
    ids: Vec<(&'static str, String)>,
}

impl Resource {
    /// `path` lies under the interface's URL. The error is the verb that the path takes, if any.
    pub fn find(verb: &str, path: &str) -> Result<Self, Option<&'static str>> {
        let segments: Vec<_> =
            path.split('/').map(|it| percent_decode_str(it).decode_utf8_lossy()).collect();
        let mut allowed = None;
        for (method, wanted, pattern) in ROUTES {
            let mut ids = Vec::new();
            let fits = pattern.split('/').count() == segments.len()
                && pattern.split('/').zip(&segments).all(|(expected, segment)| {
                    let Some((name, action)) = variable(expected) else {
                        return expected == segment;
                    };
                    let id = segment.strip_suffix(action).filter(|id| !id.is_empty());
                    id.map(|id| ids.push((name, id.to_owned()))).is_some()
                });
            match fits {
                true if verb == wanted => return Ok(Self { method, ids }),
                true => _ = allowed.get_or_insert(wanted),
                false => {}
            }
        }
        Err(allowed)
    }

    pub fn call(
        self,
        query: Option<&str>,
        body: Bytes,
        most_parts: usize,
    ) -> Result<Call, Invalid> {
        if self.method.sends() {
            return Call::of_params(self.method, body, most_parts);
        }
        let (mut params, body) = (Object::default(), without_mark(body));
        if !body.trim_ascii().is_empty() {
            let mut scanner = Scanner::new(&body);
            scanner.skip().and_then(|()| scanner.end())?;
            params = Object::parse(&body)
                .map_err(|it| Invalid::Params(it.within("body").to_string()))?;
        }
        for (key, value) in form_urlencoded::parse(query.unwrap_or_default().as_bytes()) {
            if let Some(name) = spelled(&STRINGS, &key) {
                params.put(name, &*value);
            } else if let Some(name) = spelled(&LITERALS, &key) {
                let literal = value.to_ascii_lowercase().parse::<Value>().ok();
                let invalid =
                    || Invalid::Params(format!("`{name}` must be a number, true or false"));
                params.put(
                    name,
                    literal.filter(|it| it.is_number() || it.is_boolean()).ok_or_else(invalid)?,
                );
            }
        }
        self.ids.into_iter().for_each(|(name, id)| params.put(name, id));
        Call::of_params(self.method, params.into_bytes(), most_parts)
    }
}

/// A request to an agent, in any protocol.
#[derive(Debug, Clone)]
pub struct Request {
    pub verb: &'static str,
    segments: Vec<String>,
    query: Vec<(String, String)>,
    pub body: Pieces,
}

/// A body, in the slices of which it is made. Most bodies are one.
pub type Pieces = SmallVec<[Bytes; 1]>;

impl Request {
    pub fn json_rpc(body: impl Into<Pieces>) -> Self {
        Self { verb: "POST", segments: Vec::new(), query: Vec::new(), body: body.into() }
    }

    /// A message, whose params go as they are.
    pub fn message(method: Method, body: Pieces) -> Self {
        Self { segments: vec![route(method).1.into()], ..Self::json_rpc(body) }
    }

    pub(super) fn at(verb: &'static str, segments: Vec<String>) -> Self {
        Self { verb, segments, query: Vec::new(), body: Pieces::new() }
    }

    pub(super) fn rest(method: Method, params: Object) -> Result<Self, TranslateError> {
        let (verb, pattern) = route(method);
        Self::routed(verb, pattern, params)
    }

    /// The params that `pattern` does not name go in the body of a POST, and otherwise in the query.
    pub(super) fn routed(
        verb: &'static str,
        pattern: &'static str,
        mut params: Object,
    ) -> Result<Self, TranslateError> {
        let tenant = params.take_string("tenant")?.map(|it| segment("tenant", it));
        let mut segments = Vec::from_iter(tenant.transpose()?);
        for expected in pattern.split('/') {
            segments.push(match variable(expected) {
                Some((name, action)) => {
                    segment(name, params.take_string(name)?.unwrap_or_default())? + action
                }
                None => expected.to_owned(),
            });
        }
        if verb == "POST" {
            return Ok(Self {
                verb,
                segments,
                query: Vec::new(),
                body: [params.into_bytes()].into(),
            });
        }
        let pair = |(key, value): (String, Json)| match value.read() {
            Some(Value::String(text)) => Ok((key, text)),
            Some(plain @ (Value::Number(_) | Value::Bool(_))) => Ok((key, plain.to_string())),
            _ => Err(TranslateError::new(&key, "has no place in a query")),
        };
        let query = params.0.into_iter().filter(|(_, value)| !value.is_empty()).map(pair);
        Ok(Self { verb, segments, query: query.collect::<Result<_, _>>()?, body: Pieces::new() })
    }

    /// Whether it adds nothing to its endpoint's URL.
    pub fn is_at_endpoint(&self) -> bool {
        self.segments.is_empty() && self.query.is_empty()
    }

    /// Its URL under `endpoint`, with the caller's `query` added. Nothing that the caller chose may
    /// have one of the `reserved` keys, or one of the endpoint's own, since a server may route by them.
    pub fn url(&self, endpoint: &Url, query: Option<&str>, reserved: &[String]) -> Url {
        let mut url = endpoint.clone();
        if let (false, Ok(mut path)) = (self.segments.is_empty(), url.path_segments_mut()) {
            path.pop_if_empty().extend(&self.segments);
        }
        let own =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.query).finish();
        let is_reserved = |key: &str| {
            let is_same = |name: &str| folded(name).eq(folded(key));
            STEERING.into_iter().chain(reserved.iter().map(String::as_str)).any(is_same)
                || endpoint.query_pairs().any(|(name, _)| is_same(&name))
        };
        // Some servers also end a pair at a semicolon.
        let is_harmless = |pair: &&str| {
            let mut pairs = pair.split(';').flat_map(|it| form_urlencoded::parse(it.as_bytes()));
            !pairs.any(|(key, _)| is_reserved(&key))
        };
        let chosen = [Some(own.as_str()), query].into_iter().flatten().flat_map(|it| it.split('&'));
        let pieces = endpoint.query().into_iter().chain(chosen.filter(is_harmless));
        let query = pieces.filter(|piece| !piece.is_empty()).collect::<Vec<_>>().join("&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        url
    }
}

/// A query without what a REST agent would read as params.
pub fn other_than_params(query: &str) -> String {
    let is_other = |pair: &&str| {
        form_urlencoded::parse(pair.as_bytes()).all(|(key, _)| {
            [&STRINGS[..], &LITERALS, &IN_PATH_OR_HEADER]
                .iter()
                .all(|it| spelled(it, &key).is_none())
        })
    };
    query.split('&').filter(is_other).collect::<Vec<_>>().join("&")
}

fn route(method: Method) -> (&'static str, &'static str) {
    let route = ROUTES.iter().find(|route| route.0 == method).expect("every method has a route");
    (route.1, route.2)
}

/// The name in `{name}:action`, and what follows it.
fn variable(pattern: &'static str) -> Option<(&'static str, &'static str)> {
    pattern.strip_prefix('{')?.split_once('}')
}

fn spelled(names: &[&'static str], key: &str) -> Option<&'static str> {
    names.iter().copied().find(|name| folded(name).eq(folded(key)))
}

/// Servers decode a path before they route it, so no escape makes these safe.
fn segment(name: &str, id: String) -> Result<String, TranslateError> {
    // Java's servers drop what follows a semicolon before they resolve dots.
    let is_unfit = matches!(id.split(';').next(), Some("" | "." | ".."))
        || id.contains(|it: char| it == '/' || it == '\\' || it.is_control())
        || id.ends_with(":cancel")
        || id.ends_with(":subscribe");
    if is_unfit {
        Err(TranslateError::new(name, "is empty, or cannot stand in a path"))
    } else {
        Ok(id)
    }
}
