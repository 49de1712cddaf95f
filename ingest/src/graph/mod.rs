//! Reads and writes on the graph: ask Redis, load what it lacks from MySQL, and ask again.
//! Nothing here knows about HTTP.

mod admin;
#[path = "../../../common/src/changes/feed.rs"]
mod changes;
mod closed;
#[path = "../../../common/src/commit/wait.rs"]
mod durable;
#[path = "../../../common/src/service/batcher.rs"]
mod gather;
mod list;
#[path = "../../../common/src/cache/loader.rs"]
mod load;
mod mirror;
mod peek;
#[path = "../../../common/src/cache/preload.rs"]
mod preload;
mod rate;
#[path = "../../../common/src/cache/reader.rs"]
mod read;
#[path = "../../../common/src/cache/recent.rs"]
mod recent;
mod servers;
#[path = "../../../common/src/cache/writer.rs"]
mod write;

use std::sync::Arc;
use std::time::Duration;

use likestream_common::mysql::Session;
use likestream_common::redis::{Rate, ServerInfo, Signal};
use likestream_common::settings::CacheSettings;
use likestream_common::{Relation, Retry, Store, StoreError, StoreResult};
use metrics::{Counter, counter};
use tokio::sync::{Semaphore, watch};

pub use self::changes::{ChangesWanted, MAX_WAITING_READERS, Start};
pub use self::durable::COMMIT_TIMEOUT;
use self::gather::Gatherer;
use self::servers::Servers;
pub use self::write::WriteResult;
use crate::IngestSettings;

/// Leaves most of the connections to loads, which writes wait for.
const PARALLEL_SIDE_QUERIES: usize = 4;

#[derive(Debug)]
pub enum Failure {
    Store(StoreError),
    TimedOut,
    /// The write was applied, and we did not see it reach MySQL.
    NotCommittedYet,
    /// The write was applied to a cache that has since been discarded.
    Superseded,
    Importing(Relation),
    RateLimited {
        rate: Rate,
        wait: Duration,
        can_ever_pass: bool,
    },
    ChangesOff,
    CursorExpired,
    TooManyReaders,
    TooManyPurges,
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

pub struct Graph {
    servers: Arc<Servers>,
    /// One of each for every scope, so that a cluster's slow node holds up only its own requests.
    writes: Vec<Gatherer<write::Writes>>,
    mirrors: Vec<Gatherer<mirror::Mirrors>>,
    reads: Vec<Gatherer<read::Reads>>,
    peeks: Vec<Gatherer<peek::Peeks>>,
    write_counts: Vec<Gatherer<rate::Counts>>,
    rate_limit: Option<Rate>,
    loads: Gatherer<load::Loads>,
    lists: Gatherer<list::Lists>,
    checkpoints: Gatherer<durable::Checkpoints>,
    commits: watch::Sender<()>,
    right_guesses: preload::RightGuesses,
    closed_relations: Gatherer<closed::ClosedRelations>,
    all_open_in: closed::AllOpenIn,
    heads: Gatherer<changes::Heads>,
    waiting_readers: Semaphore,
    side_places: Semaphore,
    hits: Counter,
    misses: Counter,
    changed: Counter,
    unchanged: Counter,
}

impl Graph {
    pub fn new(store: Store, server: &ServerInfo, cache: CacheSettings, settings: &IngestSettings) -> Self {
        let servers = Arc::new(Servers::new(store, server, cache, settings));
        let scopes = || servers.store.redis.scopes();
        Self {
            writes: scopes().map(|scope| Gatherer::start(write::Writes(scope), &servers)).collect(),
            mirrors: scopes().map(|scope| Gatherer::start(mirror::Mirrors(scope), &servers)).collect(),
            reads: scopes().map(|scope| Gatherer::start(read::Reads(scope), &servers)).collect(),
            peeks: scopes().map(|scope| Gatherer::start(peek::Peeks(scope), &servers)).collect(),
            write_counts: scopes()
                .filter_map(|scope| {
                    Some(Gatherer::start(rate::Counts(scope, settings.rate_limit?), &servers))
                })
                .collect(),
            rate_limit: settings.rate_limit,
            commits: watch::Sender::new(()),
            right_guesses: Default::default(),
            loads: Gatherer::start(load::Loads, &servers),
            lists: Gatherer::start(list::Lists, &servers),
            checkpoints: Gatherer::start(durable::Checkpoints, &servers),
            closed_relations: Gatherer::start(closed::ClosedRelations, &servers),
            all_open_in: Default::default(),
            heads: Gatherer::start(changes::Heads, &servers),
            waiting_readers: Semaphore::new(MAX_WAITING_READERS),
            side_places: Semaphore::new(PARALLEL_SIDE_QUERIES),
            hits: counter!("likestream_cache_requests_total", "result" => "hit"),
            misses: counter!("likestream_cache_requests_total", "result" => "miss"),
            changed: counter!("likestream_writes_total", "changed" => "true"),
            unchanged: counter!("likestream_writes_total", "changed" => "false"),
            servers,
        }
    }

    /// Never returns.
    pub async fn watch_servers(&self) {
        tokio::join!(
            self.servers.watch(),
            self.servers.store.redis.listen_for(Signal::Committed, &self.commits)
        );
    }

    pub async fn leave(&self) {
        self.servers.leave().await;
    }

    pub async fn check_ready(&self) -> Result<(), Failure> {
        self.in_time(async { Ok(self.servers.store.redis.check_any_open().await?) }).await
    }

    /// A read of MySQL that is no load. `read` finishes its session when it succeeds.
    async fn read_aside<T, F>(&self, read: impl Fn(Session) -> F) -> Result<T, Failure>
    where
        F: Future<Output = StoreResult<T>>,
    {
        let in_turn = async {
            let _place = self.side_places.acquire().await;
            Ok(self.servers.read_mysql(read).await?)
        };
        self.in_time(in_turn).await
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        tokio::time::timeout(self.servers.timeout, work).await.unwrap_or(Err(Failure::TimedOut))
    }

    /// Runs `attempt` until it is not refused as closed, so that a short recovery is only a delay.
    /// That refusal proves that the script changed nothing, so even a write may be tried again.
    async fn when_open<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut retry = None;
        let attempts = async {
            loop {
                match attempt().await {
                    Err(Failure::Store(StoreError::Closed)) => {
                        counter!("likestream_retries_total", "reason" => "closed").increment(1);
                        let new = || Retry::new(Duration::from_millis(10), Duration::from_millis(200));
                        retry.get_or_insert_with(new).wait().await;
                    }
                    result => return result,
                }
            }
        };
        match self.in_time(attempts).await {
            Err(Failure::TimedOut) if retry.is_some() => Err(StoreError::Closed.into()),
            result => result,
        }
    }

    fn count_cache_use(&self, is_hit: bool) {
        if is_hit { &self.hits } else { &self.misses }.increment(1);
    }
}
