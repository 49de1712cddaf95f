use super::{Id, Node, Stamp};

/// The counts of some nodes, and whether some nodes are linked to some peers.
#[derive(Debug, Default)]
pub struct Question {
    pub counts: Vec<Node>,
    pub pairs: Vec<(Node, Vec<Id>)>,
}

/// Values in the order of their question.
#[derive(Debug)]
pub struct Answer {
    pub counts: Vec<i64>,
    /// For each node and peer, when they were linked.
    pub links: Vec<Vec<Option<Stamp>>>,
}

impl Question {
    pub(crate) fn size(&self) -> usize {
        self.counts.len() + self.pairs.iter().map(|(_, peers)| peers.len()).sum::<usize>()
    }
}
