use super::{Id, Node, Score, Stamp};

/// The counts of some nodes, and whether some nodes are linked to some peers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Question {
    pub counts: Vec<Node>,
    pub pairs: Vec<(Node, Vec<Id>)>,
}

/// Values in the order of their question.
#[derive(Debug)]
pub struct Answer {
    pub counts: Vec<i64>,
    /// For each node and peer.
    pub pairs: Vec<Vec<PairState>>,
}

/// Like an [`Answer`], with `None` for what the cache cannot decide without MySQL.
#[derive(Clone, Debug, Default)]
pub struct BestEffortAnswer {
    pub counts: Vec<Option<i64>>,
    pub pairs: Vec<Vec<Option<PairState>>>,
    /// Some values are from MySQL alone, which lacks the latest writes.
    pub is_stale: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct PairState {
    pub linked: bool,
    /// `None` if it is not linked, or while a queued write of the pair waits.
    pub created_at: Option<Stamp>,
}

impl PairState {
    pub(crate) fn applied(score: Score) -> Self {
        Self { linked: score.last_change().linked, created_at: score.created_at() }
    }
}

impl From<Answer> for BestEffortAnswer {
    fn from(answer: Answer) -> Self {
        Self {
            counts: answer.counts.into_iter().map(Some).collect(),
            pairs: answer.pairs.into_iter().map(|states| states.into_iter().map(Some).collect()).collect(),
            is_stale: false,
        }
    }
}

impl Question {
    pub(crate) fn size(&self) -> usize {
        self.counts.len() + self.pairs.iter().map(|(_, peers)| peers.len()).sum::<usize>()
    }
}
