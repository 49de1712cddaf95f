//! Redis and MySQL as one ingest process sees them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use likestream_common::mysql::Session;
use likestream_common::redis::{Limits, Scope, ServerInfo, Ticket};
use likestream_common::settings::CacheSettings;
use likestream_common::{Outage, Retry, Store, StoreError, StoreResult, telemetry};

use super::recent::Recent;
use crate::IngestSettings;

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// What cannot be evicted may take this share of Redis's memory. The rest is left for cold reads.
const HELD_SHARE_OF_MEMORY: f64 = 0.6;
/// The greatest number that Lua holds exactly.
const NO_LIMIT: u64 = 1 << 53;

pub struct Servers {
    pub store: Store,
    pub cache: CacheSettings,
    pub timeout: Duration,
    pub recent: Recent,
    /// For each scope.
    last_tickets: Vec<Mutex<Option<Ticket>>>,
    max_backlog: u64,
    max_pinned: u64,
    /// For each scope.
    max_held_bytes: Vec<AtomicU64>,
    name: String,
    mysql_outage: Outage,
}

impl Servers {
    pub fn new(store: Store, server: &ServerInfo, cache: CacheSettings, settings: &IngestSettings) -> Self {
        metrics::gauge!("likestream_backlog_limit_entries").set(settings.max_backlog);
        Self {
            max_held_bytes: store.redis.scopes().map(|scope| max_held_bytes(server, scope).into()).collect(),
            name: format!("{:016x}", rand::random::<u64>()),
            recent: Recent::new(cache.cache_ttl),
            last_tickets: store.redis.scopes().map(|_| Mutex::default()).collect(),
            store,
            cache,
            timeout: settings.store_timeout,
            max_backlog: settings.max_backlog.into(),
            max_pinned: settings.max_pinned.into(),

            mysql_outage: Outage::new("mysql"),
        }
    }

    /// Older than any query that begins now, so rows may travel with it.
    pub fn last_ticket(&self, scope: Scope) -> Option<Ticket> {
        *self.last_tickets[scope.index()].lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note_ticket(&self, scope: Scope, ticket: Ticket) {
        *self.last_tickets[scope.index()].lock().unwrap_or_else(PoisonError::into_inner) = Some(ticket);
    }

    /// A script sees only its own scope, so each gets an equal share of the limits.
    pub fn limits(&self, scope: Scope) -> Limits {
        let scopes = self.max_held_bytes.len() as u64;
        Limits {
            backlog: (self.max_backlog / scopes).max(1),
            pinned: (self.max_pinned / scopes).max(1),
            bytes: self.max_held_bytes[scope.index()].load(Relaxed),
        }
    }

    /// Only a courtesy to `migrate`, which would otherwise wait for our heartbeat to age.
    pub async fn leave(&self) {
        let _ = self.store.redis.ingest_heartbeat(&self.name, true).await;
    }

    /// Runs a read on MySQL. `read` finishes its session when it succeeds.
    pub async fn read_mysql<T, F>(&self, read: impl Fn(Session) -> F) -> StoreResult<T>
    where
        F: Future<Output = StoreResult<T>>,
    {
        let result = self.twice_if_stale(|| async { read(self.store.mysql.session().await?).await }).await;
        match &result {
            Ok(_) => self.mysql_outage.succeeded(),
            Err(error) => self.mysql_outage.failed(error),
        }
        result
    }

    /// For reads only. A quick failure is most often a kept connection whose server has restarted.
    pub async fn twice_if_stale<T, F>(&self, attempt: impl Fn() -> F) -> StoreResult<T>
    where
        F: Future<Output = StoreResult<T>>,
    {
        let began = Instant::now();
        match attempt().await {
            Err(StoreError::Redis(_) | StoreError::Mysql(_)) if began.elapsed() < self.timeout / 2 => {
                metrics::counter!("likestream_retries_total", "reason" => "reconnect").increment(1);
                Retry::new(Duration::from_millis(5), Duration::from_millis(5)).wait().await;
                attempt().await
            }
            result => result,
        }
    }

    /// Keeps the metrics and the memory limit current, and sees outages begin and end even with no
    /// traffic.
    pub async fn watch(&self) {
        let redis = async {
            loop {
                let _ = self.store.redis.ingest_heartbeat(&self.name, false).await;
                if let Ok(server) = self.store.redis.server_info().await {
                    for (scope, limit) in self.store.redis.scopes().zip(&self.max_held_bytes) {
                        limit.store(max_held_bytes(&server, scope), Relaxed);
                    }
                }
                self.store.redis.survey().await.iter().for_each(telemetry::record_survey);
                telemetry::run_upkeep();
                tokio::time::sleep(WATCH_INTERVAL).await;
            }
        };
        let mysql = async {
            loop {
                let _ = self
                    .read_mysql(|mut session| async {
                        session.check_is_primary().await.map(|()| session.finish())
                    })
                    .await;
                tokio::time::sleep(WATCH_INTERVAL).await;
            }
        };
        tokio::join!(redis, mysql);
    }
}

fn max_held_bytes(server: &ServerInfo, scope: Scope) -> u64 {
    server.usable_bytes(scope).map_or(NO_LIMIT, |bytes| (bytes as f64 * HELD_SHARE_OF_MEMORY) as u64).max(1)
}
