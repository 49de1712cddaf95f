//! What a recovery does with queued writes. They belong to no generation, so it normally keeps them.

use super::diagnosis::is_outdated;
use super::pause::Paused;
use crate::commit::dead_letters;
use crate::model::{Checkpoint, Generation, PartitionSurvey, Stamp, StoreResult, Survey};
use crate::store::{Redis, Scope, Transaction};

/// Keeps each queue, or makes dead letters of it, and says how many. Call before any checkpoint is moved.
pub async fn keep_or_set_aside(
    redis: &Redis,
    paused: &mut Paused<'_>,
    transaction: &mut Transaction<'_>,
    (survey, checkpoints): (&Survey, &[Checkpoint]),
    next: Generation,
) -> StoreResult<u64> {
    let mut dead_letters = 0;
    for home in survey.partitions.iter().filter(|partition| partition.queued > 0) {
        let scope = redis.scope_of_partition(home.partition);
        let mut in_scope = (survey.partitions.iter().zip(checkpoints))
            .filter(|(partition, _)| redis.scope_of_partition(partition.partition) == scope);
        if in_scope.any(|(partition, checkpoint)| has_gone_back(partition, checkpoint, home.queue_kept_for)) {
            dead_letters += set_aside(redis, paused, transaction, scope).await?;
            paused.drop_queue(scope);
        } else {
            paused.keep_queue(scope, next).await?;
        }
    }
    Ok(dead_letters)
}

/// Whether MySQL may hold a write that this copy of Redis never saw, and that an item would undo.
fn has_gone_back(partition: &PartitionSurvey, checkpoint: &Checkpoint, kept_for: Option<Generation>) -> bool {
    let has_missed_recovery = is_outdated(partition, checkpoint) && kept_for < Some(checkpoint.generation);
    has_missed_recovery || partition.last.max(partition.checkpoint) < checkpoint.stamp
}

async fn set_aside(
    redis: &Redis,
    paused: &Paused<'_>,
    transaction: &mut Transaction<'_>,
    scope: Scope,
) -> StoreResult<u64> {
    let (mut after, mut count) = (Stamp(0), 0);
    loop {
        let items = paused.queued(scope, after).await?;
        let Some(last) = items.last() else { return Ok(count) };
        after = last.id.stamp();
        count += items.len() as u64;
        let reason = "was queued in a Redis that went back in time";
        dead_letters::add(transaction, redis.first_partition(scope), &items, reason).await?;
    }
}
