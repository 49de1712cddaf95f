//! Answers many requests' misses with a fixed number of queries.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use likestream_common::mysql::Session;
use likestream_common::redis::{Load, LoadedSet, Question, Ticket};
use likestream_common::{Id, Link, Node, Pair, Stamp, StoreResult};

use super::gather::Call;
use super::servers::Servers;
use super::{Failure, Graph};

/// The most edges that one call loads as whole sets. Nodes beyond their share get single pairs.
const WHOLE_SET_ROWS: usize = 20_000;

#[derive(Default)]
pub struct Rows {
    counts: HashMap<Node, i64>,
    whole_sets: HashMap<Node, Vec<Link>>,
    pairs: HashMap<Pair, Option<Stamp>>,
}

#[derive(Clone, Copy)]
pub struct Loads;

impl Call for Loads {
    type Job = Question;
    type Reply = Arc<Rows>;

    const CAPACITY: usize = 2000;

    fn weight(question: &Question) -> usize {
        question.size()
    }

    async fn run(&self, servers: &Servers, questions: &[Question]) -> StoreResult<Vec<Arc<Rows>>> {
        let rows =
            servers.read_mysql(|session| fetch(session, questions, servers.cache.set_cap as usize)).await?;
        let shared = Arc::new(rows);
        Ok(vec![shared; questions.len()])
    }
}

impl Graph {
    /// `ticket` comes from the miss, so it is older than the queries.
    pub(super) async fn load(&self, ticket: Ticket, unknown: Question) -> Result<Load, Failure> {
        let nodes = || unknown.counts.iter().chain(unknown.pairs.iter().map(|(node, _)| node));
        self.check_open(ticket.generation, |closed| nodes().any(|node| node.relation == *closed)).await?;
        let (unknown, rows) = self.loads.submit(unknown).await?;
        let counts =
            unknown.counts.into_iter().filter_map(|node| rows.counts.get(&node).map(|&count| (node, count)));
        let sets = unknown.pairs.into_iter().map(|(node, peers)| rows.set(node, peers));
        Ok(Load { ticket, counts: counts.collect(), sets: sets.collect() })
    }
}

impl Rows {
    fn set(&self, node: Node, peers: Vec<Id>) -> LoadedSet {
        if let Some(links) = self.whole_sets.get(&node) {
            let peers = links.iter().map(|Link(stamp, peer)| (peer.clone(), Some(*stamp))).collect();
            return LoadedSet { node, is_whole: true, peers };
        }
        let state = |peer: Id| self.pairs.get(&node.pair_with(&peer)).map(|&stamp| (peer, stamp));
        LoadedSet { peers: peers.into_iter().filter_map(state).collect(), node, is_whole: false }
    }
}

async fn fetch(mut session: Session, questions: &[Question], cap: usize) -> StoreResult<Rows> {
    let wanted_pairs = || questions.iter().flat_map(|question| &question.pairs);
    let with_pairs: HashSet<&Node> = wanted_pairs().map(|(node, _)| node).collect();
    let mut counted = with_pairs.clone();
    counted.extend(questions.iter().flat_map(|question| &question.counts));
    let counted: Vec<&Node> = counted.into_iter().collect();
    let counts = session.counts(&counted).await?;
    let mut rows = Rows { counts: counted.into_iter().cloned().zip(counts).collect(), ..Rows::default() };

    // A whole set decides every later pair of its node. A large one would cost more than it saves.
    let small = 1..=cap.min(WHOLE_SET_ROWS / with_pairs.len().max(1)) as i64;
    let small_nodes: Vec<&Node> =
        with_pairs.iter().copied().filter(|node| small.contains(&rows.counts[node])).collect();
    rows.whole_sets = session.whole_sets(&small_nodes, WHOLE_SET_ROWS).await?;
    let empty_nodes = with_pairs.iter().filter(|node| rows.counts[node] == 0);
    rows.whole_sets.extend(empty_nodes.map(|&node| (node.clone(), Vec::new())));

    let undecided = wanted_pairs().filter(|(node, _)| !rows.whole_sets.contains_key(node));
    let pairs: Vec<Pair> =
        undecided.flat_map(|(node, peers)| peers.iter().map(|peer| node.pair_with(peer))).collect();
    let stamps = session.edges(&pairs.iter().collect::<Vec<_>>()).await?;
    rows.pairs = pairs.into_iter().zip(stamps).collect();
    session.finish();
    Ok(rows)
}
