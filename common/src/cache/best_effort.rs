//! What a best-effort read falls back on when a store does not answer.

use metrics::{Counter, counter};
use tokio::sync::Semaphore;

use super::loader::LoadedSet;
use super::lookaside::Cache;
use crate::model::{BestEffortAnswer, PairState, Question, Score, StoreError, StoreResult};

/// Counts and pairs that may wait for MySQL alone. They share the loader's statements, two at a time.
const MAX_VALUES_WITHOUT_REDIS: usize = 30_000;

pub(super) struct Fallback {
    values: Semaphore,
    lacked_mysql: Counter,
    lacked_redis: Counter,
}

impl Fallback {
    pub fn new() -> Self {
        let [lacked_mysql, lacked_redis] =
            ["mysql", "redis"].map(|part| counter!("likestream_degraded_reads_total", "without" => part));
        Self { values: Semaphore::new(MAX_VALUES_WITHOUT_REDIS), lacked_mysql, lacked_redis }
    }

    pub fn without_mysql(&self, from_cache: BestEffortAnswer) -> BestEffortAnswer {
        self.lacked_mysql.increment(1);
        from_cache
    }

    /// If MySQL fails too, the caller hears of Redis's failure.
    pub async fn without_redis(
        &self,
        cache: &Cache,
        question: &Question,
        failure: StoreError,
    ) -> StoreResult<BestEffortAnswer> {
        let _room =
            self.values.try_acquire_many(question.size() as u32).map_err(|_| StoreError::Overloaded)?;
        let rows = cache.store.deadline().limit(cache.read_mysql_alone(question.clone())).await;
        let rows = rows.map_err(|_| failure)?;
        self.lacked_redis.increment(1);
        // A set has the peers that were asked about, in order, or none if its node has no edges.
        let states = |(set, (_, peers)): (&LoadedSet, &(_, Vec<_>))| {
            let score = |index| set.peers.get(index).map_or(Score::ABSENT, |&(_, score)| score);
            (0..peers.len()).map(|index: usize| Some(PairState::applied(score(index)))).collect()
        };
        Ok(BestEffortAnswer {
            counts: rows.counts.iter().map(|&(_, count)| Some(count)).collect(),
            pairs: rows.sets.iter().zip(&question.pairs).map(states).collect(),
            is_stale: true,
        })
    }
}
