//! The one row that describes the database as a whole.

use super::Session;
use super::session::column;
use crate::{StoreError, StoreResult};

#[derive(Clone, Debug)]
pub struct DatabaseRow {
    pub id: String,
    pub prefix: Option<String>,
    /// Work that any consumer must pick up, even if the process that asked for it has died.
    pub wants_recovery: bool,
    pub wants_recount: bool,
}

impl Session {
    pub async fn database(&mut self) -> StoreResult<DatabaseRow> {
        let statement = "SELECT id, prefix, recovery_wanted, recount_wanted FROM likestream_database";
        let rows = self.rows(sqlx::query(statement)).await?;
        let row = rows.first().ok_or_else(|| {
            StoreError::Mysql("likestream_database is empty; is a restore under way?".into())
        })?;
        Ok(DatabaseRow {
            id: column(row, 0)?,
            prefix: column(row, 1)?,
            wants_recovery: column(row, 2)?,
            wants_recount: column(row, 3)?,
        })
    }

    /// Refuses another prefix than the database's, whose empty keys would pass for a Redis that was
    /// wiped. With `claim`, a database that has none yet takes this one.
    pub async fn check_prefix(&mut self, prefix: &str, claim: bool) -> StoreResult<()> {
        if claim && self.database().await?.prefix.is_none() {
            self.execute(
                sqlx::query("UPDATE likestream_database SET prefix = ? WHERE prefix IS NULL").bind(prefix),
            )
            .await?;
        }
        match self.database().await?.prefix {
            Some(own) if own != prefix => Err(StoreError::Setup(format!(
                "this database uses the Redis prefix `{own}`, not `{prefix}`; correct LIKESTREAM_PREFIX, or to change \
                 it, drain and stop the services and run `likestream migrate --forget-prefix`"
            ))),
            _ => Ok(()),
        }
    }

    pub async fn forget_prefix(&mut self) -> StoreResult<()> {
        self.run("UPDATE likestream_database SET prefix = NULL").await
    }

    /// Also undoes what a backup of another deployment did to the row.
    pub async fn note_recovery(&mut self, id: &str, prefix: &str) -> StoreResult<()> {
        let statement = "UPDATE likestream_database SET recovery_wanted = FALSE, id = ?, prefix = ?";
        self.execute(sqlx::query(statement).bind(id).bind(prefix)).await
    }

    pub async fn want_recovery(&mut self) -> StoreResult<()> {
        self.run("UPDATE likestream_database SET recovery_wanted = TRUE").await
    }

    pub async fn want_recount(&mut self, wanted: bool) -> StoreResult<()> {
        self.execute(sqlx::query("UPDATE likestream_database SET recount_wanted = ?").bind(wanted)).await
    }
}
