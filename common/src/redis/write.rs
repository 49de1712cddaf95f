use serde::Serialize;

use super::Redis;
use super::keys::NodeName;
use super::loads::{Load, LoadInput, Ticket};
use super::script::{CacheInput, Script, script, unpack};
use crate::settings::CacheSettings;
use crate::{Change, Id, Partition, Role, Stamp, StoreResult, entry};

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
    pub created_at: Option<Stamp>,
    pub actor_count: i64,
    pub target_count: i64,
    /// The state is in MySQL once the checkpoint of the actor's partition has reached this.
    pub durable_at: Stamp,
}

type EventInput<'a> = (Partition, String, &'a Id, Partition, String, &'a Id, bool);
type EventReply = (u8, i64, i64, i64, Stamp);

#[derive(Serialize)]
struct Input<'a> {
    #[serde(flatten)]
    cache: CacheInput,
    limits: Limits,
    wake_channel: String,
    requests: Vec<(bool, Vec<LoadInput<'a>>, Vec<EventInput<'a>>)>,
}

impl Redis {
    /// Applies the requests in one atomic call, and gives an outcome for each change of each.
    pub async fn write(
        &self,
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
        let mut command = self.command(&WRITE, &input);
        // Redis's MessagePack library cannot read binary values, so entries are arguments of their own.
        for change in requests.iter().flat_map(|request| &request.changes) {
            command.arg(entry::encode(change));
        }
        let (ticket, replies): (Ticket, Vec<Vec<EventReply>>) =
            unpack(&self.run::<Vec<u8>>(&WRITE, &command).await?)?;
        Ok((ticket, replies.into_iter().map(|events| events.into_iter().map(outcome).collect()).collect()))
    }

    fn event_input<'a>(&self, Change { pair, linked }: &'a Change) -> EventInput<'a> {
        let NodeName(actor_partition, actor) = self.keys.node_of(&pair.relation, Role::Actor, &pair.actor);
        let NodeName(target_partition, target) =
            self.keys.node_of(&pair.relation, Role::Target, &pair.target);
        (actor_partition, actor, &pair.actor, target_partition, target, &pair.target, *linked)
    }
}

fn outcome((code, value, actor_count, target_count, durable_at): EventReply) -> Outcome {
    match code {
        0 | 1 => Outcome::Written(Written {
            changed: code == 1,
            created_at: Stamp::from_score(value),
            actor_count,
            target_count,
            durable_at,
        }),
        2 => {
            Outcome::Miss { pair: value & 1 != 0, actor_count: value & 2 != 0, target_count: value & 4 != 0 }
        }
        3 => Outcome::Full,
        _ => Outcome::Closed,
    }
}
