//! The dashboard's files. They hold no data, so they need no token; the page asks for it.

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::routing::get;

/// Each file's path on the listener, and its content.
macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[("/", include_str!("index.html")), $((concat!("/", $name), include_str!($name))),*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "actions.js",
    "alerts.js",
    "api.js",
    "charts/bars.js",
    "charts/frame.js",
    "charts/scale.js",
    "charts/timeline.js",
    "charts/trade-off.js",
    "charts/traffic.js",
    "components.js",
    "controls.js",
    "dom.js",
    "draft.js",
    "experiment/arms.js",
    "experiment/differences.js",
    "experiment/rollout.js",
    "experiment/running.js",
    "experiment/status.js",
    "experiment/steering.js",
    "format.js",
    "links.js",
    "main.js",
    "pages/agent.js",
    "pages/experiment.js",
    "pages/experiments.js",
    "pages/message.js",
    "pages/messages.js",
    "pages/overview.js",
    "pages/policies.js",
    "pages/policy.js",
    "pages/sign-in.js",
    "pages/state.js",
    "pages/try.js",
    "pages/usage.js",
    "place.js",
    "polling.js",
    "resources.js",
    "router.js",
    "shell.js",
    "styles/base.css",
    "styles/charts.css",
    "styles/components.css",
    "styles/pages.css",
    "styles/shell.css",
    "times.js",
    "updates.js",
    "views/decisions.js",
    "views/notifications.js",
    "views/plan.js",
    "views/policies.js",
    "views/probes.js",
    "views/routes.js",
    "views/shadows.js",
    "views/state.js",
    "views/story.js",
    "views/timing.js",
];

/// The page may load nothing but these files, and may never turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    media-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |routes, &(path, content)| {
        let media_type = match path.rsplit_once('.') {
            Some((_, "js")) => "text/javascript",
            Some((_, "css")) => "text/css",
            _ => "text/html",
        };
        let headers = [
            (CONTENT_TYPE, format!("{media_type}; charset=utf-8")),
            (CONTENT_SECURITY_POLICY, POLICY.into()),
            (X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
            (CACHE_CONTROL, "no-cache".into()),
        ];
        routes.route(path, get((headers, content)))
    })
}
