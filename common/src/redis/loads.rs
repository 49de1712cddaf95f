//! Rows from MySQL on their way into the cache.

use serde::{Deserialize, Serialize};

use super::keys::{Keys, NodeName};
use crate::{Generation, Id, Node, Partition, Stamp};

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

type SetInput<'a> = (Partition, String, bool, Vec<(i64, &'a Id)>);

#[derive(Serialize)]
pub(super) struct LoadInput<'a> {
    generation: Generation,
    watermark: Stamp,
    counts: Vec<(Partition, String, i64)>,
    sets: Vec<SetInput<'a>>,
}

impl Load {
    pub fn rows(&self) -> usize {
        self.counts.len() + self.sets.iter().map(|set| set.peers.len()).sum::<usize>()
    }

    pub(super) fn input(&self, keys: &Keys) -> LoadInput<'_> {
        let counts = self.counts.iter().map(|(node, count)| {
            let NodeName(partition, name) = keys.node(node);
            (partition, name, *count)
        });
        let sets = self.sets.iter().map(|set| {
            let NodeName(partition, name) = keys.node(&set.node);
            let scores = set.peers.iter().map(|(peer, stamp)| (stamp.map_or(ABSENT, |stamp| stamp.0), peer));
            (partition, name, set.is_whole, scores.collect())
        });
        let Ticket { generation, watermark } = self.ticket;
        LoadInput { generation, watermark, counts: counts.collect(), sets: sets.collect() }
    }
}
