//! One transaction: lock, claim, collapse, mirror, write, commit, acknowledge.

use std::time::Instant;

use likestream_common::entry::Entry;
use likestream_common::mysql::{FinalState, PartitionRow, Session};
use likestream_common::redis::Survey;
use likestream_common::settings::CacheSettings;
use likestream_common::{Partition, Store, StoreResult};
use metrics::{counter, histogram};

use crate::collapse::collapse;
use crate::mirror::mirror_batch;

/// What a transaction wrote. It is reported only once the transaction has committed.
#[derive(Debug, Default)]
pub struct Tally {
    pub entries: u64,
    edge_rows: u64,
    count_rows: u64,
    change_rows: u64,
    pub dead_letters: u64,
}

impl Tally {
    pub fn report(&self) {
        counter!("likestream_committed_entries_total").increment(self.entries);
        counter!("likestream_rows_written_total", "table" => "edges").increment(self.edge_rows);
        counter!("likestream_rows_written_total", "table" => "counts").increment(self.count_rows);
        counter!("likestream_rows_written_total", "table" => "changes").increment(self.change_rows);
        counter!("likestream_dead_letters_total").increment(self.dead_letters);
        if self.dead_letters > 0 {
            tracing::error!(
                count = self.dead_letters,
                "entries were set aside; list them with `likestream dead-letters`"
            );
        }
    }
}

/// A counter that first appears above 0 shows no increase to an alert.
pub fn register_metrics() {
    Tally::default().report();
    counter!("likestream_commits_total").increment(0);
    counter!("likestream_retries_total", "reason" => "contention").increment(0);
}

/// Commits the oldest entries of those partitions that no other consumer holds, and says whether
/// there were any.
pub async fn commit_batch(
    store: &Store,
    partitions: &[Partition],
    consumer: &str,
    batch_size: usize,
    cache: CacheSettings,
    survey: &Survey,
) -> StoreResult<bool> {
    let began = Instant::now();
    let mut session = store.mysql.session().await?;
    session.begin().await?;
    let mut rows = session.lock_free_partitions(partitions).await?;
    let claims = store.redis.claim(&rows, consumer, batch_size).await?;
    let ages = rows.iter().zip(&claims).filter_map(|(row, entries)| {
        Some(survey.partitions[row.partition.index()].now.since(entries.first()?.id.stamp()))
    });
    let Some(oldest_age) = ages.max() else {
        session.commit().await?;
        session.finish();
        return Ok(false);
    };

    let mut tally = Tally::default();
    let mut state = FinalState::new();
    for (row, entries) in rows.iter_mut().zip(&claims) {
        take_entries(&mut session, row, entries, &mut state, &mut tally).await?;
    }
    mirror_batch(store, &mut session, &state, rows[0].generation, cache).await?;
    session.save_partitions(&rows).await?;
    write_state(&mut session, &state, &mut tally).await?;
    session.commit().await?;
    session.finish();
    tally.report();
    counter!("likestream_commits_total").increment(1);
    histogram!("likestream_commit_lag_seconds").record(oldest_age + began.elapsed());

    store.redis.acknowledge(&rows, &claims, tally.edge_rows + tally.count_rows + tally.change_rows).await?;
    Ok(true)
}

/// Folds a partition's entries into `state`, sets aside what cannot be read, and moves `row`'s checkpoint.
pub async fn take_entries(
    session: &mut Session,
    row: &mut PartitionRow,
    entries: &[Entry],
    state: &mut FinalState,
    tally: &mut Tally,
) -> StoreResult<()> {
    let collapsed = collapse(entries, row.checkpoint, state)?;
    for (entry, reason) in &collapsed.undecodable {
        session.add_dead_letter(row.partition, entry, &format!("cannot be decoded: {reason}")).await?;
    }
    row.checkpoint = collapsed.checkpoint;
    tally.entries += collapsed.fresh;
    tally.dead_letters += collapsed.undecodable.len() as u64;
    Ok(())
}

pub async fn write_state(session: &mut Session, state: &FinalState, tally: &mut Tally) -> StoreResult<()> {
    let written = session.apply(state).await?;
    tally.edge_rows += written.edges as u64;
    tally.count_rows += written.counts as u64;
    tally.change_rows += written.changes as u64;
    Ok(())
}
