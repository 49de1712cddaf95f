//! How long a like takes from its stamp until a query can see it.

use std::time::Duration;

use hdrhistogram::Histogram;
use jiff::Timestamp;
use likestream_common::{Checkpoint, Id, Store};
use tokio_util::sync::CancellationToken;

/// Also by how much a lag can be overstated.
const LOOK_INTERVAL: Duration = Duration::from_millis(20);

/// The checkpoints, as MySQL showed them from time to time.
pub struct Sightings(Vec<(Timestamp, Vec<Checkpoint>)>);

impl Sightings {
    /// Looks until `done`, and once more.
    pub async fn gather(store: &Store, done: &CancellationToken) -> anyhow::Result<Self> {
        let mut sightings = Vec::new();
        loop {
            let is_last = done.is_cancelled();
            let rows = store.database.checkpoints().await?;
            sightings.push((Timestamp::now(), rows));
            if is_last {
                return Ok(Self(sightings));
            }
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
    }

    pub fn lags_us(&self, store: &Store, likes: &[(u64, Timestamp)]) -> anyhow::Result<Histogram<u64>> {
        let mut lags = Histogram::new(3)?;
        for (actor, created_at) in likes {
            let partition = store.partitions().of(&Id::parse(&actor.to_string())?).index();
            let stamp = created_at.as_microsecond();
            let first = self.0.partition_point(|(_, rows)| rows[partition].stamp.0 < stamp);
            let (seen_at, _) =
                self.0.get(first).ok_or_else(|| anyhow::anyhow!("a like was never committed"))?;
            lags.record((seen_at.as_microsecond() - stamp).max(0).unsigned_abs())?;
        }
        Ok(lags)
    }
}
