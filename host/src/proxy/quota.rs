//! The quotas that one message has spent. It spends each at most once, and none if it is refused.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use http::header::{HeaderMap, HeaderName, RETRY_AFTER};

use crate::net::headers::text;
use crate::state::Scope;
use crate::store::{self, Budget};

const REMAINING: &str = "ratelimit-remaining";
const RESET: &str = "ratelimit-reset";
const OF_A_LIMIT: [&str; 4] = ["ratelimit-limit", "ratelimit-policy", REMAINING, RESET];

/// What one `count` has added.
pub struct Spent {
    pub scope: Arc<Scope>,
    key: String,
    amount: f64,
    seconds: u32,
    window: i64,
}

impl Spent {
    pub fn new(scope: Arc<Scope>, key: &str, amount: f64, seconds: u32) -> Self {
        Self { scope, key: key.into(), amount, seconds, window: window(seconds) }
    }

    pub fn budget(&self) -> Budget {
        Budget { scope: self.scope.name.to_string(), key: self.key.clone(), seconds: self.seconds }
    }

    pub fn give_back(self) {
        self.settle(0.0);
    }

    /// Puts `amount` in its place in one step, so that no other message sees both or neither.
    pub fn settle(self, amount: f64) {
        // The next window owes it nothing.
        let counted = if self.window == window(self.seconds) { self.amount } else { 0.0 };
        if amount != counted {
            // A scope counts and logs what it has no room for.
            let _ = self.scope.count(&self.key, amount - counted, self.seconds);
        }
    }
}

fn window(seconds: u32) -> i64 {
    store::now() / 1_000_000 / i64::from(seconds.max(1))
}

#[derive(Default)]
pub struct Quotas {
    spent: Mutex<Vec<Spent>>,
    /// The headers of a limit that has refused a consultation, and so the message.
    pub refusal: OnceLock<HeaderMap>,
}

impl Quotas {
    pub fn add(&self, spent: impl IntoIterator<Item = Spent>) {
        self.lock().extend(spent);
    }

    /// Gives back what the message has spent of the quota that it is about to spend `again`.
    pub fn make_room(&self, again: &Spent) {
        let is_same = |it: &mut Spent| {
            (&it.scope.name, &it.key, it.seconds) == (&again.scope.name, &again.key, again.seconds)
        };
        if again.amount > 0.0 {
            self.lock().extract_if(.., is_same).for_each(Spent::give_back);
        }
    }

    /// What has been spent stays spent, and the same quotas may be spent anew.
    pub fn keep(&self) {
        self.lock().clear();
    }

    pub fn give_back(&self) {
        self.lock().drain(..).for_each(Spent::give_back);
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Spent>> {
        self.spent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Adds `later` to a reply's headers. Where both describe a rate limit, only the tighter one's stay.
pub fn merge_headers(headers: &mut HeaderMap, mut later: HeaderMap) {
    if let Some((first, second)) = slack(headers).zip(slack(&later)) {
        remove_limit(if first < second { &mut later } else { headers });
    }
    headers.extend(later);
}

pub fn remove_limit(headers: &mut HeaderMap) {
    for name in OF_A_LIMIT {
        headers.remove(name);
    }
}

/// Those that describe a limit, or say when to come back.
pub fn limit_in(headers: &HeaderMap) -> HeaderMap {
    let is_kept = |name: &HeaderName| name == RETRY_AFTER || OF_A_LIMIT.contains(&name.as_str());
    headers.iter().filter(|it| is_kept(it.0)).map(|(name, it)| (name.clone(), it.clone())).collect()
}

/// Less is tighter: what remains of a limit, and then how soon it starts afresh.
fn slack(headers: &HeaderMap) -> Option<(f64, f64)> {
    let number = |name| text(headers, name)?.trim().parse::<f64>().ok();
    Some((number(REMAINING)?, -number(RESET).unwrap_or(0.0)))
}
