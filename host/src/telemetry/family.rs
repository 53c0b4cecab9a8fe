//! A metric's series by their labels, from which those of removed agents and policies can be dropped.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use prometheus_client::metrics::family;

pub type Labels<const N: usize> = [(&'static str, Cow<'static, str>); N];

pub struct Family<const N: usize, M> {
    pub series: family::Family<Labels<N>, M>,
    /// Those of `series`, which cannot list them.
    labels: Mutex<HashSet<Labels<N>>>,
}

impl<const N: usize, M: Clone> Family<N, M> {
    pub fn new(metric: fn() -> M) -> Self {
        Self { series: family::Family::new_with_constructor(metric), labels: Mutex::default() }
    }

    pub fn get(&self, labels: Labels<N>) -> M {
        let mut known = self.lock();
        let metric = self.series.get_or_create_owned(&labels);
        known.insert(labels);
        metric
    }

    pub fn all(&self) -> Vec<(Labels<N>, M)> {
        self.lock().iter().map(|it| (it.clone(), self.series.get_or_create_owned(it))).collect()
    }

    /// Drops each series that has a label's name and value which `is_known` refuses.
    pub fn retain(&self, is_known: impl Fn(&str, &str) -> bool) {
        let mut known = self.lock();
        for labels in
            known.extract_if(|labels| !labels.iter().all(|(name, value)| is_known(name, value)))
        {
            self.series.remove(&labels);
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashSet<Labels<N>>> {
        self.labels.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
