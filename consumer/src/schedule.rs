//! Which partitions to commit now, and together with which. No I/O.

use std::cmp::Reverse;
use std::time::Duration;

use likestream_common::Partition;
use likestream_common::redis::{PartitionSurvey, Survey};

/// Groups of partitions, one for each transaction, those that have waited longest first.
///
/// Small partitions share a transaction, and so one sync to disk and one update of a hot count.
/// Full ones get their own, which another consumer can take.
pub fn due_groups(survey: &Survey, flush_interval: Duration, batch_size: u64) -> Vec<Vec<Partition>> {
    // Stamps run ahead of Redis's clock after it was set back. They must not wait for it.
    let is_from_the_future = |partition: &PartitionSurvey| {
        partition.oldest.is_some_and(|oldest| oldest.since(partition.now) > flush_interval)
    };
    let is_any_old = survey.oldest_age() >= Some(flush_interval);
    let old_enough = if is_any_old { flush_interval / 2 } else { flush_interval };
    let mut due: Vec<&PartitionSurvey> = survey
        .partitions
        .iter()
        .filter(|partition| {
            partition.backlog >= batch_size
                || partition.oldest_age() >= Some(old_enough)
                || is_from_the_future(partition)
                || partition.oldest.is_some_and(|oldest| oldest <= partition.urgent)
        })
        .collect();
    due.sort_by_key(|partition| Reverse(partition.oldest_age()));

    let mut groups: Vec<(u64, Vec<Partition>)> = Vec::new();
    for partition in due {
        match groups.iter_mut().find(|(entries, _)| entries + partition.backlog <= batch_size) {
            Some((entries, group)) => {
                *entries += partition.backlog;
                group.push(partition.partition);
            }
            None => groups.push((partition.backlog, vec![partition.partition])),
        }
    }
    groups.into_iter().map(|(_, group)| group).collect()
}
