//! One shared connection that is replaced when it fails.
//!
//! The crate's own `ConnectionManager` keeps a connection that timed out or that answers `READONLY`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, Cmd, FromRedisValue, IntoConnectionInfo, ProtocolVersion, RedisError,
};
use redis::{PushInfo, PushKind};
use tokio::sync::Mutex;

use crate::settings::Secret;
use crate::{Outage, StoreError, StoreResult};

pub(super) struct Connection {
    client: Client,
    timeout: Duration,
    current: Mutex<Option<Live>>,
    outage: Outage,
}

#[derive(Clone)]
struct Live {
    connection: MultiplexedConnection,
    is_broken: Arc<AtomicBool>,
}

impl Connection {
    pub fn new(url: &Secret, timeout: Duration) -> StoreResult<Self> {
        let url = url.to_url("LIKESTREAM_REDIS_URL", "redis://127.0.0.1:6379")?;
        let refuse = |error: RedisError| {
            StoreError::Setup(format!(
                "LIKESTREAM_REDIS_URL is not a URL like redis://127.0.0.1:6379: {error}"
            ))
        };
        let info = url.as_str().into_connection_info().map_err(refuse)?;
        // RESP3 lets an ordinary connection receive published messages.
        let login = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
        let info = info.set_redis_settings(login);
        let client = Client::open(info.set_tcp_settings(TcpSettings::default().set_nodelay(true)));
        Ok(Self {
            client: client.map_err(refuse)?,
            timeout,
            current: Mutex::default(),
            outage: Outage::new("redis"),
        })
    }

    pub fn address(&self) -> String {
        self.client.get_connection_info().addr().to_string()
    }

    /// A connection of the caller's own.
    pub async fn dial(&self, config: AsyncConnectionConfig) -> Result<MultiplexedConnection, RedisError> {
        let config =
            config.set_connection_timeout(Some(self.timeout)).set_response_timeout(Some(self.timeout));
        self.client.get_multiplexed_async_connection_with_config(&config).await
    }

    /// Sends the command once. It is never sent again: a repeated write could undo another client's.
    pub async fn send<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, RedisError> {
        let mut live = tokio::time::timeout(self.timeout, self.current())
            .await
            .map_err(|_| std::io::Error::from(std::io::ErrorKind::TimedOut))??;
        let reply = command.query_async(&mut live.connection).await;
        if let Err(error) = &reply
            && (error.is_io_error() || error.is_unrecoverable_error() || error.code() == Some("READONLY"))
        {
            live.is_broken.store(true, Relaxed);
        }
        reply
    }

    async fn current(&self) -> Result<Live, RedisError> {
        let mut current = self.current.lock().await;
        if let Some(live) = current.as_ref().filter(|live| !live.is_broken.load(Relaxed)) {
            return Ok(live.clone());
        }
        // Hearing of a closed connection at once spares the next write, which could not be repeated.
        let is_broken = Arc::new(AtomicBool::new(false));
        let on_push = is_broken.clone();
        let config = AsyncConnectionConfig::new().set_push_sender(move |push: PushInfo| {
            on_push.fetch_or(push.kind == PushKind::Disconnection, Relaxed);
            Ok::<(), ()>(())
        });
        Ok(current.insert(Live { connection: self.dial(config).await?, is_broken }).clone())
    }

    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> StoreResult<T> {
        self.judge(self.send(command).await)
    }

    /// Tells our scripts' refusals from outages, and keeps the log of outages.
    pub fn judge<T>(&self, reply: Result<T, RedisError>) -> StoreResult<T> {
        let reply = reply.map_err(|error| match error.code() {
            Some("CLOSED") => StoreError::Closed,
            Some("OOM") => StoreError::Full,
            _ => StoreError::Redis(error.to_string()),
        });
        match &reply {
            Err(StoreError::Redis(cause)) => self.outage.failed(cause),
            _ => self.outage.succeeded(),
        }
        reply
    }
}
