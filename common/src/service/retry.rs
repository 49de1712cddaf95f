//! The only user of the `backoff` crate, which is unmaintained (RUSTSEC-2025-0012).

use std::time::Duration;

use backoff::backoff::Backoff;
use backoff::{ExponentialBackoff, ExponentialBackoffBuilder};

/// Growing, jittered waits between attempts. It never gives up: callers bring their own deadline.
#[derive(Clone)]
pub struct Retry(ExponentialBackoff);

impl Retry {
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self(
            ExponentialBackoffBuilder::new()
                .with_initial_interval(first)
                .with_max_interval(longest)
                .with_max_elapsed_time(None)
                .build(),
        )
    }

    pub async fn wait(&mut self) {
        let wait = self.0.next_backoff().unwrap_or(self.0.max_interval);
        tokio::time::sleep(wait).await;
    }

    pub fn reset(&mut self) {
        self.0.reset();
    }
}
