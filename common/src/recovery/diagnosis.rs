//! Whether Redis and MySQL still agree on their common past. No I/O.

use likestream_common::Generation;
use likestream_common::mysql::{DatabaseRow, PartitionRow};
use likestream_common::redis::{Cause, PartitionState, PartitionSurvey, Survey};

/// The gravest reason for a recovery, if there is one.
///
/// Certain only while the rows are locked. Otherwise read them after the survey, since MySQL's
/// checkpoint only rises.
pub fn diagnose(
    survey: &Survey,
    rows: &[PartitionRow],
    database: &DatabaseRow,
    our_id: &str,
) -> Option<Cause> {
    let of_partitions =
        survey.partitions.iter().zip(rows).map(|(partition, row)| diagnose_partition(partition, row));
    // Another id comes with a backup that was loaded over a newly migrated database.
    let of_database = [
        database.wants_recovery.then_some(Cause::Requested),
        (database.id != our_id).then_some(Cause::MysqlWentBack),
    ];
    of_partitions.chain(of_database).max().flatten()
}

/// Whether Redis alone shows that something is wrong.
pub fn looks_healthy(survey: &Survey) -> bool {
    survey.is_open() && survey.partitions.iter().all(|partition| partition.lost == 0)
}

/// Whether the partition has missed a recovery: it is on a deposed primary, or from an old snapshot.
pub fn is_outdated(partition: &PartitionSurvey, row: &PartitionRow) -> bool {
    partition.generation != Generation(0) && partition.generation < row.generation
}

fn diagnose_partition(partition: &PartitionSurvey, row: &PartitionRow) -> Option<Cause> {
    if partition.generation > row.generation || partition.checkpoint > row.checkpoint {
        return Some(Cause::MysqlWentBack);
    }
    match partition.state {
        PartitionState::Paused => Some(partition.cause.unwrap_or(Cause::Unknown)),
        _ if partition.lost > 0 => Some(Cause::StreamAltered),
        _ if is_outdated(partition, row) => Some(Cause::RedisOutdated),
        PartitionState::Missing if row.generation == Generation(0) => Some(Cause::FirstStart),
        PartitionState::Missing | PartitionState::Foreign => Some(Cause::RedisEmptied),
        PartitionState::Restarted => Some(Cause::RedisRestarted),
        PartitionState::Open => None,
    }
}
