use std::time::Duration;

use serde::Serialize;

use super::script::{CacheInput, Script, script};
use super::{Redis, Ticket};
use crate::StoreResult;
use crate::settings::CacheSettings;

static FRONTIER: Script = script!("frontier", "streams");
static RELEASE: Script = script!("release", "sets");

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
    pub async fn release(&self, cache: CacheSettings, delay: Duration) -> StoreResult<()> {
        let frontier = self.call(&FRONTIER, ()).await?;
        let input = Input {
            cache: cache.into(),
            frontier,
            delay_us: delay.as_micros() as u64,
            budget: NODES_PER_CALL,
        };
        while self.call(&RELEASE, &input).await? {}
        Ok(())
    }
}
