//! Which partitions to commit now, and together with which. No I/O.

use std::cmp::Reverse;
use std::time::Duration;

use likestream_common::{Partition, PartitionSurvey, Survey};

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
                || partition.has_entry_through(partition.urgent)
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

#[cfg(test)]
mod tests {
    use likestream_common::Stamp;

    use super::*;

    const NOW: i64 = 10_000_000;

    fn waiting(partition: u16, backlog: u64, age_ms: i64) -> PartitionSurvey {
        let oldest = Some(Stamp(NOW - age_ms * 1000));
        PartitionSurvey {
            partition: Partition(partition),
            now: Stamp(NOW),
            backlog,
            oldest,
            ..Default::default()
        }
    }

    fn groups(partitions: Vec<PartitionSurvey>) -> Vec<Vec<u16>> {
        let groups = due_groups(&Survey { partitions }, Duration::from_millis(200), 100);
        groups.iter().map(|group| group.iter().map(|partition| partition.0).collect()).collect()
    }

    #[test]
    fn young_entries_wait_unless_an_old_one_takes_them_along() {
        assert!(groups(vec![waiting(0, 1, 199), waiting(1, 1, 100)]).is_empty());
        assert_eq!(groups(vec![waiting(0, 1, 100), waiting(1, 1, 200), waiting(2, 1, 99)]), [[1, 0]]);
    }

    #[test]
    fn a_full_partition_is_due_at_once_and_shares_no_transaction() {
        assert_eq!(groups(vec![waiting(0, 100, 0)]), [[0]]);
        assert_eq!(
            groups(vec![waiting(0, 60, 400), waiting(1, 100, 300), waiting(2, 40, 200)]),
            [vec![0, 2], vec![1]]
        );
    }

    #[test]
    fn an_awaited_entry_and_one_from_the_future_do_not_wait() {
        assert_eq!(groups(vec![PartitionSurvey { urgent: Stamp(NOW), ..waiting(0, 1, 0) }]), [[0]]);
        assert_eq!(groups(vec![waiting(0, 1, -201), waiting(1, 1, -1)]), [[0]]);
    }
}
