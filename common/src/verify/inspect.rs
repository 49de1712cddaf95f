//! Reading the cache as it is. Nothing is loaded, and no TTL is renewed.

use serde::{Deserialize, Serialize};

use crate::cache::SETS;
use crate::edges::look_up;
use crate::model::{Id, Link, Node, Score, StoreResult, Ticket};
use crate::store::{NodeName, Redis, Script, Store};

static INSPECT: Script<Inspect, Inspected> = Script::new(include_str!("inspect.lua"), &[SETS]);

#[derive(Serialize)]
struct Inspect {
    nodes: Vec<NodeName>,
    with_sets: bool,
    since: Option<Ticket>,
}

#[derive(Deserialize)]
pub(super) struct Inspected {
    pub ticket: Ticket,
    pub nodes: Vec<CachedNode>,
}

#[derive(Deserialize)]
pub(super) struct CachedNode {
    /// All its changes are in MySQL. If not, the floor and the members are left out.
    pub is_settled: bool,
    pub count: Option<String>,
    /// Every link above this must be a member.
    pub floor: Option<Link>,
    pub members: Vec<(Score, Id)>,
}

/// The nodes are of one scope. With `since`, a node counts as settled only if it has surely not changed since that ticket was seen.
pub(super) async fn inspect(
    redis: &Redis,
    nodes: &[Node],
    with_sets: bool,
    since: Option<Ticket>,
) -> StoreResult<Inspected> {
    let scope = redis.scope_of(&nodes[0].id);
    let call = async |rest: &[Node]| {
        let nodes = rest.iter().map(|node| redis.keys.node_name(node)).collect();
        INSPECT.call(redis, scope, &Inspect { nodes, with_sets, since }).await
    };
    // The first call's ticket speaks for all, since an older one can only make a node seem busy.
    let mut inspected = call(nodes).await?;
    while inspected.nodes.len() < nodes.len() {
        inspected.nodes.extend(call(&nodes[inspected.nodes.len()..]).await?.nodes);
    }
    Ok(inspected)
}

pub struct Counts {
    pub cached: Option<i64>,
    pub stored: i64,
    /// False while the node has recent changes, which may not be in MySQL yet.
    pub is_settled: bool,
}

/// An id's count in Redis beside that in MySQL, for each of its nodes.
pub async fn compare_counts(store: &Store, nodes: &[Node]) -> StoreResult<Vec<Counts>> {
    let cached = store.deadline().limit(inspect(&store.redis, nodes, false, None)).await?.nodes;
    let read = |mut session| async move { look_up(&mut session, &Vec::from_iter(nodes), &[]).await };
    let counts = |(node, stored): (CachedNode, i64)| Counts {
        cached: node.count.and_then(|count| count.parse().ok()),
        stored,
        is_settled: node.is_settled,
    };
    Ok(cached.into_iter().zip(store.database.side_read(read).await?.counts).map(counts).collect())
}
