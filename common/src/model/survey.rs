use std::time::Duration;

use futures_util::future::select_ok;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::script::{Script, script};
use super::{Cause, Redis, Scope};
use crate::settings::BacklogSettings;
use crate::{Generation, Partition, Stamp, StoreError, StoreResult};

static SURVEY: Script = script!("store/survey", "store/redis/streams");
static RAISE_CLOCK: Script = script!("purge/raise_clock");
static INGEST_HEARTBEAT: Script = script!("health/ingest_heartbeat");

/// A process that has been silent for this long counts as gone.
pub(super) const SILENCE_US: u64 = 5_000_000;

/// All partitions as Redis sees them.
#[derive(Debug)]
pub struct Survey {
    pub partitions: Vec<PartitionSurvey>,
}

#[derive(Debug, Deserialize)]
pub struct PartitionSurvey {
    pub partition: Partition,
    /// By the clock of the partition's server.
    pub now: Stamp,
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
    pub ingests: u64,
    /// The names of those that are alive.
    pub consumers: Vec<String>,
    pub entries_committed: u64,
    pub rows_written: u64,
    /// How long the oldest entry of the last commit had waited.
    pub commit_lag_us: u64,
    pub consumer_seen_at: Option<Stamp>,
    pub committed_at: Option<Stamp>,
    pub flush_interval_ms: Option<u64>,
    /// When a write last met a full backlog.
    pub refused_at: Option<Stamp>,
    /// As an ingest last told the first partition.
    max_backlog: Option<u32>,
    max_pinned: Option<u32>,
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

    /// The lower of these limits and those of the service.
    pub(crate) fn tighten(&self, limits: BacklogSettings) -> BacklogSettings {
        self.partitions.iter().fold(limits, |limits, told| BacklogSettings {
            max_backlog: limits.max_backlog.min(told.max_backlog.unwrap_or(u32::MAX)),
            max_pinned: limits.max_pinned.min(told.max_pinned.unwrap_or(u32::MAX)),
        })
    }

    pub fn generation(&self) -> Generation {
        self.partitions.iter().map(|partition| partition.generation).max().unwrap_or_default()
    }

    pub fn oldest_age(&self) -> Option<Duration> {
        self.partitions.iter().filter_map(PartitionSurvey::oldest_age).max()
    }
}

impl PartitionSurvey {
    pub fn oldest_age(&self) -> Option<Duration> {
        self.oldest.map(|oldest| self.now.since(oldest))
    }
}

impl Redis {
    pub async fn survey(&self) -> StoreResult<Survey> {
        let scopes: Vec<Vec<PartitionSurvey>> =
            self.call_everywhere(&SURVEY, json!({ "timeout_us": SILENCE_US })).await?;
        Ok(Survey { partitions: scopes.into_iter().flatten().collect() })
    }

    /// A stamp that no change before the survey is above, and that every change after the call is above.
    pub(crate) async fn draw_line(&self, survey: &Survey) -> StoreResult<Stamp> {
        let clocks = survey.partitions.iter().map(|partition| partition.clock.max(partition.now));
        let line = clocks.max().filter(|_| survey.is_open()).ok_or(StoreError::Closed)?;
        self.call_everywhere::<bool>(&RAISE_CLOCK, line).await.map(|_| line)
    }

    /// Succeeds as soon as one scope serves, so that one node of a cluster cannot make every ingest unready.
    pub async fn check_any_open(&self) -> StoreResult<()> {
        let check = async |scope| {
            let partitions = self.call(scope, &SURVEY, json!({ "timeout_us": SILENCE_US })).await?;
            if (Survey { partitions }).is_open() { Ok(()) } else { Err(StoreError::Closed) }
        };
        select_ok(self.scopes().map(|scope| Box::pin(check(scope)))).await.map(drop)
    }

    pub async fn ingest_heartbeat(
        &self,
        ingest: &str,
        limits: BacklogSettings,
        is_leaving: bool,
    ) -> StoreResult<()> {
        let input = json!({
            "ingest": ingest, "max_backlog": limits.max_backlog, "max_pinned": limits.max_pinned,
            "is_leaving": is_leaving, "timeout_us": SILENCE_US,
        });
        self.call::<bool>(Scope::FIRST, &INGEST_HEARTBEAT, input).await.map(drop)
    }
}
