//! The partitions' rows, which are both the consumers' locks and their checkpoints.

use sqlx::mysql::MySqlRow;

use super::Session;
use super::session::column;
use super::sql::{IS_READ_ONLY, json, query};
use crate::{Generation, Partition, Stamp, StoreResult};

fn select(rest: &str) -> String {
    format!("SELECT id, checkpoint, generation, {IS_READ_ONLY} FROM likestream_partitions {rest}")
}

#[derive(Clone, Copy, Debug)]
pub struct PartitionRow {
    pub partition: Partition,
    pub checkpoint: Stamp,
    pub generation: Generation,
}

impl Session {
    pub async fn partitions(&mut self) -> StoreResult<Vec<PartitionRow>> {
        let rows = self.rows(query(select("ORDER BY id"))).await?;
        self.partition_rows(&rows)
    }

    pub async fn lock_all_partitions(&mut self) -> StoreResult<Vec<PartitionRow>> {
        let rows = self.rows(query(select("ORDER BY id FOR UPDATE"))).await?;
        self.partition_rows(&rows)
    }

    /// Locks those of the partitions that no other consumer holds.
    pub async fn lock_free_partitions(&mut self, partitions: &[Partition]) -> StoreResult<Vec<PartitionRow>> {
        // Numbers in the text, because MySQL cannot combine JSON_TABLE with SKIP LOCKED.
        let ids = partitions.iter().map(Partition::to_string).collect::<Vec<_>>().join(", ");
        let statement = select(&format!("FORCE INDEX (PRIMARY) WHERE id IN ({ids}) FOR UPDATE SKIP LOCKED"));
        let rows = self.rows_unprepared(statement).await?;
        self.partition_rows(&rows)
    }

    pub async fn save_partitions(&mut self, rows: &[PartitionRow]) -> StoreResult<()> {
        let statement = "UPDATE JSON_TABLE(?, '$[*]' COLUMNS (id INT PATH '$[0]', checkpoint BIGINT PATH '$[1]', \
             generation BIGINT PATH '$[2]')) j STRAIGHT_JOIN likestream_partitions p FORCE INDEX (PRIMARY) \
             ON p.id = j.id SET p.checkpoint = j.checkpoint, p.generation = j.generation";
        let rows = json(rows.iter().map(|row| (row.partition, row.checkpoint, row.generation)));
        self.execute(sqlx::query(statement).bind(rows)).await
    }

    /// Puts `rows` in the place of all partitions, which the caller has locked.
    pub async fn replace_partitions(&mut self, rows: &[PartitionRow]) -> StoreResult<()> {
        self.run("DELETE FROM likestream_partitions").await?;
        self.insert_partitions(rows.iter().map(|row| row.partition)).await?;
        self.save_partitions(rows).await
    }

    pub(super) async fn insert_partitions(
        &mut self,
        partitions: impl Iterator<Item = Partition>,
    ) -> StoreResult<()> {
        let statement = "INSERT INTO likestream_partitions (id) SELECT id FROM JSON_TABLE(?, '$[*]' COLUMNS (id INT PATH '$')) j";
        self.execute(sqlx::query(statement).bind(json(partitions))).await
    }

    fn partition_rows(&self, rows: &[MySqlRow]) -> StoreResult<Vec<PartitionRow>> {
        let partition_row = |row| {
            self.refuse_if_read_only(column(row, 3)?)?;
            Ok(PartitionRow {
                partition: Partition(column::<i32>(row, 0)? as u16),
                checkpoint: Stamp(column(row, 1)?),
                generation: Generation(column(row, 2)?),
            })
        };
        rows.iter().map(partition_row).collect()
    }
}
