//! Seeing a recovery through from a command.

use std::time::Duration;

use anyhow::{Context, bail};
use likestream_common::{Retry, Store, StoreError};
use likestream_consumer::{Recovery, Takeover, recover};

/// Long enough for a recovery that has a full backlog to commit.
const TIMEOUT: Duration = Duration::from_mins(10);
const SUPERSEDED_ATTEMPTS: usize = 12;

/// Waits until no recovery is due. Does it here if no consumer is quicker, so that none need run.
pub async fn settle(store: &Store) -> anyhow::Result<()> {
    let mut retry = Retry::new(Duration::from_millis(20), Duration::from_secs(1));
    let mut patience = 0..SUPERSEDED_ATTEMPTS;
    let attempts = async {
        loop {
            match recover(store, Takeover::Never).await {
                Ok(Recovery::Settled) => return Ok(()),
                // It also looks so for a moment after a consumer was killed in the same recovery.
                Ok(Recovery::Superseded | Recovery::Unclaimed) if patience.next().is_none() => {
                    bail!(
                        "this Redis is empty, or older than the one in use; check LIKESTREAM_REDIS_URL, or start a consumer"
                    )
                }
                Ok(_) | Err(StoreError::Contention(_) | StoreError::Closed) => retry.wait().await,
                Err(error) => return Err(error.into()),
            }
        }
    };
    tokio::time::timeout(TIMEOUT, attempts).await.context("a recovery did not end in time")?
}
