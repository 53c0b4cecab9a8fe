//! Reads a running proxy's recordings, for replay and for export.

use anyhow::{Context, Result};
use clap::Args;
use reqwest::Method;

use super::admin::Admin;
use crate::store::RecordingPage;

#[derive(Args)]
pub struct Selection {
    /// Only this agent's messages
    #[arg(long)]
    agent: Option<String>,
    /// A time such as 2026-03-01T09:00:00Z, milliseconds since 1970, or how long ago, such as 15m
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// The latest time, in the same forms
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// How many of the latest messages
    #[arg(long, default_value_t = 10_000)]
    limit: usize,
    #[command(flatten)]
    admin: Admin,
}

impl Selection {
    /// Gives `take` each page, oldest first. `more` are further parameters of the query.
    ///
    /// The proxy pages backwards, and captured pages are large. So all but the newest are read twice:
    /// to find where the next one ends, and when their turn comes.
    pub async fn for_each_page(
        &self,
        more: &[(&str, Option<String>)],
        mut take: impl AsyncFnMut(RecordingPage) -> Result<()>,
    ) -> Result<()> {
        let newest = self.page(more, None, self.limit).await?;
        let end = |page: &RecordingPage| page.recordings.last().map(|it| it.request_id.clone());
        let (mut left, mut next) =
            (self.limit.saturating_sub(newest.recordings.len()), end(&newest));
        let mut older = Vec::new();
        while left > 0 && next.is_some() {
            let page = self.page(more, next.clone(), left).await?;
            older.push((std::mem::replace(&mut next, end(&page)), page.recordings.len()));
            left = left.saturating_sub(page.recordings.len());
        }
        if left == 0 && self.since.is_some() {
            eprintln!(
                "warning: only the latest {} messages of that time are read; --limit gives more",
                self.limit
            );
        }
        for (before, count) in older.into_iter().rev().filter(|(_, count)| *count > 0) {
            take(self.page(more, before, count).await?).await?;
        }
        take(newest).await
    }

    async fn page(
        &self,
        more: &[(&str, Option<String>)],
        before: Option<String>,
        most: usize,
    ) -> Result<RecordingPage> {
        let own = [
            ("agent", self.agent.clone()),
            ("since", self.since.clone()),
            ("until", self.until.clone()),
            ("before", before),
            ("limit", Some(most.min(1000).to_string())),
        ];
        let page =
            self.admin.call(Method::GET, &["recordings"], |it| it.query(&own).query(more)).await?;
        serde_json::from_value(page).context("the proxy's records are of another version")
    }
}
