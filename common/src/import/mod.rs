//! Closing a relation while an import writes to it.
//!
//! Only MySQL knows. Closing asks for a recovery, which empties the cache; after that, loads of the relation
//! are refused, so Redis can decide nothing about it until it is open again.

use super::session::column;
use super::sql::{STAMP, query};
use super::{NamedLock, Session};
use crate::{Edge, Id, Relation, Stamp, StoreError, StoreResult};

impl Session {
    pub async fn closed_relations(&mut self) -> StoreResult<Vec<Relation>> {
        let rows =
            self.rows(sqlx::query("SELECT relation FROM likestream_imports WHERE token IS NOT NULL")).await?;
        rows.iter().map(|row| Ok(Relation::stored(column(row, 0)?))).collect()
    }

    pub async fn latest_import(&mut self) -> StoreResult<Stamp> {
        let latest: Option<i64> =
            self.value(sqlx::query("SELECT MAX(latest) FROM likestream_imports")).await?;
        Ok(Stamp(latest.unwrap_or(0)))
    }

    /// The caller holds the relation's import lock, and waits for the recovery before it writes.
    pub async fn close_relation(
        &mut self,
        relation: &Relation,
        token: &str,
        latest: Stamp,
    ) -> StoreResult<()> {
        let statement = "INSERT INTO likestream_imports (relation, token, latest) VALUES (?, ?, ?) \
             ON DUPLICATE KEY UPDATE token = VALUES(token), latest = GREATEST(latest, VALUES(latest))";
        self.begin().await?;
        self.execute(sqlx::query(statement).bind(relation.as_str()).bind(token).bind(latest.0)).await?;
        self.want_recovery().await?;
        self.commit().await
    }

    /// Keeps the relation closed until the caller's transaction ends, or fails if it has been reopened.
    pub async fn hold_closed(&mut self, relation: &Relation, token: &str) -> StoreResult<()> {
        let statement =
            "SELECT 1 FROM likestream_imports WHERE relation = ? AND token = ? LOCK IN SHARE MODE";
        if self.rows(sqlx::query(statement).bind(relation.as_str()).bind(token)).await?.is_empty() {
            return Err(StoreError::Setup(format!(
                "`{relation}` was reopened, because this import seemed dead"
            )));
        }
        Ok(())
    }

    /// The caller holds the relation's import lock.
    pub async fn reopen_relation(&mut self, relation: &Relation) -> StoreResult<()> {
        self.execute(
            sqlx::query("UPDATE likestream_imports SET token = NULL WHERE relation = ?")
                .bind(relation.as_str()),
        )
        .await
    }

    /// Reopens the relations whose import has died, and gives them.
    pub async fn reopen_abandoned(&mut self) -> StoreResult<Vec<Relation>> {
        let mut reopened = Vec::new();
        for relation in self.closed_relations().await? {
            if self.try_lock(NamedLock::Import(&relation), 0).await? {
                self.reopen_relation(&relation).await?;
                self.unlock(NamedLock::Import(&relation)).await?;
                reopened.push(relation);
            }
        }
        Ok(reopened)
    }

    /// A relation's edges in key order, from an actor and a target on, with them or without.
    pub async fn edges_from(
        &mut self,
        relation: &Relation,
        start: Option<&Edge>,
        includes_start: bool,
        limit: usize,
    ) -> StoreResult<Vec<Edge>> {
        let statement = format!(
            "SELECT e.actor, e.target, {STAMP} FROM likestream_edges e FORCE INDEX (PRIMARY) WHERE e.relation = ? \
             AND (e.actor > ? OR (e.actor = ? AND e.target {} ?)) ORDER BY e.actor, e.target LIMIT ?",
            if includes_start { ">=" } else { ">" }
        );
        let (actor, target) = start.map_or(("", ""), |edge| (edge.actor.as_str(), edge.target.as_str()));
        let query =
            query(statement).bind(relation.as_str()).bind(actor).bind(actor).bind(target).bind(limit as u64);
        let edge = |row| {
            let (actor, target) = (Id::stored(column(row, 0)?), Id::stored(column(row, 1)?));
            Ok(Edge { actor, target, created_at: Stamp(column(row, 2)?) })
        };
        self.rows(query).await?.iter().map(edge).collect()
    }

    /// All later reads see one moment, and may be an hour apart. Close the session afterwards.
    pub async fn begin_long_read(&mut self) -> StoreResult<()> {
        self.run(
            "SET SESSION wait_timeout = 3600, SESSION net_write_timeout = 3600; \
             SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
        )
        .await
    }
}
