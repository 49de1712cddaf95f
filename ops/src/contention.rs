use std::time::Duration;

use likestream_common::{Retry, StoreError, StoreResult};

const ATTEMPTS: usize = 20;

/// Does a transaction again when MySQL gives it up over a lock.
pub async fn persist<F: Future<Output = StoreResult<()>>>(attempt: impl Fn() -> F) -> StoreResult<()> {
    let mut retry = Retry::new(Duration::from_millis(20), Duration::from_secs(1));
    let mut attempts = 1..ATTEMPTS;
    loop {
        match attempt().await {
            Err(StoreError::Contention(_)) if attempts.next().is_some() => retry.wait().await,
            result => return result,
        }
    }
}
