//! Of several PostgreSQL hosts, points new connections at the first that takes writes.

use std::time::Duration;

use sqlx::any::AnyConnectOptions;
use sqlx::{AnyConnection, AnyPool, ConnectOptions};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

const TIMEOUT: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_secs(1);

pub struct Primary {
    has_searched: watch::Receiver<bool>,
    _search: AbortOnDropHandle<()>,
}

impl Primary {
    pub fn follow(hosts: Vec<AnyConnectOptions>, pools: [AnyPool; 4]) -> Self {
        let (searched, has_searched) = watch::channel(false);
        let search = tokio::spawn(async move {
            loop {
                let mut found = find(&hosts).await;
                for (pool, (host, _)) in pools.iter().zip(found.iter().cycle()) {
                    pool.set_connect_options(AnyConnectOptions::clone(host));
                }
                searched.send_replace(true);
                sleep(PAUSE).await;
                while let Some((_, connection)) = &mut found
                    && takes_writes(connection).await
                {
                    sleep(PAUSE).await;
                }
            }
        });
        Self { has_searched, _search: AbortOnDropHandle::new(search) }
    }

    /// Waits until each host has had its chance once.
    pub async fn first_search(&self) {
        let _ = self.has_searched.clone().wait_for(|it| *it).await;
    }
}

async fn find(hosts: &[AnyConnectOptions]) -> Option<(&AnyConnectOptions, AnyConnection)> {
    for host in hosts {
        if let Ok(Ok(mut connection)) = timeout(TIMEOUT, host.connect()).await
            && takes_writes(&mut connection).await
        {
            return Some((host, connection));
        }
    }
    None
}

async fn takes_writes(connection: &mut AnyConnection) -> bool {
    let query = sqlx::query_scalar::<_, String>("SELECT current_setting('transaction_read_only')");
    matches!(timeout(TIMEOUT, query.fetch_one(connection)).await, Ok(Ok(it)) if it == "off")
}
