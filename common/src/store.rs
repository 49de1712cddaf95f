use crate::mysql::{Mysql, Usage};
use crate::redis::{Redis, ServerInfo};
use crate::settings::ServerSettings;
use crate::{StoreError, StoreResult};

/// Both servers, reached and found to belong together.
pub struct Store {
    pub redis: Redis,
    pub mysql: Mysql,
}

impl Store {
    /// For a command that looks and asks, and must also work on a Redis that is set up badly.
    pub async fn open(settings: &ServerSettings) -> StoreResult<Self> {
        let (store, _) = Self::connect(settings, Usage::Work).await?;
        store.redis.check_owner(false).await?;
        Ok(store)
    }

    /// For ingest and consumers, which refuse a Redis that could lose their writes.
    pub async fn open_for_service(
        settings: &ServerSettings,
        usage: Usage,
    ) -> StoreResult<(Self, ServerInfo)> {
        let (store, server) = Self::connect(settings, usage).await?;
        if let Some(unfitness) = server.unfitness() {
            return Err(StoreError::Setup(unfitness));
        }
        store.redis.check_owner(true).await?;
        if !server.has_append_only_file {
            tracing::warn!(
                "Redis has no append-only file: if it restarts with no replica to take over, buffered writes that \
                 are not yet in MySQL are lost. Set `appendonly yes` to keep them"
            );
        }
        Ok((store, server))
    }

    async fn connect(settings: &ServerSettings, usage: Usage) -> StoreResult<(Self, ServerInfo)> {
        // A first login can take longer than a request may.
        let mut session = Mysql::new(settings, Usage::Work)?.greet().await?;
        let identity = session.identity().await?;
        session.close().await;
        let redis = Redis::new(settings, &identity, usage.redis_timeout())?;
        let server = redis.greet().await?;
        Ok((Self { redis, mysql: Mysql::new(settings, usage)? }, server))
    }
}
