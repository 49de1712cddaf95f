//! A request's write from start to end: the actors' halves, and on a cluster the targets' halves after them.

use std::sync::Arc;

use futures_util::future::join_all;
use metrics::{Counter, counter};

use super::limits::WriteLimits;
use super::lookaside::Cache;
use super::mirror::{Mirror, Mirrors};
use super::preload::Preloader;
use super::write::{Urgency, Write, WriteCalls, WriteTerms, Written};
use crate::model::{Change, StoreResult};
use crate::service::{BacklogSettings, Deadline};
use crate::store::Scope;

pub struct Writer {
    cache: Arc<Cache>,
    backlog: BacklogSettings,
    /// For each scope.
    terms: Vec<WriteTerms>,
    calls: Vec<WriteCalls>,
    mirrors: Mirrors,
    preloader: Preloader,
    changed: Counter,
    unchanged: Counter,
}

impl Writer {
    pub async fn start(cache: &Arc<Cache>, backlog: BacklogSettings) -> StoreResult<Self> {
        metrics::gauge!("likestream_backlog_limit_entries").set(backlog.max_backlog);
        let terms = |scope| WriteTerms { scope, limits: Arc::default(), cutoff: None };
        let terms: Vec<WriteTerms> = cache.store.redis.scopes().map(terms).collect();
        let writer = Self {
            cache: cache.clone(),
            backlog,
            calls: terms.iter().map(|terms| terms.clone().start_calls(cache)).collect(),
            terms,
            mirrors: Mirrors::start(cache),
            preloader: Preloader::default(),
            changed: counter!("likestream_writes_total", "changed" => "true"),
            unchanged: counter!("likestream_writes_total", "changed" => "false"),
        };
        writer.refresh_limits().await.map(|()| writer)
    }

    /// Call now and then, so that the limits follow a change of Redis's `maxmemory`.
    pub async fn refresh_limits(&self) -> StoreResult<()> {
        let server = self.cache.store.redis.server_info().await?;
        for WriteTerms { scope, limits, .. } in &self.terms {
            let current = WriteLimits::new(&self.cache.store.redis, *scope, self.backlog, &server);
            *limits.lock() = current;
            self.cache.note_limits(*scope, current);
        }
        Ok(())
    }

    /// Gives a result for each change, in order. After a failure, any of them may have been applied.
    pub async fn write(&self, changes: &[Change], urgency: Urgency) -> StoreResult<Vec<Written>> {
        if self.calls.len() == 1 && !changes.is_empty() {
            return self.write_in(Scope::FIRST, changes, urgency, self.cache.store.deadline()).await;
        }
        // Boxed, because every request's future is as large as its largest step.
        Box::pin(self.write_on_cluster(changes, urgency)).await
    }

    async fn write_in(
        &self,
        scope: Scope,
        changes: &[Change],
        urgency: Urgency,
        deadline: Deadline,
    ) -> StoreResult<Vec<Written>> {
        // During a wave of new actors, the guess brings their rows along, which spares the first miss.
        let mut guess = self.preloader.guess(&self.cache, scope, changes).await;
        let mut write = Write::new(&self.calls[scope.index()], changes, urgency);
        let result = self.cache.look_aside(&mut write, guess.load.take(), deadline).await;
        self.preloader.learn(&guess, write.has_missed);
        let written: Vec<Written> = write.written.into_iter().flatten().collect();
        for Written { changed, .. } in &written {
            if *changed { self.changed.increment(1) } else { self.unchanged.increment(1) }
        }
        result.map(|()| written)
    }

    async fn write_on_cluster(&self, changes: &[Change], urgency: Urgency) -> StoreResult<Vec<Written>> {
        let deadline = self.cache.store.deadline();
        let parts = self.cache.store.redis.split(changes.iter().cloned(), |change| &change.pair.actor);
        let mut writes = Vec::new();
        for (scope, changes) in &parts.by_scope {
            writes.push(self.write_in(*scope, changes, urgency, deadline.clone()));
        }
        // Each is heard out, so that none is still on its way when the caller learns of a failure.
        let mut written = parts.join(join_all(writes).await.into_iter().collect::<StoreResult<_>>()?);

        // Repeats are mirrored too: the write that they repeat may have lost its ingest half-way.
        let halves = changes.iter().zip(&written).filter(|(_, written)| written.target_count.is_none());
        let mirrors = halves.map(|(change, written)| Mirror::of_write(&change.pair, written)).collect();
        let mut counts = self.mirrors.apply(mirrors, deadline).await?.into_iter();
        for written in &mut written {
            written.target_count = written.target_count.or_else(|| counts.next());
        }
        Ok(written)
    }
}
