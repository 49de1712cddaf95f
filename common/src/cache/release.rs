use std::time::Duration;

use futures_util::future::try_join_all;
use serde::Serialize;

use super::script::{CacheInput, Script, script};
use super::{Redis, Survey, Ticket};
use crate::settings::CacheSettings;
use crate::{StoreError, StoreResult};

static FRONTIER: Script = script!("cache/watermark", "store/redis/streams");
static RELEASE: Script = script!("cache/release", "cache/sets");

/// Keeps one call to a few milliseconds, since requests wait behind it.
const NODES_PER_CALL: usize = 500;

#[derive(Serialize)]
struct Input {
    #[serde(flatten)]
    cache: CacheInput,
    #[serde(flatten)]
    frontier: Ticket,
    delay_us: u64,
    budget: usize,
}

impl Redis {
    /// Advances the watermark and, `delay` behind it, the horizon. Gives nodes below that their TTL back.
    pub async fn release(&self, survey: &Survey, cache: CacheSettings, delay: Duration) -> StoreResult<()> {
        let latest = survey.partitions.iter().map(|partition| partition.last).max().unwrap_or_default();
        let frontiers: Vec<Ticket> = self.call_everywhere(&FRONTIER, latest).await?;
        let least = frontiers.iter().min_by_key(|frontier| frontier.watermark);
        let frontier = *least
            .filter(|least| frontiers.iter().all(|other| other.generation == least.generation))
            .ok_or(StoreError::Closed)?;
        let input = Input {
            cache: cache.into(),
            frontier,
            delay_us: delay.as_micros() as u64,
            budget: NODES_PER_CALL,
        };
        let release = async |scope| {
            while self.call(scope, &RELEASE, &input).await? {}
            Ok(())
        };
        try_join_all(self.scopes().map(release)).await.map(drop)
    }
}
