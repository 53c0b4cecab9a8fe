//! Shows what a route, or another policy in its place, would do with a message.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::api::{self, Answer, Problem};
use crate::config::{self, PolicyUse};
use crate::gateway::{BoundPolicy, Gateway, PolicyConfig, Route, Snapshot};
use crate::policy::{Build, Policy};
use crate::proxy::{DryRun, DryRunResult};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    /// Of A2A 1.0.
    message: Box<RawValue>,
    /// `NAME` or `NAME@DIGEST`.
    policy: Option<String>,
    settings: Option<Map<String, Value>>,
    arm: Option<String>,
    caller: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
}

pub async fn run(
    State(live): State<Arc<Gateway>>,
    Path(name): Path<String>,
    body: Body,
) -> Answer<DryRunResult> {
    let bad_request = |why: String| Problem(StatusCode::BAD_REQUEST, why);
    let limits = live.snapshot().config.limits.clone();
    let body = api::read_body(body, limits.body, limits.read_timeout).await?;
    let request: Request =
        serde_json::from_slice(&body).map_err(|error| bad_request(error.to_string()))?;
    let header = |(name, value): (&String, &String)| {
        let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        parsed.ok_or_else(|| bad_request(format!("the header {name:?} has a bad name or value")))
    };
    let headers: HeaderMap = request.headers.iter().map(header).collect::<Result<_, _>>()?;

    let gateway = live
        .for_dry_run()
        .map_err(|error| Problem(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")))?;
    let route = gateway.snapshot().routes.get(&name).cloned();
    let route = route.ok_or_else(|| api::unknown_route(&name))?;
    let mut policy = request.arm.as_deref().map(|arm| config_of(&route, arm)).transpose()?.cloned();
    if request.policy.is_some() || request.settings.is_some() {
        let mut config = policy.unwrap_or_else(|| usual_config(&gateway, &route).clone());
        config.policy = substitute(&gateway, config.policy, &request).await?;
        policy = Some(config);
    }
    let dry_run = DryRun { gateway, route, policy, caller: request.caller, headers };
    Ok(Json(dry_run.decide(&request.message).await.map_err(|it| bad_request(it.to_string()))?))
}

/// That of the arm which has been promoted, or else the route's own.
fn usual_config<'a>(gateway: &Gateway, route: &'a Route) -> &'a PolicyConfig {
    let running = route.experiment.as_ref().and_then(|it| gateway.experiments.running(&it.design));
    let promoted = running.and_then(|it| config_of(route, it.promoted.as_ref()?).ok());
    promoted.unwrap_or(&route.policies)
}

fn config_of<'a>(route: &'a Route, arm: &str) -> Result<&'a PolicyConfig, Problem> {
    let mut arms = route.experiment.iter().flat_map(|it| it.design.arms.iter().zip(&it.arms));
    arms.find(|(it, _)| it.name == arm).map(|(_, config)| &**config).ok_or_else(|| {
        Problem(StatusCode::NOT_FOUND, format!("{} has no arm named {arm:?}", route.name))
    })
}

/// The request's policy and settings, in the place of `own`. It has the state that it would have there.
async fn substitute(
    gateway: &Gateway,
    own: BoundPolicy,
    request: &Request,
) -> Result<BoundPolicy, Problem> {
    let unusable = |why: String| Problem(StatusCode::UNPROCESSABLE_ENTITY, why);
    let (version, mut at) = match &request.policy {
        Some(name) => {
            let build = find(gateway, &gateway.snapshot(), name)?;
            (tokio::task::block_in_place(|| build.wait()).map_err(unusable)?, own.at.given_to(name))
        }
        None => (own.version, own.at),
    };
    if let Some(settings) = &request.settings {
        at = PolicyUse { settings: Value::from(settings.clone()).to_string().into(), ..at };
    }
    version.validate(&[&at]).await.map_err(|why| unusable(format!("{}: {why}", version.label)))?;
    Ok(BoundPolicy { version, at, series: Arc::default() })
}

fn find(gateway: &Gateway, snapshot: &Snapshot, wanted: &str) -> Result<Build, Problem> {
    config::check_policy(wanted).map_err(|it| Problem(StatusCode::BAD_REQUEST, it.to_string()))?;
    let (name, pin) = config::unpinned(wanted);
    let statuses = [wanted, name].into_iter().filter_map(|it| snapshot.policies.get(it));
    let mut loaded = statuses.flat_map(|it| it.serving.iter().chain(&it.overrides));
    let is_wanted = |it: &&Arc<Policy>| it.sha256.starts_with(pin.unwrap_or_default());
    let pushed = || Some(gateway.pushed.build(name, snapshot.history.find(name, pin?)?));
    loaded.find(is_wanted).cloned().map(Build::done).or_else(pushed).ok_or_else(|| {
        let why = format!("there is no policy {wanted}; name a staged version as NAME@DIGEST");
        Problem(StatusCode::NOT_FOUND, why)
    })
}
