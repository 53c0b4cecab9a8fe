//! What every request that modalgate makes has in common, whichever client makes it.

use std::env;
use std::time::Duration;

pub const USER_AGENT: &str = concat!("modalgate/", env!("CARGO_PKG_VERSION"));

/// Gunicorn closes an idle connection after 2 s, the least among common servers. A message that was
/// written as that happens would be lost, since it is never sent a second time.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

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
