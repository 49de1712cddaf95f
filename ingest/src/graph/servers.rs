//! Redis and MySQL as one ingest process sees them.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use likestream_common::mysql::Session;
use likestream_common::redis::{Limits, Scope, ServerInfo, Ticket};
use likestream_common::settings::{BacklogSettings, CacheSettings};
use likestream_common::{Outage, Retry, Store, StoreError, StoreResult, telemetry};

use super::recent::Recent;
use crate::IngestSettings;

const WATCH_INTERVAL: Duration = Duration::from_secs(1);

pub struct Servers {
    pub store: Store,
    pub cache: CacheSettings,
    pub timeout: Duration,
    pub recent: Recent,
    /// For each scope.
    last_tickets: Vec<Mutex<Option<Ticket>>>,
    limits: Vec<Mutex<Limits>>,
    pub backlog: BacklogSettings,
    name: String,
    mysql_outage: Outage,
}

impl Servers {
    pub fn new(store: Store, server: &ServerInfo, cache: CacheSettings, settings: &IngestSettings) -> Self {
        metrics::gauge!("likestream_backlog_limit_entries").set(settings.backlog.max_backlog);
        Self {
            limits: store
                .redis
                .scopes()
                .map(|scope| store.redis.limits(scope, settings.backlog, server).into())
                .collect(),
            name: format!("{:016x}", rand::random::<u64>()),
            recent: Recent::new(cache.cache_ttl),
            last_tickets: store.redis.scopes().map(|_| Mutex::default()).collect(),
            store,
            cache,
            timeout: settings.store_timeout,
            backlog: settings.backlog,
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

    pub fn limits(&self, scope: Scope) -> Limits {
        *self.limits[scope.index()].lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Only a courtesy to `migrate`, which would otherwise wait for our heartbeat to age.
    pub async fn leave(&self) {
        let _ = self.store.redis.ingest_heartbeat(&self.name, self.backlog, true).await;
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
                let _ = self.store.redis.ingest_heartbeat(&self.name, self.backlog, false).await;
                if let Ok(server) = self.store.redis.server_info().await {
                    for (scope, limits) in self.store.redis.scopes().zip(&self.limits) {
                        *limits.lock().unwrap_or_else(PoisonError::into_inner) =
                            self.store.redis.limits(scope, self.backlog, &server);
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
