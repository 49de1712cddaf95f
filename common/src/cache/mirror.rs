//! The target's half of a write, where it is beyond the reach of the script that did the actor's.

use serde::Serialize;

use super::keys::NodeName;
use super::loads::{Load, LoadsInput, Ticket};
use super::script::{CacheInput, Script, script};
use super::{Question, Redis, Scope};
use crate::settings::CacheSettings;
use crate::{Generation, Id, LastChange, Pair, Partition, Role, StoreResult};

static MIRROR: Script = script!("cache/mirror", "cache/sets", "cache/nodes", "cache/pins");

/// A pair's state, not a delta, so it may be applied late, twice or out of order.
#[derive(Clone, Debug)]
pub struct Mirror {
    pub pair: Pair,
    pub change: LastChange,
    pub generation: Generation,
    /// The pair's change before this one is in MySQL, so the target's side is in the opposite state.
    pub follows_committed: bool,
}

#[derive(Debug)]
pub struct MirrorRequest {
    pub mirrors: Vec<Mirror>,
    pub loads: Vec<Load>,
    /// Whether a count is wanted even where the mirror has nothing to do.
    pub wants_counts: bool,
}

#[derive(Debug)]
pub struct Mirrored {
    /// For each mirror that is done, its target's count.
    pub counts: Vec<Option<i64>>,
    /// What the others need.
    pub unknown: Question,
}

type MirrorInput<'a> = (Partition, String, &'a Id, i64, Generation, bool);

#[derive(Serialize)]
struct Input<'a> {
    #[serde(flatten)]
    cache: CacheInput,
    loads: LoadsInput<'a>,
    requests: Vec<(bool, Vec<MirrorInput<'a>>)>,
}

impl Redis {
    pub async fn mirror(
        &self,
        scope: Scope,
        requests: &[MirrorRequest],
        cache: CacheSettings,
    ) -> StoreResult<(Ticket, Vec<Mirrored>)> {
        let inputs = requests.iter().map(|request| {
            (request.wants_counts, request.mirrors.iter().map(|mirror| self.mirror_input(mirror)).collect())
        });
        let loads = LoadsInput::new(requests.iter().flat_map(|request| &request.loads), &self.keys);
        let (ticket, replies): (Ticket, Vec<Vec<(u8, i64)>>) = self
            .call(scope, &MIRROR, Input { cache: cache.into(), loads, requests: inputs.collect() })
            .await?;
        Ok((
            ticket,
            requests
                .iter()
                .zip(replies)
                .map(|(request, replies)| mirrored(&request.mirrors, &replies))
                .collect(),
        ))
    }

    fn mirror_input<'a>(&self, mirror: &'a Mirror) -> MirrorInput<'a> {
        let Mirror { pair, change, generation, follows_committed } = mirror;
        let NodeName(partition, target) = self.keys.node_of(&pair.relation, Role::Target, &pair.target);
        let score = if change.linked { change.stamp.0 } else { -change.stamp.0 };
        (partition, target, &pair.actor, score, *generation, *follows_committed)
    }
}

fn mirrored(mirrors: &[Mirror], replies: &[(u8, i64)]) -> Mirrored {
    let lacking = |bit: u8| {
        mirrors
            .iter()
            .zip(replies)
            .filter(move |(_, (unknown, _))| unknown & bit != 0)
            .map(|(mirror, _)| &mirror.pair)
    };
    let pairs = lacking(1).map(|pair| (pair.node(Role::Target), pair.actor.clone()));
    Mirrored {
        counts: replies.iter().map(|&(unknown, count)| (unknown == 0).then_some(count)).collect(),
        unknown: Question::gather(lacking(2).map(|pair| pair.node(Role::Target)), pairs),
    }
}
