//! Bringing Redis and MySQL back in step: commit what is left, and start a new generation.
//!
//! It may be killed at any step. Partitions then stay paused, and the next consumer starts over.

use std::time::Instant;

use likestream_common::entry::{self, Entry};
use likestream_common::mysql::{FinalState, NamedLock, PartitionRow, Session};
use likestream_common::redis::{Cause, PartitionState, Survey};
use likestream_common::{Generation, Stamp, Store, StoreError, StoreResult};
use metrics::counter;

use crate::batch::{Tally, take_entries, write_state};
use crate::diagnosis::{diagnose, is_outdated};

const ENTRIES_PER_STEP: usize = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// It was done, or it was not needed after all.
    Settled,
    /// Another process is at it.
    UnderWay,
    /// Another consumer vouches for a newer Redis than ours, so ours must not take over.
    Superseded,
    /// Our Redis is empty or old, nobody vouches for another just now, and the caller may not take over.
    Unclaimed,
}

pub(crate) fn register_metrics() {
    counter!("likestream_possible_losses_total").increment(0);
    for cause in Cause::ALL {
        counter!("likestream_recoveries_total", "cause" => cause.label()).increment(0);
    }
}

/// When an empty or old Redis may replace the one that MySQL last knew, if nobody vouches for that one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takeover {
    Never,
    /// If this is still the generation, in which ours was the live Redis. It must then have been wiped.
    From(Generation),
    Always,
}

/// Recovers if that is needed. The caller must not hold the `Serving` lock.
pub async fn recover(store: &Store, takeover: Takeover) -> StoreResult<Recovery> {
    let mut session = store.mysql.session().await?;
    // Unlike the rows' locks, this one lasts past the commit, until the partitions are open.
    if !session.try_lock(NamedLock::Recovery, 0).await? {
        session.finish();
        return Ok(Recovery::UnderWay);
    }
    let obstacle = find_obstacle(store, &mut session, takeover).await?;
    if obstacle.is_none() {
        recover_under_lock(store, &mut session).await?;
    }
    session.unlock(NamedLock::Recovery).await?;
    session.finish();
    Ok(obstacle.unwrap_or(Recovery::Settled))
}

async fn find_obstacle(
    store: &Store,
    session: &mut Session,
    takeover: Takeover,
) -> StoreResult<Option<Recovery>> {
    let current = newest_generation(&session.partitions().await?);
    let survey = store.redis.survey().await?;
    // Only someone who used this very Redis can have paused it on request.
    let is_ours = survey.generation() >= current
        || survey.partitions.iter().any(|partition| partition.cause == Some(Cause::Requested));
    if is_ours {
        return Ok(None);
    }
    if session.is_locked(NamedLock::Serving).await? {
        store.redis.pause_if_below(current).await?;
        return Ok(Some(Recovery::Superseded));
    }
    let may_take_over = takeover == Takeover::Always || takeover == Takeover::From(current);
    Ok((!may_take_over).then_some(Recovery::Unclaimed))
}

