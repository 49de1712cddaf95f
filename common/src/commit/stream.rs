//! A consumer's calls on the streams.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use serde_json::json;

use super::script::{Script, script};
use super::survey::SILENCE_US;
use super::{Redis, Signal};
use crate::entry::{Entry, EntryId};
use crate::mysql::PartitionRow;
use crate::{Partition, StoreError, StoreResult};

static CLAIM: Script = script!("commit/claim", "store/redis/streams");
static ACKNOWLEDGE: Script = script!("commit/acknowledge", "store/redis/streams");
static HEARTBEAT: Script = script!("health/consumer_heartbeat");
static NOTE_ERROR: Script = script!("health/note_error");

impl Redis {
    /// The oldest entries of each partition, whoever held them before. The caller has locked their rows.
    pub async fn claim(
        &self,
        rows: &[PartitionRow],
        consumer: &str,
        count: usize,
    ) -> StoreResult<Vec<Vec<Entry>>> {
        let scope_of = |row: &PartitionRow| self.scope_of_partition(row.partition);
        let claim = async |rows: &[PartitionRow]| {
            let places: Vec<_> =
                rows.iter().map(|row| (row.partition, row.generation, row.checkpoint)).collect();
            let (scope, input) =
                (scope_of(&rows[0]), json!({ "consumer": consumer, "count": count, "rows": places }));
            self.run::<Vec<RawEntries>>(scope, &CLAIM, &self.command(scope, &CLAIM, &input)).await
        };
        let claims =
            try_join_all(rows.chunk_by(|left, right| scope_of(left) == scope_of(right)).map(claim)).await?;
        claims.into_iter().flatten().map(entries).collect()
    }

    /// Removes entries from the streams. Each row is its partition's, as it was committed with them.
    pub async fn acknowledge(
        &self,
        rows: &[PartitionRow],
        claims: &[Vec<Entry>],
        mut rows_written: u64,
    ) -> StoreResult<()> {
        let mut by_scope = BTreeMap::<_, Vec<_>>::new();
        for (row, entries) in rows.iter().zip(claims) {
            let Some(last) = entries.last() else { continue };
            by_scope.entry(self.scope_of_partition(row.partition)).or_default().push(json!({
                "partition": row.partition, "generation": row.generation, "checkpoint": row.checkpoint,
                "ids": entries.iter().map(|entry| entry.id.to_string()).collect::<Vec<_>>(),
                "keep_from": last.id.successor().to_string(),
                // Only the sum over all partitions is shown.
                "rows": std::mem::take(&mut rows_written),
            }));
        }
        let channel = self.keys.channel(Signal::Committed);
        let calls = by_scope.into_iter().map(|(scope, batches)| {
            self.call::<bool>(scope, &ACKNOWLEDGE, json!({ "channel": channel, "batches": batches }))
        });
        try_join_all(calls).await.map(drop)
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
}

/// Ids and payloads.
pub(super) type RawEntries = Vec<(String, Vec<u8>)>;

pub(super) fn entries(raw: RawEntries) -> StoreResult<Vec<Entry>> {
    let entry = |(id, payload): (String, Vec<u8>)| match EntryId::parse(&id) {
        Some(id) => Ok(Entry { id, payload }),
        None => Err(StoreError::Redis(format!("unexpected entry id {id:?}"))),
    };
    raw.into_iter().map(entry).collect()
}
