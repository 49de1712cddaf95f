//! The partitions' rows, which are both the consumers' locks and their checkpoints.

use sqlx::mysql::MySqlRow;

use super::Session;
use super::session::column;
use super::sql::{json, query};
use crate::{Generation, Partition, Stamp, StoreResult};

const SELECT: &str = "SELECT id, checkpoint, generation FROM likestream_partitions";

#[derive(Clone, Copy, Debug)]
pub struct PartitionRow {
    pub partition: Partition,
    pub checkpoint: Stamp,
    pub generation: Generation,
}

/// Work that any consumer must pick up, even if the process that asked for it has died.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub recovery: bool,
    pub recount: bool,
}

impl Session {
    pub async fn partitions(&mut self) -> StoreResult<Vec<PartitionRow>> {
        partition_rows(&self.rows(query(format!("{SELECT} ORDER BY id"))).await?)
    }

    pub async fn lock_all_partitions(&mut self) -> StoreResult<Vec<PartitionRow>> {
        partition_rows(&self.rows(query(format!("{SELECT} ORDER BY id FOR UPDATE"))).await?)
    }

    /// Locks those of the partitions that no other consumer holds.
    pub async fn lock_free_partitions(&mut self, partitions: &[Partition]) -> StoreResult<Vec<PartitionRow>> {
        // Numbers in the text, because MySQL cannot combine JSON_TABLE with SKIP LOCKED.
        let ids = partitions.iter().map(Partition::to_string).collect::<Vec<_>>().join(", ");
        let statement = format!("{SELECT} FORCE INDEX (PRIMARY) WHERE id IN ({ids}) FOR UPDATE SKIP LOCKED");
        partition_rows(&self.rows_unprepared(statement).await?)
    }

    pub async fn save_partitions(&mut self, rows: &[PartitionRow]) -> StoreResult<()> {
        let statement = "UPDATE JSON_TABLE(?, '$[*]' COLUMNS (id INT PATH '$[0]', checkpoint BIGINT PATH '$[1]', \
             generation BIGINT PATH '$[2]')) j STRAIGHT_JOIN likestream_partitions p FORCE INDEX (PRIMARY) \
             ON p.id = j.id SET p.checkpoint = j.checkpoint, p.generation = j.generation";
        let rows = json(rows.iter().map(|row| (row.partition, row.checkpoint, row.generation)));
        self.execute(sqlx::query(statement).bind(rows)).await
    }

    pub async fn wanted(&mut self) -> StoreResult<Wanted> {
        let flags: i64 = self
            .value(sqlx::query("SELECT recovery_wanted + 2 * recount_wanted FROM likestream_database"))
            .await?;
        Ok(Wanted { recovery: flags & 1 != 0, recount: flags & 2 != 0 })
    }

    pub async fn want_recovery(&mut self, wanted: bool) -> StoreResult<()> {
        self.execute(sqlx::query("UPDATE likestream_database SET recovery_wanted = ?").bind(wanted)).await
    }

    pub async fn want_recount(&mut self, wanted: bool) -> StoreResult<()> {
        self.execute(sqlx::query("UPDATE likestream_database SET recount_wanted = ?").bind(wanted)).await
    }
}

fn partition_rows(rows: &[MySqlRow]) -> StoreResult<Vec<PartitionRow>> {
    let partition_row = |row| {
        Ok(PartitionRow {
            partition: Partition(column::<i32>(row, 0)? as u16),
            checkpoint: Stamp(column(row, 1)?),
            generation: Generation(column(row, 2)?),
        })
    };
    rows.iter().map(partition_row).collect()
}
