use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::keys::NodeName;
use super::loads::{Load, LoadsInput, Ticket};
use super::script::{CacheInput, Script, script};
use super::{Redis, Scope};
use crate::settings::CacheSettings;
use crate::{Id, Node, Partition, Stamp, StoreResult};

static READ: Script = script!("cache/read", "cache/sets", "cache/nodes");

/// Counts of some nodes, and whether some nodes are linked to some peers.
#[derive(Debug, Default)]
pub struct Question {
    pub counts: Vec<Node>,
    pub pairs: Vec<(Node, Vec<Id>)>,
}

impl Question {
    /// Names each node once.
    pub fn gather(counts: impl Iterator<Item = Node>, pairs: impl Iterator<Item = (Node, Id)>) -> Self {
        let mut peers = BTreeMap::<Node, Vec<Id>>::new();
        for (node, peer) in pairs {
            peers.entry(node).or_default().push(peer);
        }
        Self {
            counts: counts.collect::<BTreeSet<_>>().into_iter().collect(),
            pairs: peers.into_iter().collect(),
        }
    }

    pub fn size(&self) -> usize {
        self.counts.len() + self.pairs.iter().map(|(_, peers)| peers.len()).sum::<usize>()
    }
}

/// Values in the order of the question. They hold only if nothing is `unknown`.
#[derive(Debug, Default)]
pub struct Answer {
    pub counts: Vec<i64>,
    pub links: Vec<Vec<Option<Stamp>>>,
    pub unknown: Question,
    /// The places of the unknown counts in the question.
    pub unknown_counts: Vec<usize>,
}

type RequestInput<'a> = (Vec<NodeName>, Vec<(Partition, String, &'a [Id])>);
type RequestReply = (Vec<i64>, Vec<usize>, Vec<Vec<i64>>);

#[derive(Serialize)]
struct Input<'a> {
    #[serde(flatten)]
    cache: CacheInput,
    loads: LoadsInput<'a>,
    requests: Vec<RequestInput<'a>>,
}

impl Redis {
    /// Answers several questions in one call, each with the rows that were loaded for it.
    pub async fn read(
        &self,
        scope: Scope,
        requests: &[(&Question, &[Load])],
        cache: CacheSettings,
    ) -> StoreResult<(Ticket, Vec<Answer>)> {
        let inputs = requests.iter().map(|(question, _)| self.question_input(question)).collect();
        let loads = LoadsInput::new(requests.iter().flat_map(|(_, loads)| *loads), &self.keys);
        let (ticket, replies): (Ticket, Vec<RequestReply>) =
            self.call(scope, &READ, Input { cache: cache.into(), loads, requests: inputs }).await?;
        Ok((
            ticket,
            requests.iter().zip(replies).map(|((question, _), reply)| answer(question, reply)).collect(),
        ))
    }

    fn question_input<'a>(&self, question: &'a Question) -> RequestInput<'a> {
        let pairs = question.pairs.iter().map(|(node, peers)| {
            let NodeName(partition, name) = self.keys.node(node);
            (partition, name, peers.as_slice())
        });
        (question.counts.iter().map(|node| self.keys.node(node)).collect(), pairs.collect())
    }
}

pub(super) fn answer(question: &Question, (counts, unknown_counts, scores): RequestReply) -> Answer {
    let unknown_pairs = question.pairs.iter().zip(&scores).filter_map(|((node, peers), scores)| {
        let unknown: Vec<Id> = peers
            .iter()
            .zip(scores)
            .filter(|(_, score)| **score == 0)
            .map(|(peer, _)| peer.clone())
            .collect();
        (!unknown.is_empty()).then(|| (node.clone(), unknown))
    });
    let unknown = Question {
        counts: unknown_counts.iter().filter_map(|&index| question.counts.get(index).cloned()).collect(),
        pairs: unknown_pairs.collect(),
    };
    let links =
        scores.into_iter().map(|scores| scores.into_iter().map(Stamp::from_score).collect()).collect();
    Answer { counts, links, unknown, unknown_counts }
}
