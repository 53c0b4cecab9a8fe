//! What every request that modalgate makes has in common, whichever client makes it.

use std::env;
use std::time::Duration;

use http::HeaderMap;

pub const USER_AGENT: &str = concat!("modalgate/", env!("CARGO_PKG_VERSION"));

/// Gunicorn closes an idle connection after 2 s, the least among common servers. A message that was
/// written as that happens would be lost, since it is never sent a second time.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(1);
const _: () = assert!(IDLE_TIMEOUT.as_millis() < 2000);

const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// A server that asks for a longer pause is not waited for.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

const PROXY_VARIABLES: [&str; 3] = ["http_proxy", "https_proxy", "all_proxy"];

/// A forward proxy would take these for its own machine's addresses.
const LOOPBACK: &str = "localhost,127.0.0.0/8,::1,0.0.0.0";

/// Adds the loopback addresses to `NO_PROXY`, which is the only way to tell the clients that
/// libraries build for themselves.
///
/// # Safety
///
/// No other thread may be running.
#[expect(unsafe_code, reason = "the environment has no lock")]
pub unsafe fn exempt_loopback() {
    let read = |name: &str| env::var(name.to_uppercase()).or_else(|_| env::var(name)).ok();
    let listed = read("no_proxy").unwrap_or_default();
    if PROXY_VARIABLES.into_iter().any(|name| read(name).is_some()) {
        // For hyper, `*` stands only for names.
        let added =
            if listed.split(',').any(|it| it.trim() == "*") { "0.0.0.0/0,::/0" } else { LOOPBACK };
        // SAFETY: the caller has the only thread.
        unsafe { env::set_var("NO_PROXY", format!("{listed},{added}").trim_start_matches(',')) };
    }
}

/// For calls off the request path. It follows no redirect, so that credentials stay where they belong.
pub fn client() -> reqwest::ClientBuilder {
    let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    client
        .user_agent(USER_AGENT)
        .pool_idle_timeout(IDLE_TIMEOUT)
        .connect_timeout(Duration::from_secs(10))
}

/// The innermost cause, without the URL, whose query may hold a signature.
pub fn cause(error: reqwest::Error) -> String {
    anyhow::Error::from(error.without_url()).root_cause().to_string()
}

/// How long to wait after this many `attempts`, if the last one's answer says that another may do better.
pub fn pause_before_retry(status: u16, headers: &HeaderMap, attempts: u32) -> Option<Duration> {
    let backoff = (FIRST_PAUSE * (1 << (attempts - 1).min(4))).mul_f64(0.5 + fastrand::f64());
    let pause = asked_pause(headers).unwrap_or(backoff);
    (matches!(status, 429 | 500..) && pause <= LONGEST_PAUSE).then_some(pause)
}

pub fn asked_pause(headers: &HeaderMap) -> Option<Duration> {
    [("retry-after-ms", 1e-3), ("retry-after", 1.0)].into_iter().find_map(|(name, unit)| {
        let amount: f64 = headers.get(name)?.to_str().ok()?.parse().ok()?;
        Duration::try_from_secs_f64(amount * unit).ok()
    })
}

/// Whether a webhook's status is about what was posted, so that posting the same again cannot help.
pub fn is_refusal(status: u16) -> bool {
    matches!(status, 400 | 410 | 413 | 415 | 422)
}
