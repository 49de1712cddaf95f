use std::sync::OnceLock;

use futures_util::future::join_all;
use likestream_common::redis::{Load, Outcome, Scope, TargetHalf, Ticket, WriteRequest, Written};
use likestream_common::{Change, Generation, Stamp, StoreError, StoreResult};

use super::gather::Call;
use super::preload::Guess;
use super::servers::Servers;
use super::{Failure, Graph};

#[derive(Clone, Copy)]
pub struct Writes(pub Scope);

impl Call for Writes {
    type Job = WriteRequest;
    type Reply = (Ticket, Vec<Outcome>);

    const CAPACITY: usize = 500;

    fn weight(request: &WriteRequest) -> usize {
        // Installing a row costs Redis about a tenth of a write.
        request.changes.len() + request.loads.iter().map(Load::rows).sum::<usize>() / 10
    }

    async fn run(&self, servers: &Servers, requests: &[WriteRequest]) -> StoreResult<Vec<Self::Reply>> {
        let (ticket, outcomes) =
            servers.store.redis.write(self.0, requests, servers.cache, servers.limits(self.0), None).await?;
        servers.note_ticket(self.0, ticket);
        Ok(outcomes.into_iter().map(|outcomes| (ticket, outcomes)).collect())
    }
}

#[derive(Clone, Copy)]
pub struct WriteResult {
    pub changed: bool,
    pub created_at: Option<Stamp>,
    pub actor_count: i64,
    pub target_count: i64,
}

#[derive(Clone, Copy)]
pub struct Applied {
    pub generation: Generation,
    pub written: Written,
}

/// A change and how far it has got. This outlives an attempt, so that no change is applied twice.
pub struct Progress<'a> {
    pub change: &'a Change,
    pub applied: OnceLock<Applied>,
    pub target_count: OnceLock<i64>,
}

impl Graph {
    /// Applies the changes. With `committed`, returns only once their resulting states are in MySQL.
    pub async fn write(&self, changes: &[Change], committed: bool) -> Result<Vec<WriteResult>, Failure> {
        if let Some(rate) = self.rate_limit {
            Box::pin(self.check_rate(rate, changes)).await?;
        }
        let progress: Vec<Progress> = changes
            .iter()
            .map(|change| Progress { change, applied: OnceLock::new(), target_count: OnceLock::new() })
            .collect();
        // From before the write, so that no commit is missed.
        let commits = committed.then(|| self.commits.subscribe());
        self.when_open(|| self.apply_and_mirror(&progress, committed)).await?;
        let applied: Vec<Applied> =
            progress.iter().filter_map(|progress| progress.applied.get().copied()).collect();
        if let Some(commits) = commits {
            Box::pin(self.wait_until_durable(changes, &applied, commits)).await?;
        }
        let target_counts = progress.into_iter().filter_map(|progress| progress.target_count.into_inner());
        let result = |(Applied { written, .. }, target_count)| WriteResult {
            changed: written.changed,
            created_at: written.state.created_at(),
            actor_count: written.actor_count,
            target_count,
        };
        Ok(applied.into_iter().zip(target_counts).map(result).collect())
    }

    async fn apply_and_mirror(&self, progress: &[Progress<'_>], is_urgent: bool) -> Result<(), Failure> {
        if self.writes.len() == 1 {
            return self.apply(Scope::FIRST, progress.iter().collect(), is_urgent).await;
        }
        // Boxed, because every request's future is as large as its largest step.
        Box::pin(self.apply_on_cluster(progress, is_urgent)).await
    }

    async fn apply_on_cluster(&self, progress: &[Progress<'_>], is_urgent: bool) -> Result<(), Failure> {
        let mut calls = Vec::new();
        for (scope, progress) in
            self.servers.store.redis.by_scope(progress, |progress| &progress.change.pair.actor)
        {
            calls.push(self.apply(scope, progress, is_urgent));
        }
        // A call that is under way must be heard out, or the next attempt would send its changes again.
        let results = join_all(calls).await;
        let is_retried =
            |result: &Result<(), Failure>| matches!(result, Ok(()) | Err(Failure::Store(StoreError::Closed)));
        results.into_iter().min_by_key(|result| (is_retried(result), result.is_ok())).transpose()?;
        self.mirror(progress).await
    }

    async fn apply(
        &self,
        scope: Scope,
        mut open: Vec<&Progress<'_>>,
        is_urgent: bool,
    ) -> Result<(), Failure> {
        let (mut loads, mut is_guess_open) = match self.preload(scope, &open).await {
            Guess::Loaded(load) => {
                self.count_cache_use(false);
                (vec![load], false)
            }
            guess => (Vec::new(), matches!(guess, Guess::Missing)),
        };
        loop {
            open.retain(|progress| progress.applied.get().is_none());
            if open.is_empty() {
                return Ok(());
            }
            let changes = open.iter().map(|progress| progress.change.clone()).collect();
            let (request, (ticket, outcomes)) =
                self.writes[scope.index()].submit(WriteRequest { changes, loads, is_urgent }).await?;
            let mut refusal = None;
            for (progress, outcome) in open.iter().zip(&outcomes) {
                match *outcome {
                    Outcome::Written(written) => {
                        if written.changed { &self.changed } else { &self.unchanged }.increment(1);
                        let _ = progress.applied.set(Applied { generation: ticket.generation, written });
                        if let TargetHalf::Done { count } = written.target {
                            let _ = progress.target_count.set(count);
                        }
                    }
                    Outcome::Miss { .. } => {}
                    Outcome::Full => refusal = Some(StoreError::Full),
                    Outcome::Closed => refusal = Some(StoreError::Closed),
                }
            }
            if let Some(refusal) = refusal {
                return Err(refusal.into());
            }
            let unknown = request.unknown(&outcomes);
            loads = request.loads;
            if loads.is_empty() {
                self.count_cache_use(unknown.size() == 0);
            }
            if std::mem::take(&mut is_guess_open) {
                self.right_guesses.note(unknown.size() > 0);
            }
            if unknown.size() > 0 {
                loads.push(self.load(ticket, unknown).await?);
            }
        }
    }
}
