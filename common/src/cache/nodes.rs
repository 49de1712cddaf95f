//! The nodes of one script call and the rows that were loaded for them, as `nodes.lua` takes them.
//!
//! Lists go as columns, because a table for each item would cost Lua more than the work on it.

use foldhash::HashMap;
use serde::Serialize;

use super::lookaside::{Cache, Load};
use crate::model::{Id, Node, Partition, Score, Ticket};
use crate::store::{KeyNames, Module};

pub(crate) const SETS: Module = Module("sets", include_str!("sets.lua"));
pub(super) const NODES: Module = Module("nodes", include_str!("nodes.lua"));
pub(super) const PINS: Module = Module("pins", include_str!("pins.lua"));

/// A node's place in the lists of its call, from 1.
#[derive(Clone, Copy, Serialize)]
pub(super) struct NodeNumber(usize);

/// `input.nodes`.
#[derive(Default, Serialize)]
pub(super) struct NodesInput {
    partitions: Vec<Partition>,
    names: Vec<String>,
    are_counted: Vec<bool>,
    loads: Vec<LoadsInput>,
}

/// Loads that have the same ticket.
#[derive(Default, Serialize)]
struct LoadsInput {
    ticket: Ticket,
    count_nodes: Vec<NodeNumber>,
    counts: Vec<i64>,
    set_nodes: Vec<NodeNumber>,
    are_complete: Vec<bool>,
    /// How many of `peers` and `scores` belong to each set.
    sizes: Vec<usize>,
    peers: Vec<Id>,
    scores: Vec<Score>,
}

/// Gives each distinct node of a call its number.
pub(super) struct CallNodes<'a> {
    keys: &'a KeyNames,
    numbers: HashMap<Node, NodeNumber>,
    input: NodesInput,
}

impl<'a> CallNodes<'a> {
    pub fn new(cache: &'a Cache) -> Self {
        Self { keys: &cache.store.redis.keys, numbers: HashMap::default(), input: NodesInput::default() }
    }

    pub fn number(&mut self, node: &Node) -> NodeNumber {
        if let Some(&number) = self.numbers.get(node) {
            return number;
        }
        let name = self.keys.node_name(node);
        self.input.partitions.push(name.partition);
        self.input.names.push(name.name);
        self.input.are_counted.push(false);
        let number = NodeNumber(self.input.names.len());
        self.numbers.insert(node.clone(), number);
        number
    }

    /// For a node whose counter the script needs.
    pub fn counted(&mut self, node: &Node) -> NodeNumber {
        let number = self.number(node);
        self.input.are_counted[number.0 - 1] = true;
        number
    }

    /// Rows of nodes that the call does not name are left out.
    pub fn with_loads<'b>(mut self, loads: impl Iterator<Item = &'b Load>) -> NodesInput {
        for load in loads {
            let mut group =
                self.input.loads.pop_if(|group| group.ticket == load.ticket()).unwrap_or_default();
            group.ticket = load.ticket();
            for (node, count) in &load.rows().counts {
                let Some(&number) = self.numbers.get(node) else { continue };
                group.count_nodes.push(number);
                group.counts.push(*count);
            }
            for set in &load.rows().sets {
                let Some(&number) = self.numbers.get(&set.node) else { continue };
                group.set_nodes.push(number);
                group.are_complete.push(set.is_complete);
                group.sizes.push(set.peers.len());
                group.peers.extend(set.peers.iter().map(|(peer, _)| peer.clone()));
                group.scores.extend(set.peers.iter().map(|&(_, score)| score));
            }
            self.input.loads.push(group);
        }
        self.input
    }
}

pub(super) fn count_rows(loads: &[Load]) -> usize {
    loads.iter().map(|load| load.rows().size()).sum()
}
