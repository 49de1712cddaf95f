//! One connection, with a time limit on every statement.

use std::time::Duration;

use sqlx::mysql::{MySqlArguments, MySqlDatabaseError, MySqlRow};
use sqlx::{Connection, Decode, MySql, MySqlConnection, Row};

use super::pool::Place;
use super::sql::{IS_READ_ONLY, query};
use crate::{Relation, StoreError, StoreResult};

const LOCK_WAIT_TIMEOUT: u16 = 1205;
const DEADLOCK: u16 = 1213;

pub(super) type Query<'q> = sqlx::query::Query<'q, MySql, MySqlArguments>;

/// Dropping a session closes its connection, which ends its transaction and frees its locks.
pub struct Session {
    pub(super) connection: MySqlConnection,
    timeout: Duration,
    place: Place,
}

/// A lock that MySQL holds for as long as its session lives.
#[derive(Clone, Copy, Debug)]
pub enum NamedLock<'a> {
    /// Held by the import that is at work on the relation.
    Import(&'a Relation),
    Migration,
    /// Only spares double work: two consumers may safely run one purge.
    Purges,
    Recovery,
    Recount,
    /// Held by one of the consumers whose Redis is healthy and current.
    Serving,
}

impl Session {
    pub(super) fn new(connection: MySqlConnection, timeout: Duration, place: Place) -> Self {
        Self { connection, timeout, place }
    }

    /// Gives the connection back. It must hold no transaction and no named lock.
    pub fn finish(self) {
        self.place.idle.put(self.connection);
    }

    /// Says goodbye, so that MySQL does not log an aborted connection.
    pub async fn close(self) {
        let _ = limited(self.timeout, self.connection.close()).await;
    }

    pub async fn begin(&mut self) -> StoreResult<()> {
        self.run("BEGIN").await
    }

    pub async fn commit(&mut self) -> StoreResult<()> {
        self.run("COMMIT").await
    }

    pub async fn check_is_primary(&mut self) -> StoreResult<()> {
        let is_read_only = self.value(query(format!("SELECT {IS_READ_ONLY}"))).await?;
        self.refuse_if_read_only(is_read_only)
    }

    /// Takes the value of [`IS_READ_ONLY`]. Failing closes our connections, and new ones find the new primary.
    pub(super) fn refuse_if_read_only(&self, is_read_only: i64) -> StoreResult<()> {
        let refusal = || StoreError::Mysql("the server is read-only, so it is not the primary".into());
        self.judge(if is_read_only == 0 { Ok(()) } else { Err(refusal()) })
    }

    /// Takes the lock if it is free, or becomes free within `wait_seconds`.
    pub async fn try_lock(&mut self, lock: NamedLock<'_>, wait_seconds: u32) -> StoreResult<bool> {
        let name = self.lock_name(lock).await?;
        let taken: Option<i64> =
            self.value(sqlx::query("SELECT GET_LOCK(?, ?)").bind(name).bind(wait_seconds)).await?;
        Ok(taken == Some(1))
    }

    pub async fn unlock(&mut self, lock: NamedLock<'_>) -> StoreResult<()> {
        let name = self.lock_name(lock).await?;
        self.execute(sqlx::query("DO RELEASE_LOCK(?)").bind(name)).await
    }

    pub async fn is_locked(&mut self, lock: NamedLock<'_>) -> StoreResult<bool> {
        let name = self.lock_name(lock).await?;
        let is_free: Option<i64> = self.value(sqlx::query("SELECT IS_FREE_LOCK(?)").bind(name)).await?;
        Ok(is_free == Some(0))
    }

    /// Named locks span the server and their names are short, so ours hold a hash of the database's.
    async fn lock_name(&mut self, lock: NamedLock<'_>) -> StoreResult<String> {
        const CRC64: crc::Crc<u64> = crc::Crc::<u64>::new(&crc::CRC_64_XZ);
        let purpose = match lock {
            NamedLock::Import(relation) => {
                &format!("import:{:016x}", CRC64.checksum(relation.as_str().as_bytes()))
            }
            NamedLock::Migration => "migration",
            NamedLock::Purges => "purges",
            NamedLock::Recovery => "recovery",
            NamedLock::Recount => "recount",
            NamedLock::Serving => "serving",
        };
        let database: String = self.value(sqlx::query("SELECT DATABASE()")).await?;
        Ok(format!("likestream:{:016x}:{purpose}", CRC64.checksum(database.as_bytes())))
    }

    pub(super) async fn run(&mut self, statement: &'static str) -> StoreResult<()> {
        let result = limited(self.timeout, sqlx::raw_sql(statement).execute(&mut self.connection)).await;
        self.judge(result).map(drop)
    }

    pub(super) async fn execute(&mut self, query: Query<'_>) -> StoreResult<()> {
        self.count_affected(query).await.map(drop)
    }

    /// Gives the number of rows that the statement found or made.
    pub(super) async fn count_affected(&mut self, query: Query<'_>) -> StoreResult<u64> {
        let result = limited(self.timeout, query.execute(&mut self.connection)).await;
        self.judge(result).map(|done| done.rows_affected())
    }

    pub(super) async fn rows(&mut self, query: Query<'_>) -> StoreResult<Vec<MySqlRow>> {
        let result = limited(self.timeout, query.fetch_all(&mut self.connection)).await;
        self.judge(result)
    }

    /// For a statement whose text varies too much to be worth preparing.
    pub(super) async fn rows_unprepared(&mut self, statement: String) -> StoreResult<Vec<MySqlRow>> {
        let rows = sqlx::raw_sql(sqlx::AssertSqlSafe(statement)).fetch_all(&mut self.connection);
        let result = limited(self.timeout, rows).await;
        self.judge(result)
    }

    pub(super) async fn value<T: for<'r> Decode<'r, MySql>>(&mut self, query: Query<'_>) -> StoreResult<T> {
        match self.rows(query).await?.first() {
            Some(row) => column(row, 0),
            None => {
                Err(StoreError::Mysql("a row that must exist is missing; is a restore under way?".into()))
            }
        }
    }

    fn judge<T>(&self, result: StoreResult<T>) -> StoreResult<T> {
        if matches!(result, Err(StoreError::Mysql(_))) {
            self.place.idle.clear();
        }
        result
    }
}

/// Unchecked, because sqlx takes `utf8mb4_bin` text for binary, and the servers differ in integer types.
pub(super) fn column<'r, T: Decode<'r, MySql>>(row: &'r MySqlRow, index: usize) -> StoreResult<T> {
    row.try_get_unchecked(index).map_err(|error| StoreError::Mysql(error.to_string()))
}

pub(super) async fn limited<T>(
    timeout: Duration,
    work: impl Future<Output = sqlx::Result<T>>,
) -> StoreResult<T> {
    match tokio::time::timeout(timeout, work).await {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(sqlx::Error::Database(error))) => {
            Err(match error.try_downcast_ref::<MySqlDatabaseError>().map(MySqlDatabaseError::number) {
                Some(DEADLOCK | LOCK_WAIT_TIMEOUT) => StoreError::Contention(error.message().into()),
                _ => StoreError::Mysql(error.message().into()),
            })
        }
        Ok(Err(error)) => Err(StoreError::Mysql(error.to_string())),
        Err(_) => Err(StoreError::Mysql(format!("no answer within {timeout:?}"))),
    }
}
