//! Gives feedback to the experiments and the labels that it counts for, whoever it comes from.

use std::sync::Arc;

use futures_util::future::try_join_all;

use super::state::Gateway;
use crate::state::Refusal;
use crate::store::{self, DRAWN, Feedback, Id, Write};

/// About what one value takes while it waits.
const VALUE_BYTES: usize = 1024;

/// What one piece of feedback has counted for.
pub struct Counted {
    pub experiments: u64,
    /// Whether it is kept for estimates, outside any experiment.
    pub is_drawn: bool,
    pub labels: usize,
    /// Why a label has not kept it.
    pub refusal: Option<Refusal>,
}

impl Gateway {
    /// Returns once all of it is durable. Messages in an experiment wait for its one transaction.
    pub async fn give_feedback(&self, batch: &[Feedback]) -> Result<Vec<Counted>, store::Error> {
        let (database, mut writes, mut targets) = (&self.store.database, Vec::new(), Vec::new());
        for feedback in batch {
            let (mut rating, mut labels) =
                tokio::try_join!(database.rating(feedback), database.labels_for(feedback))?;
            let drawn = labels.extract_if(.., |it| it.scope == DRAWN).next();
            rating.drawn = drawn.map(|it| it.request).filter(|_| rating.requests.is_empty());
            targets.push((rating.drawn.is_some(), labels));
            writes.push(Write::Feedback(rating));
        }
        let written = try_join_all(writes.into_iter().map(|it| self.store.committer.commit(it)));
        let mut results = Vec::new();
        for ((feedback, rows), (is_drawn, labels)) in batch.iter().zip(written.await?).zip(targets)
        {
            let Feedback { metric, value, .. } = feedback;
            let refusals = labels.iter().filter_map(|it| {
                let scope = self.state.local.scope(&it.scope);
                scope.observe(it.subject, Some(it.message), &it.label, metric, *value).err()
            });
            let mut refusals = Vec::from_iter(refusals);
            results.push(Counted {
                experiments: if is_drawn { 0 } else { rows },
                is_drawn: is_drawn && rows > 0,
                labels: labels.len() - refusals.len(),
                refusal: refusals.pop(),
            });
        }
        if results.iter().any(|it| it.labels > 0) {
            self.state.sync().await?;
        }
        Ok(results)
    }

    /// For the values of a policy or a judge, which nobody waits for. `caller` is as in [`Feedback`].
    pub fn give_own_feedback(
        self: &Arc<Self>,
        about: (Id, String),
        caller: String,
        values: impl IntoIterator<Item = (String, f64)>,
    ) {
        let feedback = |(metric, value)| Feedback {
            about: about.clone(),
            caller: caller.clone(),
            metric,
            value,
        };
        let batch = Vec::from_iter(values.into_iter().map(feedback));
        let (gateway, room) = (self.clone(), self.own_feedback.reserve(batch.len() * VALUE_BYTES));
        let Some(room) = room else { return self.metrics.lost_values(batch.len()) };
        tokio::spawn(async move {
            // The message's own entry may still be on its way.
            gateway.store.committer.flush().await;
            if gateway.give_feedback(&batch).await.is_err() {
                gateway.metrics.lost_values(batch.len());
            }
            drop(room);
        });
    }
}
