//! A request's write from start to end: the actors' halves, and on a cluster the targets' halves after them.

use std::sync::Arc;

use futures_util::future::join_all;
use metrics::{Counter, counter};

use super::limits::WriteLimits;
use super::lookaside::Cache;
use super::mirror::{Mirror, Mirrors};
use super::preload::{Guess, Preloader};
use super::write::{Accepted, CHANGES_PER_CALL, Purpose, Write, WriteCalls, WriteTerms};
use crate::model::{Change, Durability, StoreResult};
use crate::service::{BacklogSettings, Deadline};
use crate::store::Scope;

pub struct Writer {
    cache: Arc<Cache>,
    backlog: BacklogSettings,
    scopes: Vec<ScopeWriter>,
    mirrors: Mirrors,
    preloader: Preloader,
    changed: Counter,
    unchanged: Counter,
    queued: Counter,
}

/// Batches have calls of their own, so that a single like never waits behind a line of them.
struct ScopeWriter {
    terms: WriteTerms,
    singles: WriteCalls,
    batches: WriteCalls,
}

impl Writer {
    pub async fn start(cache: &Arc<Cache>, backlog: BacklogSettings) -> StoreResult<Self> {
        metrics::gauge!("likestream_backlog_limit_entries").set(backlog.max_backlog);
        let scope_writer = |scope| {
            let terms = WriteTerms { scope, limits: Arc::default(), purpose: Purpose::Single };
            let singles = terms.clone().start_calls(cache);
            let batches = WriteTerms { purpose: Purpose::Batch, ..terms.clone() }.start_calls(cache);
            ScopeWriter { terms, singles, batches }
        };
        let writer = Self {
            cache: cache.clone(),
            backlog,
            scopes: cache.store.redis.scopes().map(scope_writer).collect(),
            mirrors: Mirrors::start(cache),
            preloader: Preloader::default(),
            changed: counter!("likestream_writes_total", "changed" => "true"),
            unchanged: counter!("likestream_writes_total", "changed" => "false"),
            queued: counter!("likestream_queued_accepted_total"),
        };
        writer.refresh_limits().await.map(|()| writer)
    }

    /// Call now and then, so that the limits follow a change of Redis's `maxmemory`.
    pub async fn refresh_limits(&self) -> StoreResult<()> {
        let server = self.cache.store.redis.server_info().await?;
        for ScopeWriter { terms, .. } in &self.scopes {
            let limits = WriteLimits::new(&self.cache.store.redis, terms.scope, self.backlog, &server);
            *terms.limits.lock() = limits;
            self.cache.note_limits(terms.scope, limits);
        }
        Ok(())
    }

    /// Gives a result for each change, in order. After a failure, any of them may have been applied.
    /// It never waits for a commit: `Committed` only has consumers hurry.
    pub async fn write(&self, changes: &[Change], durability: Durability) -> StoreResult<Vec<Accepted>> {
        if self.scopes.len() == 1 {
            return self.write_in(Scope::FIRST, changes, durability, self.cache.store.deadline()).await;
        }
        // Boxed, because every request's future is as large as its largest step.
        Box::pin(self.write_on_cluster(changes, durability)).await
    }

    async fn write_in(
        &self,
        scope: Scope,
        changes: &[Change],
        durability: Durability,
        deadline: Deadline,
    ) -> StoreResult<Vec<Accepted>> {
        let ScopeWriter { singles, batches, .. } = &self.scopes[scope.index()];
        let calls = if changes.len() == 1 { singles } else { batches };
        let mut accepted = Vec::with_capacity(changes.len());
        for changes in changes.chunks(CHANGES_PER_CALL) {
            // During a wave of new actors, the guess brings their rows along, which spares the first miss.
            let mut guess = match durability {
                Durability::Queued => Guess::default(),
                _ => self.preloader.guess(&self.cache, scope, changes).await,
            };
            let mut write = Write::new(calls, changes, durability);
            let result = self.cache.look_aside(&mut write, guess.load.take(), deadline.clone()).await;
            self.preloader.learn(&guess, write.has_missed);
            for result in write.accepted.into_iter().flatten() {
                self.counter_of(&result).increment(1);
                accepted.push(result);
            }
            result?;
        }
        Ok(accepted)
    }

    fn counter_of(&self, result: &Accepted) -> &Counter {
        match result {
            Accepted::Applied(written) if written.changed => &self.changed,
            Accepted::Applied(_) => &self.unchanged,
            Accepted::Queued => &self.queued,
        }
    }

    async fn write_on_cluster(
        &self,
        changes: &[Change],
        durability: Durability,
    ) -> StoreResult<Vec<Accepted>> {
        let deadline = self.cache.store.deadline();
        let parts = self.cache.store.redis.split(changes.iter().cloned(), |change| &change.pair.actor);
        let mut writes = Vec::new();
        for (scope, changes) in &parts.by_scope {
            writes.push(self.write_in(*scope, changes, durability, deadline.clone()));
        }
        // Each is heard out, so that none is still on its way when the caller learns of a failure.
        let mut accepted = parts.join(join_all(writes).await.into_iter().collect::<StoreResult<_>>()?);

        // Repeats are mirrored too: the write that they repeat may have lost its ingest half-way.
        let (mut halves, mut mirrors) = (Vec::new(), Vec::new());
        for (change, result) in changes.iter().zip(&mut accepted) {
            if let Some(&written) = result.written().filter(|written| written.target_count.is_none()) {
                mirrors.push(Mirror::of_write(&change.pair, &written));
                halves.push((result, written));
            }
        }
        let counts = self.mirrors.apply(mirrors, durability != Durability::Queued, deadline).await?;
        for ((result, mut written), count) in halves.into_iter().zip(counts) {
            written.target_count = count;
            // A half that needs rows is left to the consumer, which mirrors before it commits.
            *result = if count.is_some() { Accepted::Applied(written) } else { Accepted::Queued };
        }
        Ok(accepted)
    }
}
