//! A consumer's calls on the streams.

use std::time::Duration;

use serde_json::json;

use super::Redis;
use super::script::{Script, script};
use super::survey::SILENCE_US;
use crate::entry::{Entry, EntryId};
use crate::mysql::PartitionRow;
use crate::{Partition, StoreError, StoreResult};

static CLAIM: Script = script!("claim", "streams");
static ACKNOWLEDGE: Script = script!("acknowledge", "streams");
static HEARTBEAT: Script = script!("heartbeat");
static NOTE_ERROR: Script = script!("note_error");

impl Redis {
    /// The oldest entries of a partition whose row the caller has locked, whoever held them before.
    pub async fn claim(&self, row: &PartitionRow, consumer: &str, count: usize) -> StoreResult<Vec<Entry>> {
        let input = json!({
            "partition": row.partition, "generation": row.generation, "checkpoint": row.checkpoint,
            "consumer": consumer, "count": count,
        });
        self.entries(row.partition, &CLAIM, &input).await
    }

    /// Removes entries from the stream. `row` is the partition's row as it was committed with them.
    pub async fn acknowledge(&self, row: &PartitionRow, ids: &[EntryId]) -> StoreResult<()> {
        let Some(last) = ids.last() else { return Ok(()) };
        let input = json!({
            "partition": row.partition, "generation": row.generation, "checkpoint": row.checkpoint,
            "ids": ids.iter().map(EntryId::to_string).collect::<Vec<_>>(),
            "keep_from": last.successor().to_string(),
        });
        self.call::<bool>(self.scope_of_partition(row.partition), &ACKNOWLEDGE, input).await.map(drop)
    }

    /// A consumer with no flush interval is leaving.
    pub async fn heartbeat(&self, consumer: &str, flush_interval: Option<Duration>) -> StoreResult<()> {
        let flush_interval_ms = flush_interval.map(|interval| interval.as_millis() as u64);
        let input =
            json!({ "consumer": consumer, "flush_interval_ms": flush_interval_ms, "timeout_us": SILENCE_US });
        self.call_everywhere::<bool>(&HEARTBEAT, input).await.map(drop)
    }

    pub async fn note_error(&self, partitions: &[Partition], error: &StoreError) -> StoreResult<()> {
        let input = json!({ "partitions": partitions, "error": error.to_string() });
        self.call_everywhere::<bool>(&NOTE_ERROR, input).await.map(drop)
    }

    pub(super) async fn entries(
        &self,
        partition: Partition,
        script: &Script,
        input: &serde_json::Value,
    ) -> StoreResult<Vec<Entry>> {
        let scope = self.scope_of_partition(partition);
        let entries: Vec<(String, Vec<u8>)> =
            self.run(scope, script, &self.command(scope, script, input)).await?;
        let entry = |(id, payload): (String, Vec<u8>)| match EntryId::parse(&id) {
            Some(id) => Ok(Entry { id, payload }),
            None => Err(StoreError::Redis(format!("unexpected entry id {id:?}"))),
        };
        entries.into_iter().map(entry).collect()
    }
}
