//! Work on Redis alone, which goes on while a commit is slow or MySQL is down.
//!
//! Failures are left to the next tick: the connection logs outages, and the worker recovers.

use std::time::Duration;

use likestream_common::settings::CacheSettings;
use likestream_common::{Store, telemetry};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

pub async fn release_nodes(store: &Store, cache: CacheSettings, delay: Duration) {
    let interval = (delay / 2).clamp(Duration::from_millis(5), Duration::from_millis(250));
    loop {
        // With nothing pinned the watermark may stand still, and an idle Redis is not written to.
        if let Ok(survey) = store.redis.survey().await
            && survey.pinned() > 0
        {
            let _ = store.redis.release(&survey, cache, delay).await;
        }
        tokio::time::sleep(interval).await;
    }
}

pub async fn show_signs_of_life(store: &Store, name: &str, flush_interval: Duration) {
    loop {
        let _ = store.redis.heartbeat(name, Some(flush_interval)).await;
        let survey = store.redis.survey().await;
        survey.iter().for_each(telemetry::record_survey);
        telemetry::run_upkeep();
        // A partition that has just been opened should not look deserted for a whole interval.
        let is_open = survey
            .is_ok_and(|survey| survey.partitions.iter().all(|partition| !partition.consumers.is_empty()));
        tokio::time::sleep(if is_open { HEARTBEAT_INTERVAL } else { HEARTBEAT_INTERVAL / 10 }).await;
    }
}
