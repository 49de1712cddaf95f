//! What a best-effort read falls back on when a store does not answer.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use metrics::{Counter, counter};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};

use super::loader::LoadedSet;
use super::lookaside::Cache;
use crate::model::{BestEffortAnswer, PairState, Question, Score, StoreError, StoreResult};
use crate::service::Deadline;

/// Counts and pairs that may wait for MySQL alone. They share the loader's statements, two at a time.
const MAX_VALUES_WITHOUT_REDIS: usize = 30_000;
/// Reads that may go on after their callers were answered without MySQL.
const MAX_LATE_READS: usize = 32;

type SharedAnswer = OnceCell<StoreResult<BestEffortAnswer>>;

pub(super) struct Fallback {
    values: Semaphore,
    late_reads: Arc<Semaphore>,
    under_way: Mutex<HashMap<Arc<Question>, Weak<SharedAnswer>>>,
    lacked_mysql: Counter,
    lacked_redis: Counter,
}

impl Fallback {
    pub fn new() -> Self {
        let [lacked_mysql, lacked_redis] = ["mysql", "redis"]
            .map(|part| counter!("likestream_best_effort_fallbacks_total", "without" => part));
        Self {
            values: Semaphore::new(MAX_VALUES_WITHOUT_REDIS),
            late_reads: Arc::new(Semaphore::new(MAX_LATE_READS)),
            under_way: Mutex::default(),
            lacked_mysql,
            lacked_redis,
        }
    }

    pub fn without_mysql(&self, from_cache: BestEffortAnswer) -> BestEffortAnswer {
        self.lacked_mysql.increment(1);
        from_cache
    }

    /// Runs a patient read if there is room. Otherwise a MySQL that is only slow would never warm the cache.
    pub fn warm_later(&self, read: impl Future + Send + 'static) {
        if let Ok(room) = self.late_reads.clone().try_acquire_owned() {
            tokio::spawn(async move {
                read.await;
                drop(room);
            });
        }
    }

    /// If MySQL fails too, the caller hears of Redis's failure.
    pub async fn without_redis(
        &self,
        cache: &Cache,
        question: &Arc<Question>,
        deadline: Deadline,
        failure: StoreError,
    ) -> StoreResult<BestEffortAnswer> {
        let shared = self.answer_shared_by_equals(question);
        let answer = async { shared.get_or_init(|| self.read_mysql(cache, question)).await.clone() };
        match deadline.limit(answer).await {
            Ok(answer) => {
                self.lacked_redis.increment(1);
                Ok(answer)
            }
            Err(StoreError::Overloaded) => Err(StoreError::Overloaded),
            Err(_) => Err(failure),
        }
    }

    fn answer_shared_by_equals(&self, question: &Arc<Question>) -> Arc<SharedAnswer> {
        let mut under_way = self.under_way.lock();
        let awaited = under_way.get(question).and_then(Weak::upgrade).filter(|answer| !answer.initialized());
        awaited.unwrap_or_else(|| {
            let answer = Arc::default();
            under_way.retain(|_, answer| answer.strong_count() > 0);
            under_way.insert(question.clone(), Arc::downgrade(&answer));
            answer
        })
    }

    async fn read_mysql(&self, cache: &Cache, question: &Question) -> StoreResult<BestEffortAnswer> {
        let _room =
            self.values.try_acquire_many(question.size() as u32).map_err(|_| StoreError::Overloaded)?;
        let rows = cache.read_mysql_alone(question.clone()).await?;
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
