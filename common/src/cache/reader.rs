//! A request's read of counts and pairs: a peek, and the read script for what that leaves open.

use std::sync::Arc;

use futures_util::future::try_join_all;

use super::loader::{Sets, Wanted};
use super::lookaside::{Asked, Cache, Load, Operation, fill_gaps, without_value};
use super::peek::{self, Peek, PeekCalls, Peeked};
use super::read::{self, Known, ReadCalls};
use crate::model::{Answer, Question, StoreResult};
use crate::store::Scope;

pub struct Reader {
    pub(super) cache: Arc<Cache>,
    pub(super) peeks: Vec<PeekCalls>,
    reads: Vec<ReadCalls>,
}

impl Reader {
    pub fn start(cache: &Arc<Cache>) -> Self {
        Self {
            cache: cache.clone(),
            peeks: cache.scopes().map(peek::start).collect(),
            reads: cache.scopes().map(read::start).collect(),
        }
    }

    pub async fn read(&self, question: Question) -> StoreResult<Answer> {
        if self.reads.len() == 1 {
            return self.read_in(Scope::FIRST, question).await;
        }
        // Boxed, because every request's future is as large as its largest step.
        Box::pin(self.read_on_cluster(question)).await
    }

    async fn read_on_cluster(&self, question: Question) -> StoreResult<Answer> {
        let redis = &self.cache.store.redis;
        let counts = redis.split(question.counts, |node| &node.id);
        let pairs = redis.split(question.pairs, |(node, _)| &node.id);
        let mut reads = Vec::new();
        for scope in redis.scopes() {
            let part = Question {
                counts: counts.by_scope.get(&scope).cloned().unwrap_or_default(),
                pairs: pairs.by_scope.get(&scope).cloned().unwrap_or_default(),
            };
            if part.size() > 0 {
                reads.push(self.read_in(scope, part));
            }
        }
        let (mut counts_by_scope, mut links_by_scope) = (Vec::new(), Vec::new());
        for part in try_join_all(reads).await? {
            counts_by_scope.extend((!part.counts.is_empty()).then_some(part.counts));
            links_by_scope.extend((!part.links.is_empty()).then_some(part.links));
        }
        Ok(Answer { counts: counts.join(counts_by_scope), links: pairs.join(links_by_scope) })
    }

    async fn read_in(&self, scope: Scope, question: Question) -> StoreResult<Answer> {
        let mut read = Read { reader: self, scope, question: Arc::new(question), known: Known::default() };
        self.cache.look_aside(&mut read, None, self.cache.store.deadline()).await?;
        let Known { counts, scores, .. } = read.known;
        let links =
            scores.iter().map(|scores| scores.iter().flatten().map(|score| score.created_at()).collect());
        Ok(Answer { counts: counts.into_iter().flatten().collect(), links: links.collect() })
    }
}

struct Read<'a> {
    reader: &'a Reader,
    scope: Scope,
    question: Arc<Question>,
    known: Known,
}

impl Operation for Read<'_> {
    async fn ask(&mut self, loads: &[Load]) -> StoreResult<Asked> {
        let (peeks, script) =
            (&self.reader.peeks[self.scope.index()], &self.reader.reads[self.scope.index()]);
        if loads.is_empty() {
            self.known = match peeks.submit(Peek::Values(self.question.clone())).await? {
                Some(Peeked::Values(known)) => known,
                _ => script.submit((self.question.clone(), Vec::new())).await?,
            };
        } else {
            let mut rest = self.unknown();
            // Sets are asked about in full again, so that one that is trimmed keeps all that was asked.
            if !rest.pairs.is_empty() {
                rest.pairs = self.question.pairs.clone();
            }
            let Known { ticket, counts, scores } = script.submit((Arc::new(rest), loads.to_vec())).await?;
            self.known.ticket = ticket;
            fill_gaps(&mut self.known.counts, counts);
            if !scores.is_empty() {
                self.known.scores = scores;
            }
        }
        let unknown = self.unknown();
        // Who asks about several peers is drawing a feed, and will soon ask about others.
        if unknown.size() > 0 && self.question.pairs.iter().any(|(_, peers)| peers.len() > 1) {
            return Ok(Asked::Miss(self.known.ticket, Wanted::Values(unknown, Sets::CompleteIfSmall)));
        }
        Ok(Asked::unless_lacking(self.known.ticket, unknown))
    }
}

impl Read<'_> {
    fn unknown(&self) -> Question {
        let mut pairs = Vec::new();
        for ((node, peers), scores) in self.question.pairs.iter().zip(&self.known.scores) {
            if scores.contains(&None) {
                pairs.push((node.clone(), without_value(peers, scores)));
            }
        }
        Question { counts: without_value(&self.question.counts, &self.known.counts), pairs }
    }
}
