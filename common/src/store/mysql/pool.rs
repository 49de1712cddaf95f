//! Connections to MySQL.
//!
//! sqlx's pool pings a connection that comes back, with no time limit, so a frozen server can hold
//! all its places. Here a connection is kept only after work that succeeded; otherwise it is
//! dropped, which also rolls its transaction back and frees its locks.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use sqlx::mysql::MySqlConnectOptions;
use sqlx::{ConnectOptions, Connection, MySqlConnection};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::options::{advice, connect_options};
use super::session::{Session, limited};
use crate::settings::ServerSettings;
use crate::{StoreError, StoreResult};

const MAX_CONNECTIONS: usize = 16;
/// Below a worker's `wait_timeout`, so that we close an idle connection before MySQL does.
const MAX_IDLE: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Under REPEATABLE READ, touching an absent key would block other partitions' inserts.
/// The three timeouts together free the locks of a client that is frozen.
const SESSION: &str = "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED; \
    SET NAMES utf8mb4 COLLATE utf8mb4_bin, SESSION autocommit = 1, \
    SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', \
    SESSION wait_timeout = 15, SESSION net_read_timeout = 15, SESSION net_write_timeout = 15, \
    SESSION innodb_lock_wait_timeout = 5";

/// What a process does with the servers, which decides how long it waits for one reply.
#[derive(Clone, Copy, Debug)]
pub enum Usage {
    /// Callers are waiting.
    Requests { timeout: Duration },
    /// Batches and scans.
    Work,
}

impl Usage {
    fn mysql_timeout(self) -> Duration {
        match self {
            Self::Requests { timeout } => timeout,
            Self::Work => Duration::from_secs(60),
        }
    }

    pub(crate) fn redis_timeout(self) -> Duration {
        match self {
            Self::Requests { timeout } => timeout,
            Self::Work => Duration::from_secs(5),
        }
    }
}

pub struct Mysql {
    options: MySqlConnectOptions,
    timeout: Duration,
    places: Arc<Semaphore>,
    idle: Arc<Idle>,
}

#[derive(Default)]
pub(super) struct Idle(Mutex<Vec<(MySqlConnection, Instant)>>);

/// A session's way back into the pool.
pub(super) struct Place {
    pub idle: Arc<Idle>,
    _permit: OwnedSemaphorePermit,
}

impl Idle {
    fn connections(&self) -> MutexGuard<'_, Vec<(MySqlConnection, Instant)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn put(&self, connection: MySqlConnection) {
        self.connections().push((connection, Instant::now()));
    }

    /// When one connection has broken, the others most likely have too.
    pub fn clear(&self) {
        self.connections().clear();
    }

    fn take(&self) -> Option<MySqlConnection> {
        let mut connections = self.connections();
        for (connection, _) in connections.extract_if(.., |(_, since)| since.elapsed() > MAX_IDLE) {
            tokio::spawn(tokio::time::timeout(CONNECT_TIMEOUT, connection.close()));
        }
        connections.pop().map(|(connection, _)| connection)
    }
}

impl Mysql {
    pub fn new(settings: &ServerSettings, usage: Usage) -> StoreResult<Self> {
        Ok(Self {
            options: connect_options(settings)?,
            timeout: usage.mysql_timeout(),
            places: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            idle: Arc::default(),
        })
    }

    /// A connection for one piece of work. Call [`Session::finish`] to give it back.
    pub async fn session(&self) -> StoreResult<Session> {
        let permit = tokio::time::timeout(self.timeout, self.places.clone().acquire_owned()).await;
        let Ok(Ok(permit)) = permit else {
            return Err(StoreError::Mysql(format!("all {MAX_CONNECTIONS} connections are busy")));
        };
        let connection = match self.idle.take() {
            Some(connection) => connection,
            None => limited(CONNECT_TIMEOUT.min(self.timeout), self.connect()).await?,
        };
        Ok(Session::new(connection, self.timeout, Place { idle: self.idle.clone(), _permit: permit }))
    }

    /// The first session, where a failure is reported to the operator and is not an outage.
    pub async fn greet(&self) -> StoreResult<Session> {
        self.session().await.map_err(|error| {
            let (StoreError::Mysql(cause) | StoreError::Contention(cause)) = &error else { return error };
            StoreError::Setup(format!(
                "cannot use MySQL at {}:{}: {cause}; {}",
                self.options.get_host(),
                self.options.get_port(),
                advice(cause)
            ))
        })
    }

    async fn connect(&self) -> sqlx::Result<MySqlConnection> {
        let mut connection = self.options.connect().await?;
        sqlx::raw_sql(SESSION).execute(&mut connection).await?;
        Ok(connection)
    }
}
