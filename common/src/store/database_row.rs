//! The one row that describes the database as a whole.

use super::mysql::{Database, Session, column};
use crate::model::{MysqlError, StoreError, StoreResult};

#[derive(Clone, Debug)]
pub struct DatabaseRow {
    pub id: String,
    pub prefix: Option<String>,
    /// Work that any consumer must pick up, even if the process that asked for it has died.
    pub wants_recovery: bool,
    pub wants_recount: bool,
}

pub async fn read(session: &mut Session) -> StoreResult<DatabaseRow> {
    let statement = "SELECT id, prefix, recovery_wanted, recount_wanted FROM likestream_database";
    let rows = session.rows(sqlx::query(statement)).await?;
    let row = rows.first().ok_or(MysqlError::EmptyTable("likestream_database"))?;
    Ok(DatabaseRow {
        id: column(row, 0)?,
        prefix: column(row, 1)?,
        wants_recovery: column(row, 2)?,
        wants_recount: column(row, 3)?,
    })
}

/// Refuses another prefix than the database's, whose empty keys would pass for a Redis that was
/// wiped. With `claim`, a database that has none yet takes this one.
pub async fn check_prefix(session: &mut Session, prefix: &str, claim: bool) -> StoreResult<()> {
    if claim && read(session).await?.prefix.is_none() {
        let statement = "UPDATE likestream_database SET prefix = ? WHERE prefix IS NULL";
        session.execute(sqlx::query(statement).bind(prefix)).await?;
    }
    match read(session).await?.prefix {
        Some(own) if own != prefix => Err(StoreError::Setup(format!(
            "this database uses the Redis prefix `{own}`, not `{prefix}`; correct LIKESTREAM_PREFIX, or to change \
             it, drain and stop the services and run `likestream migrate --forget-prefix`"
        ))),
        _ => Ok(()),
    }
}

impl Database {
    pub async fn forget_prefix(&self) -> StoreResult<()> {
        self.session().await?.execute("UPDATE likestream_database SET prefix = NULL").await.map(drop)
    }
}

/// Also undoes what a backup of another deployment did to the row.
pub async fn note_recovery(session: &mut Session, id: &str, prefix: &str) -> StoreResult<()> {
    let statement = "UPDATE likestream_database SET recovery_wanted = FALSE, id = ?, prefix = ?";
    session.execute(sqlx::query(statement).bind(id).bind(prefix)).await.map(drop)
}

pub async fn want_recovery(session: &mut Session) -> StoreResult<()> {
    session.execute("UPDATE likestream_database SET recovery_wanted = TRUE").await.map(drop)
}

pub async fn want_recount(session: &mut Session, wanted: bool) -> StoreResult<()> {
    let statement = "UPDATE likestream_database SET recount_wanted = ?";
    session.execute(sqlx::query(statement).bind(wanted)).await.map(drop)
}
