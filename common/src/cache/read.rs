//! Asking `read.lua` for counts and pairs, with the rows that were loaded for them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::limits::CacheTerms;
use super::lookaside::{InScope, Load};
use super::nodes::{CallNodes, NODES, NodeNumber, NodesInput, SETS, count_rows};
use crate::model::{Id, Question, Score, StoreResult, Ticket};
use crate::service::Batcher;
use crate::store::{OrFalse, Script};

static READ: Script<Input, Reply> = Script::new(include_str!("read.lua"), &[SETS, NODES]);

/// These keep one call to a few milliseconds, since requests wait behind it.
const VALUES_PER_CALL: usize = 800;
pub(super) const COUNTS_PER_JOB: usize = 250;

/// What Redis knows of a question, in its order.
#[derive(Default)]
pub(super) struct Known {
    pub ticket: Ticket,
    /// Whether the scope's queue had items at that moment.
    pub has_queue: bool,
    pub counts: Vec<Option<i64>>,
    pub scores: Vec<Vec<Option<Score>>>,
}

type Job = (Arc<Question>, Vec<Load>);
pub(super) type ReadCalls = Batcher<Job, Known>;

pub(super) fn start(scope: InScope) -> ReadCalls {
    Batcher::start(scope, VALUES_PER_CALL, |(question, loads)| question.size() + count_rows(loads), call)
}

#[derive(Serialize)]
struct Input {
    cache: CacheTerms,
    nodes: NodesInput,
    count_nodes: Vec<NodeNumber>,
    set_nodes: Vec<NodeNumber>,
    peers: Vec<Vec<Id>>,
}

#[derive(Deserialize)]
struct Reply {
    ticket: Ticket,
    has_queue: bool,
    counts: Vec<OrFalse<i64>>,
    scores: Vec<Vec<OrFalse<Score>>>,
}

async fn call((cache, scope): InScope, jobs: Vec<Job>) -> StoreResult<Vec<Known>> {
    let mut nodes = CallNodes::new(&cache);
    let count_nodes =
        jobs.iter().flat_map(|(question, _)| &question.counts).map(|node| nodes.counted(node)).collect();
    let sets = jobs.iter().flat_map(|(question, _)| &question.pairs);
    let (set_nodes, peers) = sets.map(|(node, peers)| (nodes.number(node), peers.clone())).unzip();
    let nodes = nodes.with_loads(jobs.iter().flat_map(|(_, loads)| loads));
    let input = Input { cache: cache.terms(scope), nodes, count_nodes, set_nodes, peers };
    let reply = READ.call_with_retry(&cache.store.redis, scope, &input).await?;

    let mut counts = reply.counts.into_iter().map(OrFalse::get);
    let mut scores = reply.scores.into_iter().map(|scores| scores.into_iter().map(OrFalse::get).collect());
    let known = jobs.iter().map(|(question, _)| Known {
        ticket: reply.ticket,
        has_queue: reply.has_queue,
        counts: counts.by_ref().take(question.counts.len()).collect(),
        scores: scores.by_ref().take(question.pairs.len()).collect(),
    });
    Ok(known.collect())
}
