//! The partitions' rows, which are both the consumers' locks and their checkpoints.

use sqlx::AssertSqlSafe;
use sqlx::mysql::MySqlRow;

use super::mysql::sql::{IS_READ_ONLY, json, query};
use super::mysql::{Database, Session, Transaction, column};
use crate::model::{Checkpoint, Generation, Partition, Partitions, Stamp, StoreResult};

impl Database {
    pub async fn checkpoints(&self) -> StoreResult<Vec<Checkpoint>> {
        self.read(|mut session| async move { read(&mut session).await }).await
    }
}

pub async fn read(session: &mut Session) -> StoreResult<Vec<Checkpoint>> {
    let rows = session.rows(query(select("ORDER BY id"))).await?;
    from_rows(session, &rows)
}

pub async fn lock_all(transaction: &mut Transaction<'_>) -> StoreResult<Vec<Checkpoint>> {
    let rows = transaction.rows(query(select("ORDER BY id FOR UPDATE"))).await?;
    from_rows(transaction, &rows)
}

/// Locks those of the partitions that no other consumer holds.
pub async fn lock_available(
    transaction: &mut Transaction<'_>,
    due: &[Partition],
) -> StoreResult<Vec<Checkpoint>> {
    // Numbers in the text, because MySQL cannot combine JSON_TABLE with SKIP LOCKED.
    let ids = due.iter().map(Partition::to_string).collect::<Vec<_>>().join(", ");
    let statement = select(&format!("FORCE INDEX (PRIMARY) WHERE id IN ({ids}) FOR UPDATE SKIP LOCKED"));
    let rows = transaction.rows(AssertSqlSafe(statement)).await?;
    from_rows(transaction, &rows)
}

pub async fn save(transaction: &mut Transaction<'_>, checkpoints: &[Checkpoint]) -> StoreResult<()> {
    let statement = "UPDATE JSON_TABLE(?, '$[*]' COLUMNS (id INT PATH '$.partition', checkpoint BIGINT PATH '$.stamp', \
         generation BIGINT PATH '$.generation')) j STRAIGHT_JOIN likestream_partitions p FORCE INDEX (PRIMARY) \
         ON p.id = j.id SET p.checkpoint = j.checkpoint, p.generation = j.generation";
    transaction.execute(sqlx::query(statement).bind(json(checkpoints))).await.map(drop)
}

pub async fn insert(transaction: &mut Transaction<'_>, partitions: Partitions) -> StoreResult<()> {
    let statement = "INSERT INTO likestream_partitions (id) SELECT id FROM JSON_TABLE(?, '$[*]' COLUMNS (id INT PATH '$')) j";
    transaction.execute(sqlx::query(statement).bind(json(partitions.all()))).await.map(drop)
}

pub fn newest_generation(checkpoints: &[Checkpoint]) -> Generation {
    checkpoints.iter().map(|checkpoint| checkpoint.generation).max().unwrap_or_default()
}

fn select(rest: &str) -> String {
    format!("SELECT id, checkpoint, generation, {IS_READ_ONLY} FROM likestream_partitions {rest}")
}

fn from_rows(session: &mut Session, rows: &[MySqlRow]) -> StoreResult<Vec<Checkpoint>> {
    let checkpoint = |row| {
        session.refuse_if_read_only(column(row, 3)?)?;
        Ok(Checkpoint {
            partition: Partition(column::<i32>(row, 0)? as u16),
            stamp: Stamp(column(row, 1)?),
            generation: Generation(column(row, 2)?),
        })
    };
    rows.iter().map(checkpoint).collect()
}
