//! What handlers work with, and the upkeep of it.

use std::sync::Arc;
use std::time::Duration;

use likestream_common::cache::{Cache, Reader, Writer};
use likestream_common::changes::ChangeFeed;
use likestream_common::commit::CommitWatch;
use likestream_common::rate_limit::RateLimiter;
use likestream_common::service::{BacklogSettings, CacheSettings, telemetry};
use likestream_common::{Relations, Store, StoreResult, health};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::settings::IngestSettings;

const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);
/// Of the bodies of all requests in flight together.
pub const MAX_HELD_BYTES: usize = 64 * 1024 * 1024;

pub struct App {
    pub store: Store,
    pub writer: Writer,
    pub reader: Reader,
    pub commits: CommitWatch,
    pub feed: ChangeFeed,
    pub rate_limiter: Option<RateLimiter>,
    pub relations: Relations,
    pub backlog: BacklogSettings,
    pub body_timeout: Duration,
    pub body_bytes: Arc<Semaphore>,
    /// Ends the waits of long polls.
    pub stopping: CancellationToken,
    name: String,
}

impl App {
    pub async fn start(store: Store, cache: CacheSettings, settings: &IngestSettings) -> StoreResult<Self> {
        let cache = Cache::new(&store, cache);
        Ok(Self {
            writer: Writer::start(&cache, settings.backlog).await?,
            reader: Reader::start(&cache),
            commits: CommitWatch::start(&store),
            feed: ChangeFeed::start(&store.database),
            rate_limiter: settings.rate_limit.map(|rate| RateLimiter::start(&store, rate)),
            relations: settings.relations.relations.clone(),
            backlog: settings.backlog,
            body_timeout: settings.body_timeout,
            body_bytes: Arc::new(Semaphore::new(MAX_HELD_BYTES)),
            stopping: CancellationToken::new(),
            name: format!("{:016x}", rand::random::<u64>()),
            store,
        })
    }

    /// Keeps the metrics and the limits current, and sees outages begin and end. Never returns.
    pub async fn keep_up(&self) {
        let redis = async {
            loop {
                self.send_beat(Some(self.backlog)).await;
                let _ = self.writer.refresh_limits().await;
                self.store.survey().await.iter().for_each(telemetry::record_survey);
                telemetry::run_upkeep();
                tokio::time::sleep(UPKEEP_INTERVAL).await;
            }
        };
        let mysql = async {
            loop {
                let _ = health::probe_mysql(&self.store.database).await;
                tokio::time::sleep(UPKEEP_INTERVAL).await;
            }
        };
        tokio::join!(redis, mysql, self.commits.listen());
    }

    /// With no limits it says that we leave, so that `migrate` need not wait for our last beat to age.
    pub async fn send_beat(&self, limits: Option<BacklogSettings>) {
        health::send_ingest_beat(&self.store, health::IngestBeat { ingest: self.name.clone(), limits }).await;
    }
}
