use std::fmt::Display;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// An outage is over only after this long without a failure, so that a flapping server logs once.
const CALM: Duration = Duration::from_secs(1);

/// Logs the start and the end of a fault, and nothing for the retries in between.
pub struct Outage {
    part: &'static str,
    first_and_last_failure: Mutex<Option<(Instant, Instant)>>,
}

impl Outage {
    pub fn new(part: &'static str) -> Self {
        Self { part, first_and_last_failure: Mutex::new(None) }
    }

    pub fn failed(&self, cause: &dyn Display) {
        metrics::counter!("likestream_store_errors_total", "part" => self.part).increment(1);
        let now = Instant::now();
        let mut failures = self.first_and_last_failure.lock();
        if let Some((_, last)) = failures.as_mut() {
            *last = now;
            return;
        }
        *failures = Some((now, now));
        metrics::gauge!("likestream_outage", "part" => self.part).set(1);
        tracing::warn!(part = self.part, %cause, "outage began");
    }

    pub fn succeeded(&self) {
        let mut failures = self.first_and_last_failure.lock();
        if let Some((first, last)) = failures.take_if(|(_, last)| last.elapsed() >= CALM) {
            metrics::gauge!("likestream_outage", "part" => self.part).set(0);
            tracing::info!(part = self.part, lasted_ms = (last - first).as_millis() as u64, "outage ended");
        }
    }
}
