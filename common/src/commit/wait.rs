//! Waiting until a write is in MySQL.
//!
//! Only MySQL is believed. The Redis that took the write may be a deposed primary, and a checkpoint
//! from a later generation says nothing about entries that were lost with an earlier one.

use std::sync::Arc;
use std::time::Duration;

use likestream_common::mysql::{PartitionRow, Session};

use likestream_common::{Change, Partition, StoreResult};
use tokio::sync::watch;

use super::gather::Call;
use super::servers::Servers;
use super::write::Applied;
use super::{Failure, Graph};

pub const COMMIT_TIMEOUT: Duration = Duration::from_secs(5);
/// Consumers signal their commits, so this only bounds the cost of a signal that was missed.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub struct Checkpoints;

impl Call for Checkpoints {
    type Job = ();
    type Reply = Arc<[PartitionRow]>;

    const CAPACITY: usize = usize::MAX;

    fn weight((): &()) -> usize {
        1
    }

    async fn run(&self, servers: &Servers, waiters: &[()]) -> StoreResult<Vec<Self::Reply>> {
        let read = |mut session: Session| async move {
            let rows = session.partitions().await?;
            session.finish();
            Ok(rows)
        };
        Ok(vec![servers.read_mysql(read).await?.into(); waiters.len()])
    }
}

impl Graph {
    pub(super) async fn wait_until_durable(
        &self,
        changes: &[Change],
        results: &[Applied],
        mut commits: watch::Receiver<()>,
    ) -> Result<(), Failure> {
        let partitions = self.servers.store.redis.partitions();
        let mut waiting: Vec<_> = changes
            .iter()
            .zip(results)
            .map(|(change, applied)| {
                (partitions.of(&change.pair.actor), applied.generation, applied.written.durable_at)
            })
            .collect();
        if results.iter().all(|applied| !applied.written.changed) {
            commits.mark_changed();
        }
        let polls = async {
            while !waiting.is_empty() {
                let _ = tokio::time::timeout(LOOK_INTERVAL, commits.changed()).await;
                let ((), rows) =
                    self.in_time(self.checkpoints.submit(())).await.map_err(|_| Failure::NotCommittedYet)?;
                let row = |partition: Partition| rows.get(partition.index());
                if waiting.iter().any(|&(partition, generation, _)| {
                    row(partition).is_none_or(|row| row.generation != generation)
                }) {
                    return Err(Failure::Superseded);
                }
                waiting
                    .retain(|&(partition, _, stamp)| row(partition).is_none_or(|row| row.checkpoint < stamp));
            }
            Ok(())
        };
        tokio::time::timeout(COMMIT_TIMEOUT, polls).await.unwrap_or(Err(Failure::NotCommittedYet))
    }
}
