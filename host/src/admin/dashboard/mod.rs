//! The dashboard's files. They hold no data, so they need no token; the page asks for it.

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::routing::get;

const FILES: [(&str, &str, &str); 7] = [
    ("/", "text/html", include_str!("index.html")),
    ("/style.css", "text/css", include_str!("style.css")),
    ("/main.js", "text/javascript", include_str!("main.js")),
    ("/dom.js", "text/javascript", include_str!("dom.js")),
    ("/status.js", "text/javascript", include_str!("status.js")),
    ("/experiment.js", "text/javascript", include_str!("experiment.js")),
    ("/plots.js", "text/javascript", include_str!("plots.js")),
];

/// The page may load nothing but these files, and may never turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.into_iter().fold(Router::new(), |routes, (path, media_type, content)| {
        let headers = [
            (CONTENT_TYPE, format!("{media_type}; charset=utf-8")),
            (CONTENT_SECURITY_POLICY, POLICY.into()),
            (X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
            (CACHE_CONTROL, "no-cache".into()),
        ];
        routes.route(path, get((headers, content)))
    })
}
