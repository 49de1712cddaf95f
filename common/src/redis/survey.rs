use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::script::{Script, script};
use super::{Cause, Redis};
use crate::{Generation, Partition, Stamp, StoreResult};

static SURVEY: Script = script!("survey", "streams");

/// A consumer that has been silent for this long counts as gone.
pub(super) const CONSUMER_TIMEOUT_US: u64 = 5_000_000;

/// All partitions as Redis sees them at one moment.
#[derive(Debug, Deserialize)]
pub struct Survey {
    pub now: Stamp,
    pub partitions: Vec<PartitionSurvey>,
}

#[derive(Debug, Deserialize)]
pub struct PartitionSurvey {
    pub partition: Partition,
    pub state: PartitionState,
    pub generation: Generation,
    pub clock: Stamp,
    /// The stamp of the last entry that was appended.
    pub last: Stamp,
    /// The checkpoint as a consumer last published it.
    pub checkpoint: Stamp,
    /// Someone waits for the checkpoint to reach this.
    pub urgent: Stamp,
    pub backlog: u64,
    pub pending: u64,
    pub lost: u64,
    pub oldest: Option<Stamp>,
    pub pinned: u64,
    pub held_bytes: f64,
    pub consumers: u64,
    pub consumer_seen_at: Option<Stamp>,
    pub committed_at: Option<Stamp>,
    pub error: Option<String>,
    /// Why the partition is paused.
    pub cause: Option<Cause>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PartitionState {
    Open,
    /// A recovery is under way.
    Paused,
    /// Redis is new, or was emptied.
    Missing,
    /// Another Redis server, or an earlier run of this one, opened the partition.
    Restarted,
    /// The keys belong to another database.
    Foreign,
}

impl Survey {
    pub fn is_open(&self) -> bool {
        self.partitions.iter().all(|partition| partition.state == PartitionState::Open)
    }

    pub fn backlog(&self) -> u64 {
        self.partitions.iter().map(|partition| partition.backlog).sum()
    }

    pub fn pinned(&self) -> u64 {
        self.partitions.iter().map(|partition| partition.pinned).sum()
    }

    pub fn generation(&self) -> Generation {
        self.partitions.iter().map(|partition| partition.generation).max().unwrap_or_default()
    }

    pub fn oldest_age(&self) -> Option<Duration> {
        self.partitions
            .iter()
            .filter_map(|partition| partition.oldest)
            .min()
            .map(|oldest| self.now.since(oldest))
    }
}

impl Redis {
    pub async fn survey(&self) -> StoreResult<Survey> {
        self.call(&SURVEY, json!({ "consumer_timeout_us": CONSUMER_TIMEOUT_US })).await
    }
}
