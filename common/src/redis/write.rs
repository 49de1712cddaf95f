use serde::Serialize;

use super::keys::NodeName;
use super::loads::{Load, LoadInput, Ticket};
use super::script::{CacheInput, Script, script, unpack};
use super::{Redis, Scope};
use crate::settings::CacheSettings;
use crate::{Change, Id, LastChange, Partition, Role, Stamp, StoreResult, entry};

static WRITE: Script = script!(first_line: "#!lua", "write", "sets", "nodes", "pins");

/// How much may wait in Redis before writes are refused.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Limits {
    pub backlog: u64,
    pub pinned: u64,
    pub bytes: u64,
}

/// One caller's changes. Those of one actor apply in order.
#[derive(Debug)]
pub struct WriteRequest {
    pub changes: Vec<Change>,
    pub loads: Vec<Load>,
    /// The caller will wait for the commit.
    pub is_urgent: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Outcome {
    Written(Written),
    /// Nothing changed. With nothing unknown, the change waits behind an earlier one of its actor.
    Miss {
        pair: bool,
        actor_count: bool,
        target_count: bool,
    },
    Full,
    /// The stream refused the entry, and its partition now waits for a recovery.
    Closed,
}

#[derive(Clone, Copy, Debug)]
pub struct Written {
    pub changed: bool,
    /// For a pair that is not linked, the stamp may be 1: nothing is known of its past.
    pub state: LastChange,
    pub actor_count: i64,
    pub target: TargetHalf,
    /// The state is in MySQL once the checkpoint of the actor's partition has reached this.
    pub durable_at: Stamp,
}

#[derive(Clone, Copy, Debug)]
pub enum TargetHalf {
    Done {
        count: i64,
    },
    /// The target is beyond the script's reach; see [`super::Mirror`].
    NeedsMirror {
        follows_committed: bool,
    },
}

type EventInput<'a> = (Partition, String, &'a Id, Partition, String, &'a Id, bool);
type EventReply = (u8, i64, i64, i64, Stamp, u8);

#[derive(Serialize)]
struct Input<'a> {
    #[serde(flatten)]
    cache: CacheInput,
    limits: Limits,
    wake_channel: String,
    requests: Vec<(bool, Vec<LoadInput<'a>>, Vec<EventInput<'a>>)>,
}

impl Redis {
    /// Applies requests whose actors are in the scope, in one atomic call, and gives an outcome for each change of each.
    pub async fn write(
        &self,
        scope: Scope,
        requests: &[WriteRequest],
        cache: CacheSettings,
        limits: Limits,
    ) -> StoreResult<(Ticket, Vec<Vec<Outcome>>)> {
        let inputs = requests.iter().map(|request| {
            let loads = request.loads.iter().map(|load| load.input(&self.keys)).collect();
            (
                request.is_urgent,
                loads,
                request.changes.iter().map(|change| self.event_input(change)).collect(),
            )
        });
        let wake_channel = self.keys.wake_channel();
        let input = Input { cache: cache.into(), limits, wake_channel, requests: inputs.collect() };
        let mut command = self.command(scope, &WRITE, &input);
        // Redis's MessagePack library cannot read binary values, so entries are arguments of their own.
        for change in requests.iter().flat_map(|request| &request.changes) {
            command.arg(entry::encode(change));
        }
        let (ticket, replies): (Ticket, Vec<Vec<EventReply>>) =
            unpack(&self.run::<Vec<u8>>(scope, &WRITE, &command).await?)?;
        Ok((ticket, replies.into_iter().map(|events| events.into_iter().map(outcome).collect()).collect()))
    }

    fn event_input<'a>(&self, Change { pair, linked }: &'a Change) -> EventInput<'a> {
        let NodeName(actor_partition, actor) = self.keys.node_of(&pair.relation, Role::Actor, &pair.actor);
        let NodeName(target_partition, target) =
            self.keys.node_of(&pair.relation, Role::Target, &pair.target);
        (actor_partition, actor, &pair.actor, target_partition, target, &pair.target, *linked)
    }
}

fn outcome((code, value, actor_count, target_count, durable_at, half): EventReply) -> Outcome {
    match code {
        0 | 1 => Outcome::Written(Written {
            changed: code == 1,
            state: LastChange { stamp: Stamp(value.abs()), linked: value > 0 },
            actor_count,
            target: match half {
                0 => TargetHalf::Done { count: target_count },
                _ => TargetHalf::NeedsMirror { follows_committed: half == 2 },
            },
            durable_at,
        }),
        2 => {
            Outcome::Miss { pair: value & 1 != 0, actor_count: value & 2 != 0, target_count: value & 4 != 0 }
        }
        3 => Outcome::Full,
        _ => Outcome::Closed,
    }
}
