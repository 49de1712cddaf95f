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
        store.check_belonging(settings, false).await?;
        Ok(store)
    }

    /// Like [`Self::open`], but while MySQL is down it goes by what Redis knows of the database.
    pub async fn open_through_outage(settings: &ServerSettings) -> StoreResult<Self> {
        let mysql = Mysql::new(settings, Usage::Work)?;
        match mysql.greet().await {
            Ok(session) => {
                session.close().await;
                Self::open(settings).await
            }
            Err(error) => match Redis::by_its_own_record(settings, Usage::Work.redis_timeout()).await {
                Some(redis) => Ok(Self { redis, mysql }),
                None => Err(error),
            },
        }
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
        store.check_belonging(settings, true).await?;
        if !server.has_append_only_file() {
            tracing::warn!(
                "Redis has no append-only file: if it restarts with no replica to take over, buffered writes that \
                 are not yet in MySQL are lost. Set `appendonly yes` to keep them"
            );
        }
        Ok((store, server))
    }

    /// Looks at both sides before it claims either, so that a refused start leaves no trace.
    async fn check_belonging(&self, settings: &ServerSettings, claim: bool) -> StoreResult<()> {
        let mut session = Mysql::new(settings, Usage::Work)?.greet().await?;
        session.check_prefix(&settings.prefix, false).await?;
        self.redis.check_owner(claim).await?;
        session.check_prefix(&settings.prefix, claim).await?;
        session.close().await;
        Ok(())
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
