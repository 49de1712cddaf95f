//! One shared connection to one server, replaced when it fails.
//!
//! The crate's own `ConnectionManager` keeps a connection that timed out or that answers `READONLY`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, Cmd, FromRedisValue, Pipeline, PushInfo, PushKind, RedisResult, Value,
};
use tokio::sync::Mutex;

use super::url::Address;

/// A server that stays closed may be a deposed primary, whose name now leads to its successor.
const REDIAL_WHILE_CLOSED: Duration = Duration::from_secs(2);

pub(super) struct Connection {
    pub address: Address,
    client: Client,
    timeout: Duration,
    current: Mutex<Option<Live>>,
}

#[derive(Clone)]
struct Live {
    connection: MultiplexedConnection,
    since: Instant,
    is_broken: Arc<AtomicBool>,
}

impl Live {
    fn note_breakage<T>(&self, reply: RedisResult<T>) -> RedisResult<T> {
        if let Err(error) = &reply {
            let is_broken = match error.code() {
                Some("READONLY" | "NOAUTH") => true,
                Some("CLOSED") => self.since.elapsed() > REDIAL_WHILE_CLOSED,
                Some(_) => false,
                None => error.is_io_error() || error.is_unrecoverable_error(),
            };
            self.is_broken.fetch_or(is_broken, Relaxed);
        }
        reply
    }
}

impl Connection {
    pub fn new(address: Address, client: Client, timeout: Duration) -> Self {
        Self { address, client, timeout, current: Mutex::default() }
    }

    /// A connection of the caller's own.
    pub async fn dial(&self, config: AsyncConnectionConfig) -> RedisResult<MultiplexedConnection> {
        let config =
            config.set_connection_timeout(Some(self.timeout)).set_response_timeout(Some(self.timeout));
        self.client.get_multiplexed_async_connection_with_config(&config).await
    }

    /// Sends the command once. It is never sent again: a repeated write could undo another client's.
    pub async fn send<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        let mut live = self.current_in_time().await?;
        let reply = command.query_async(&mut live.connection).await;
        live.note_breakage(reply)
    }

    pub async fn send_all(&self, commands: &Pipeline) -> RedisResult<Vec<Value>> {
        let mut live = self.current_in_time().await?;
        let reply = commands.query_async(&mut live.connection).await;
        live.note_breakage(reply)
    }

    async fn current_in_time(&self) -> RedisResult<Live> {
        let current = tokio::time::timeout(self.timeout, self.current()).await;
        current.map_err(|_| std::io::Error::from(std::io::ErrorKind::TimedOut))?
    }

    async fn current(&self) -> RedisResult<Live> {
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
        let connection = self.dial(config).await?;
        Ok(current.insert(Live { connection, since: Instant::now(), is_broken }).clone())
    }
}
