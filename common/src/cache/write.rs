use serde::Serialize;

use super::loads::{Load, LoadsInput, Ticket};
use super::script::{CacheInput, Cell, Script, script, unpack};
use super::{Limits, Question, Redis, Scope, Signal};
use crate::settings::CacheSettings;
use crate::{Change, LastChange, Role, Stamp, StoreResult, entry};

static WRITE: Script = script!(first_line: "#!lua", "cache/write", "cache/sets", "cache/nodes", "cache/pins");

/// One caller's changes. Those of one actor apply in order.
#[derive(Debug)]
pub struct WriteRequest {
    pub changes: Vec<Change>,
    pub loads: Vec<Load>,
    /// The caller will wait for the commit.
    pub is_urgent: bool,
}

impl WriteRequest {
    /// What must be loaded before the changes that missed can be applied.
    pub fn unknown(&self, outcomes: &[Outcome]) -> Question {
        let (mut counts, mut pairs) = (Vec::new(), Vec::new());
        for (Change { pair, .. }, outcome) in self.changes.iter().zip(outcomes) {
            let Outcome::Miss { pair: is_pair_unknown, actor_count, target_count } = *outcome else {
                continue;
            };
            pairs.extend(is_pair_unknown.then(|| (pair.node(Role::Actor), pair.target.clone())));
            counts.extend(actor_count.then(|| pair.node(Role::Actor)));
            counts.extend(target_count.then(|| pair.node(Role::Target)));
        }
        Question::gather(counts.into_iter(), pairs.into_iter())
    }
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

#[derive(Serialize)]
struct Input<'a> {
    #[serde(flatten)]
    cache: CacheInput,
    limits: Limits,
    cutoff: Option<Stamp>,
    wake_channel: String,
    loads: LoadsInput<'a>,
    events: Vec<Cell<'a>>,
}

impl Redis {
    /// Applies requests whose actors are in the scope, in one atomic call, and gives an outcome for each change of each.
    /// With a `cutoff` they are a purge's, and leave alone a pair that was linked after it.
    pub async fn write(
        &self,
        scope: Scope,
        requests: &[WriteRequest],
        cache: CacheSettings,
        limits: Limits,
        cutoff: Option<Stamp>,
    ) -> StoreResult<(Ticket, Vec<Vec<Outcome>>)> {
        let mut events = Vec::new();
        for (number, request) in (0..).zip(requests) {
            for Change { pair, linked } in &request.changes {
                for (role, id) in [(Role::Actor, &pair.actor), (Role::Target, &pair.target)] {
                    events.extend(self.keys.node_of(&pair.relation, role, id).cells());
                    events.push(Cell::Text(id.as_str()));
                }
                events.extend([Cell::Flag(*linked), Cell::Number(number), Cell::Flag(request.is_urgent)]);
            }
        }
        let loads = LoadsInput::new(requests.iter().flat_map(|request| &request.loads), &self.keys);
        let input = Input {
            cache: cache.into(),
            limits,
            cutoff,
            wake_channel: self.keys.channel(Signal::Urgent),
            loads,
            events,
        };
        let mut command = self.command(scope, &WRITE, &input);
        // Redis's MessagePack library cannot read binary values, so entries are arguments of their own.
        for change in requests.iter().flat_map(|request| &request.changes) {
            command.arg(entry::encode(change));
        }
        let (ticket, replies): (Ticket, Vec<i64>) =
            unpack(&self.run::<Vec<u8>>(scope, &WRITE, &command).await?)?;
        let mut outcomes = replies.as_chunks().0.iter().map(outcome);
        Ok((
            ticket,
            requests.iter().map(|request| outcomes.by_ref().take(request.changes.len()).collect()).collect(),
        ))
    }
}

fn outcome(&[code, value, actor_count, target_count, durable_at, half]: &[i64; 6]) -> Outcome {
    match code {
        0 | 1 => Outcome::Written(Written {
            changed: code == 1,
            state: LastChange { stamp: Stamp(value.abs()), linked: value > 0 },
            actor_count,
            target: match half {
                0 => TargetHalf::Done { count: target_count },
                _ => TargetHalf::NeedsMirror { follows_committed: half == 2 },
            },
            durable_at: Stamp(durable_at),
        }),
        2 => {
            Outcome::Miss { pair: value & 1 != 0, actor_count: value & 2 != 0, target_count: value & 4 != 0 }
        }
        3 => Outcome::Full,
        _ => Outcome::Closed,
    }
}
