use std::sync::Arc;

use futures_util::future::try_join_all;
use likestream_common::redis::{Answer, Load, Peek, Peeked, Question, Scope, Ticket};
use likestream_common::{Id, Node, StoreResult};

use super::gather::Call;
use super::servers::Servers;
use super::{Failure, Graph};

#[derive(Clone, Copy)]
pub struct Reads(pub Scope);

impl Call for Reads {
    type Job = (Arc<Question>, Vec<Load>);
    type Reply = (Ticket, Answer);

    const CAPACITY: usize = 2000;

    fn weight((question, loads): &Self::Job) -> usize {
        question.size() + loads.iter().map(Load::rows).sum::<usize>()
    }

    async fn run(&self, servers: &Servers, jobs: &[Self::Job]) -> StoreResult<Vec<Self::Reply>> {
        let requests: Vec<(&Question, &[Load])> =
            jobs.iter().map(|(question, loads)| (&**question, &loads[..])).collect();
        let (ticket, answers) =
            servers.twice_if_stale(|| servers.store.redis.read(self.0, &requests, servers.cache)).await?;
        Ok(answers.into_iter().map(|answer| (ticket, answer)).collect())
    }
}

impl Graph {
    /// Gives an answer in which nothing is unknown. A cluster's partitions are asked in parallel.
    pub async fn read(&self, question: Question) -> Result<Answer, Failure> {
        let redis = &self.servers.store.redis;
        if redis.scopes().len() == 1 {
            return self.read_in(Scope::FIRST, question).await;
        }
        Box::pin(self.read_on_cluster(question)).await
    }

    async fn read_on_cluster(&self, question: Question) -> Result<Answer, Failure> {
        let redis = &self.servers.store.redis;
        let mut answer = Answer {
            counts: vec![0; question.counts.len()],
            links: vec![Vec::new(); question.pairs.len()],
            ..Answer::default()
        };
        let mut counts = redis.by_scope(question.counts.into_iter().enumerate(), |(_, node)| &node.id);
        let mut pairs = redis.by_scope(question.pairs.into_iter().enumerate(), |(_, (node, _))| &node.id);
        let (mut places, mut reads) = (Vec::new(), Vec::new());
        for scope in redis.scopes() {
            let (count_places, counts): (Vec<usize>, Vec<Node>) =
                counts.remove(&scope).into_iter().flatten().unzip();
            let (pair_places, pairs): (Vec<usize>, Vec<(Node, Vec<Id>)>) =
                pairs.remove(&scope).into_iter().flatten().unzip();
            if !(counts.is_empty() && pairs.is_empty()) {
                places.push((count_places, pair_places));
                reads.push(self.read_in(scope, Question { counts, pairs }));
            }
        }
        for ((count_places, pair_places), part) in places.into_iter().zip(try_join_all(reads).await?) {
            count_places.into_iter().zip(part.counts).for_each(|(place, count)| answer.counts[place] = count);
            pair_places.into_iter().zip(part.links).for_each(|(place, links)| answer.links[place] = links);
        }
        Ok(answer)
    }

    async fn read_in(&self, scope: Scope, question: Question) -> Result<Answer, Failure> {
        let question = Arc::new(question);
        self.when_open(|| self.peek_and_load(scope, &question)).await
    }

    async fn peek_and_load(&self, scope: Scope, question: &Arc<Question>) -> Result<Answer, Failure> {
        let (_, peeked) = self.peeks[scope.index()].submit(Peek::Values(question.clone())).await?;
        let Some((ticket, Peeked::Values(mut answer))) = peeked else {
            return self.read_and_load(scope, question, Vec::new()).await;
        };
        let unknown = std::mem::take(&mut answer.unknown);
        self.count_cache_use(unknown.size() == 0);
        if unknown.size() == 0 {
            return Ok(answer);
        }
        // Sets are asked about in full again, so that one that is trimmed keeps all that was asked.
        let asks_sets = !unknown.pairs.is_empty();
        let pairs = if asks_sets { question.pairs.clone() } else { Vec::new() };
        let rest = Arc::new(Question { counts: unknown.counts.clone(), pairs });
        let rest = self.read_and_load(scope, &rest, vec![self.load(ticket, unknown).await?]).await?;
        for (place, count) in std::mem::take(&mut answer.unknown_counts).into_iter().zip(rest.counts) {
            answer.counts[place] = count;
        }
        Ok(if asks_sets { Answer { links: rest.links, ..answer } } else { answer })
    }

    /// Every load is sent again, so that the rounds end even if Redis evicts as fast as we install.
    async fn read_and_load(
        &self,
        scope: Scope,
        question: &Arc<Question>,
        mut loads: Vec<Load>,
    ) -> Result<Answer, Failure> {
        loop {
            let ((_, sent), (ticket, answer)) =
                self.reads[scope.index()].submit((question.clone(), loads)).await?;
            loads = sent;
            if loads.is_empty() {
                self.count_cache_use(answer.unknown.size() == 0);
            }
            if answer.unknown.size() == 0 {
                return Ok(answer);
            }
            loads.push(self.load(ticket, answer.unknown).await?);
        }
    }
}
