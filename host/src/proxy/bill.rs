//! What one call costs, and who pays: its caller's usage, the metrics, and the budgets that policies keep.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::quota::Spent;
use crate::a2a::usage::Usage;
use crate::gateway::Gateway;
use crate::store::{Account, Budget, Money, Payer};

/// Transcoders, shadows and judges add to it from other tasks, also after the call has ended.
pub struct Bill {
    gateway: Arc<Gateway>,
    /// That of the message which this one is a consultation or a judgement of. It pays.
    parent: Option<Arc<Bill>>,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    total: Money,
    /// What policies have counted in advance, as their guess of the total.
    reserved: Vec<Spent>,
    /// Known once the call has ended.
    payer: Option<Payer>,
}

impl Bill {
    pub fn new(gateway: Arc<Gateway>, parent: Option<Arc<Self>>) -> Arc<Self> {
        Arc::new(Self { gateway, parent, inner: Mutex::default() })
    }

    pub fn add(&self, cost: f64) {
        let (cost, mut inner) = (Money::of(cost), self.lock());
        if cost.0 > 0 {
            inner.total.0 += cost.0;
            if let Some(Payer { account, budgets, .. }) = &inner.payer {
                self.post(account, 0, cost);
                for Budget { scope, key, seconds } in budgets {
                    // A scope counts and logs what it has no room for.
                    let _ =
                        self.gateway.state.local.scope(scope).count(key, cost.amount(), *seconds);
                }
            }
            self.parent.iter().for_each(|parent| parent.add(cost.amount()));
        }
    }

    pub fn total(&self) -> f64 {
        self.lock().total.amount()
    }

    /// Takes what a policy has counted towards a budget, in place of any earlier guess for that one.
    pub fn reserve(&self, guess: Spent) {
        let (mut inner, budget) = (self.lock(), guess.budget());
        inner.reserved.extract_if(.., |it| it.budget() == budget).for_each(Spent::give_back);
        inner.reserved.push(guess);
    }

    pub fn budgets(&self) -> Vec<Budget> {
        self.lock().reserved.iter().map(Spent::budget).collect()
    }

    /// Charges the total so far, and from then on whatever is added. `messages` is 1 for a message that counts.
    pub fn close(&self, payer: Payer, messages: i64) {
        let mut inner = self.lock();
        let total = inner.total;
        self.post(&payer.account, messages, total);
        inner.reserved.drain(..).for_each(|guess| guess.settle(total.amount()));
        inner.payer = Some(payer);
    }

    /// Charges what a later call has shown of a message's task, to that message's payer.
    pub fn pass_on(&self, payer: Payer, cost: f64) {
        self.lock().payer = Some(payer);
        self.add(cost);
    }

    pub fn is_closed(&self) -> bool {
        self.lock().payer.is_some()
    }

    fn post(&self, account: &Account, messages: i64, cost: Money) {
        let Gateway { store, metrics, .. } = &*self.gateway;
        if !account.agent.is_empty() && (messages > 0 || cost.0 > 0) {
            store.usage.add(account, messages, cost);
            metrics.spent(&account.agent, &account.arm, cost.amount());
        }
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What an agent reports of its usage in one attempt.
pub struct Meter {
    pub agent: String,
    /// All that this call has shown.
    pub usage: Usage,
    /// Whether no other call can have shown any of it, so that it is charged as it comes.
    pub is_alone: bool,
    /// Whether the store has been told all of it.
    pub is_saved: bool,
}
