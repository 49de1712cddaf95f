//! Rows from MySQL on their way into the cache.

use serde::{Deserialize, Serialize};

use super::keys::Keys;
use super::script::Cell;
use crate::{Generation, Id, Node, Stamp};

const ABSENT: i64 = -1;

/// What a script saw when it reported a miss. Rows must travel with a ticket from before their query.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ticket {
    pub generation: Generation,
    pub watermark: Stamp,
}

#[derive(Debug)]
pub struct Load {
    pub ticket: Ticket,
    pub counts: Vec<(Node, i64)>,
    pub sets: Vec<LoadedSet>,
}

#[derive(Debug)]
pub struct LoadedSet {
    pub node: Node,
    /// Whether `peers` are all the node's links.
    pub is_whole: bool,
    pub peers: Vec<(Id, Option<Stamp>)>,
}

/// The loads of a whole call, as `take_loads` reads them.
#[derive(Default, Serialize)]
pub(super) struct LoadsInput<'a> {
    counts: Vec<Cell<'a>>,
    sets: Vec<Cell<'a>>,
}

impl Load {
    pub fn rows(&self) -> usize {
        self.counts.len() + self.sets.iter().map(|set| set.peers.len()).sum::<usize>()
    }
}

impl<'a> LoadsInput<'a> {
    pub fn new(loads: impl Iterator<Item = &'a Load>, keys: &Keys) -> Self {
        let mut input = Self::default();
        for load in loads {
            let head = |node| {
                let ticket = [load.ticket.generation.0, load.ticket.watermark.0].map(Cell::Number);
                keys.node(node).cells().into_iter().chain(ticket)
            };
            for (node, count) in &load.counts {
                input.counts.extend(head(node).chain([Cell::Number(*count)]));
            }
            for LoadedSet { node, is_whole, peers } in &load.sets {
                input
                    .sets
                    .extend(head(node).chain([Cell::Flag(*is_whole), Cell::Number(peers.len() as i64)]));
                for (peer, stamp) in peers {
                    input.sets.extend([
                        Cell::Number(stamp.map_or(ABSENT, |stamp| stamp.0)),
                        Cell::Text(peer.as_str()),
                    ]);
                }
            }
        }
        input
    }
}
