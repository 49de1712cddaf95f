//! Taking entries from the streams, and removing them once they are in MySQL.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::model::entry::{Entry, EntryId};
use crate::model::{Checkpoint, StoreResult};
use crate::store::{Redis, STREAMS, Script, Signal};

static CLAIM: Script<Claim, Vec<Entries>> = Script::new(include_str!("claim.lua"), &[STREAMS]);
static ACKNOWLEDGE: Script<Acknowledge, ()> = Script::new(include_str!("acknowledge.lua"), &[STREAMS]);

/// As `streams.for_reply` gives them.
#[derive(Deserialize)]
pub struct Entries {
    ids: Vec<EntryId>,
    payloads: Vec<ByteBuf>,
}

impl From<Entries> for Vec<Entry> {
    fn from(Entries { ids, payloads }: Entries) -> Self {
        ids.into_iter().zip(payloads).map(|(id, payload)| Entry { id, payload: payload.into_vec() }).collect()
    }
}

#[derive(Serialize)]
struct Claim {
    consumer: String,
    count: usize,
    checkpoints: Vec<Checkpoint>,
}

/// The oldest entries of each of the locked partitions, whoever held them before.
pub async fn claim(
    redis: &Redis,
    locked: &[Checkpoint],
    consumer: &str,
    count: usize,
) -> StoreResult<Vec<Vec<Entry>>> {
    let scope_of = |checkpoint: &Checkpoint| redis.scope_of_partition(checkpoint.partition);
    let claim = async |checkpoints: &[Checkpoint]| {
        let input = Claim { consumer: consumer.into(), count, checkpoints: checkpoints.into() };
        CLAIM.call(redis, scope_of(&checkpoints[0]), &input).await
    };
    let claims =
        try_join_all(locked.chunk_by(|left, right| scope_of(left) == scope_of(right)).map(claim)).await?;
    Ok(claims.into_iter().flatten().map(Vec::from).collect())
}

#[derive(Serialize)]
struct Acknowledge {
    channel: String,
    batches: Vec<CommittedBatch>,
}

#[derive(Serialize)]
struct CommittedBatch {
    checkpoint: Checkpoint,
    ids: Vec<String>,
    keep_from: String,
    rows: u64,
}

/// Each checkpoint is its partition's, as it was committed with the entries.
pub async fn acknowledge(
    redis: &Redis,
    checkpoints: &[Checkpoint],
    claims: &[Vec<Entry>],
    rows_written: u64,
) -> StoreResult<()> {
    let mut by_scope = BTreeMap::<_, Vec<_>>::new();
    for (&checkpoint, entries) in checkpoints.iter().zip(claims) {
        let Some(last) = entries.last() else { continue };
        // Only the sum over all partitions is shown, so the first takes all the rows.
        let rows = if by_scope.is_empty() { rows_written } else { 0 };
        let ids = entries.iter().map(|entry| entry.id.to_string()).collect();
        let batch = CommittedBatch { checkpoint, ids, keep_from: last.id.successor().to_string(), rows };
        by_scope.entry(redis.scope_of_partition(checkpoint.partition)).or_default().push(batch);
    }
    let acknowledge = async |(scope, batches)| {
        ACKNOWLEDGE
            .call(redis, scope, &Acknowledge { channel: redis.channel(Signal::Committed), batches })
            .await
    };
    try_join_all(by_scope.into_iter().map(acknowledge)).await.map(drop)
}