async fn recover_under_lock(store: &Store, session: &mut Session) -> StoreResult<()> {
    let began = Instant::now();
    store.redis.check_owner(true).await?;
    session.begin().await?;
    let mut rows = session.lock_all_partitions().await?;
    check_partition_count(store, &rows)?;
    let survey = store.redis.survey().await?;
    if survey.partitions.iter().any(|partition| partition.state == PartitionState::Foreign) {
        return Err(store.redis.foreign_prefix());
    }
    let database = session.database().await?;
    let Some(cause) = diagnose(&survey, &rows, &database, store.redis.database_id()) else {
        return session.commit().await;
    };
    announce(cause, &survey);

    let token = format!("{:032x}", rand::random::<u128>());
    store.redis.pause(&token, cause).await?;
    // Only now do the streams stand still.
    let survey = store.redis.survey().await?;
    let mut tally = Tally::default();
    for (partition, row) in survey.partitions.iter().zip(&mut rows) {
        let is_outdated = is_outdated(partition, row);
        commit_leftovers(store, session, row, &token, is_outdated, &mut tally).await?;
    }

    let generation = Generation(newest_generation(&rows).max(survey.generation()).0 + 1);
    rows.iter_mut().for_each(|row| row.generation = generation);
    session.save_partitions(&rows).await?;
    session.note_recovery(store.redis.database_id(), store.redis.prefix()).await?;
    if cause == Cause::MysqlWentBack {
        // Batches that were committed while a dump was being loaded may have reached only one table.
        session.want_recount(true).await?;
    }
    // After `note_recovery`, whose lock makes an import that comes later ask for a recovery of its own.
    let promised = session.latest_import().await?.max(session.latest_running_purge().await?);
    session.commit().await?;
    tally.report();

    // Never before the commit: a load in the new generation must find every old entry in MySQL.
    let checkpoints: Vec<Stamp> = rows.iter().map(|row| row.checkpoint).collect();
    let clocks = survey.partitions.iter().flat_map(|partition| [partition.clock, partition.now]);
    let clock = clocks.chain(checkpoints.iter().copied()).fold(promised, Stamp::max);
    store.redis.reopen(&token, generation, clock, &checkpoints).await?;
    counter!("likestream_recoveries_total", "cause" => cause.label()).increment(1);
    let took_ms = began.elapsed().as_millis() as u64;
    tracing::info!(
        cause = cause.label(),
        generation = generation.0,
        entries = tally.entries,
        took_ms,
        "recovered"
    );
    Ok(())
}

fn announce(cause: Cause, survey: &Survey) {
    let Some(reason) = cause.possible_loss() else { return };
    counter!("likestream_possible_losses_total").increment(1);
    let entries_removed = Some(survey.partitions.iter().map(|partition| partition.lost).sum::<u64>());
    let entries_removed = entries_removed.filter(|&count| count > 0);
    tracing::warn!(
        cause = cause.label(),
        entries_removed,
        "acknowledged writes may have been lost: {reason}"
    );
}

async fn commit_leftovers(
    store: &Store,
    session: &mut Session,
    row: &mut PartitionRow,
    token: &str,
    is_outdated: bool,
    tally: &mut Tally,
) -> StoreResult<()> {
    let mut after = None;
    loop {
        let entries = store.redis.leftovers(row.partition, token, after, ENTRIES_PER_STEP).await?;
        let Some(last) = entries.last() else { return Ok(()) };
        after = Some(last.id);
        if is_outdated {
            set_aside(session, row, &entries, tally).await?;
        } else {
            let mut state = FinalState::new();
            take_entries(session, row, &entries, &mut state, tally).await?;
            write_state(session, &state, tally).await?;
        }
    }
}

/// Entries from before the last recovery could undo a `committed` write that came after it.
async fn set_aside(
    session: &mut Session,
    row: &PartitionRow,
    entries: &[Entry],
    tally: &mut Tally,
) -> StoreResult<()> {
    for entry in entries.iter().filter(|entry| entry.id.stamp() > row.checkpoint) {
        // What cannot be decoded was most likely set aside, and counted, by the last recovery.
        tally.dead_letters += u64::from(entry::decode(&entry.payload).is_ok());
        session
            .add_dead_letter(row.partition, entry, "was written to a Redis that had been replaced")
            .await?;
    }
    Ok(())
}

fn newest_generation(rows: &[PartitionRow]) -> Generation {
    rows.iter().map(|row| row.generation).max().unwrap_or_default()
}

fn check_partition_count(store: &Store, rows: &[PartitionRow]) -> StoreResult<()> {
    let expected = store.redis.partitions().count();
    match rows.len() {
        0 => Err(StoreError::Mysql("likestream_partitions is empty; is a restore under way?".into())),
        found if found != usize::from(expected) => Err(StoreError::Setup(format!(
            "the database now has {found} partitions, not {expected}; start this process again"
        ))),
        _ => Ok(()),
    }
}
