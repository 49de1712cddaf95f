//! Redis's part of a recovery.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Redis;
use super::script::{Script, script};
use crate::entry::{Entry, EntryId};
use crate::{Generation, Partition, Stamp, StoreResult};

static PAUSE: Script = script!("recovery/pause");
static LEFTOVERS: Script = script!("recovery/leftovers", "store/redis/streams", "recovery/paused");
static REOPEN: Script = script!("recovery/reopen", "recovery/paused");
static RETIRE: Script = script!("recovery/retire", "recovery/paused");

/// Why the cache must be discarded. Ordered by how much an operator needs to hear of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    FirstStart,
    Requested,
    RedisRestarted,
    RedisEmptied,
    RedisOutdated,
    StreamAltered,
    MysqlWentBack,
    /// A cause that a newer release wrote.
    #[serde(other)]
    Unknown,
}

impl Cause {
    pub const ALL: [Self; 7] = [
        Self::FirstStart,
        Self::Requested,
        Self::RedisRestarted,
        Self::RedisEmptied,
        Self::RedisOutdated,
        Self::StreamAltered,
        Self::MysqlWentBack,
    ];

    pub fn label(self) -> &'static str {
        match self {
            Self::FirstStart => "first_start",
            Self::Requested => "requested",
            Self::RedisRestarted => "redis_restarted",
            Self::RedisEmptied => "redis_emptied",
            Self::RedisOutdated => "redis_outdated",
            Self::StreamAltered => "stream_altered",
            Self::MysqlWentBack => "mysql_went_back",
            Self::Unknown => "unknown",
        }
    }

    /// Which acknowledged writes may be gone, if any.
    pub fn possible_loss(self) -> Option<&'static str> {
        match self {
            Self::FirstStart | Self::Requested => None,
            Self::RedisRestarted => Some(
                "Redis restarted, failed over or moved a slot, and kept only what it had saved or replicated",
            ),
            Self::RedisEmptied => Some("Redis was emptied, with whatever was not yet in MySQL"),
            Self::RedisOutdated => {
                Some("Redis is older than the last recovery; its entries go to the dead letters")
            }
            Self::StreamAltered => Some("something other than likestream removed or added stream entries"),
            Self::MysqlWentBack => Some("MySQL went back in time, without what was committed since"),
            Self::Unknown => Some("a newer release began this recovery"),
        }
    }
}

impl Redis {
    pub async fn pause(&self, token: &str, cause: Cause) -> StoreResult<()> {
        self.call_everywhere::<bool>(&PAUSE, json!({ "token": token, "cause": cause })).await.map(drop)
    }

    /// Stops a deposed server from serving. It spares partitions that were reopened meanwhile.
    pub async fn pause_if_below(&self, generation: Generation) -> StoreResult<()> {
        let input = json!({ "token": "", "cause": Cause::RedisOutdated, "only_below": generation });
        self.call_everywhere::<bool>(&PAUSE, input).await.map(drop)
    }

    pub async fn leftovers(
        &self,
        partition: Partition,
        token: &str,
        after: Option<EntryId>,
        count: usize,
    ) -> StoreResult<Vec<Entry>> {
        let from = after.map_or("-".into(), |id| format!("({id}"));
        let input = json!({ "partition": partition, "token": token, "from": from, "count": count });
        let scope = self.scope_of_partition(partition);
        super::stream::entries(self.run(scope, &LEFTOVERS, &self.command(scope, &LEFTOVERS, &input)).await?)
    }

    /// Removes the partitions, which must be paused and empty.
    pub async fn retire(&self, token: &str) -> StoreResult<()> {
        for scope in self.scopes() {
            while self.call(scope, &RETIRE, json!({ "token": token })).await? {}
        }
        Ok(())
    }

    /// `clock` must be above every stamp so far, and is the same for all: their watermarks start from it.
    pub async fn reopen(
        &self,
        token: &str,
        generation: Generation,
        clock: Stamp,
        checkpoints: &[Stamp],
    ) -> StoreResult<()> {
        let input =
            json!({ "token": token, "generation": generation, "clock": clock, "checkpoints": checkpoints });
        self.call_everywhere::<bool>(&REOPEN, input).await.map(drop)
    }
}
