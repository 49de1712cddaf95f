//! Running purges: read a page of a node's edges, unlink them through the write script, wait for their commit.
//!
//! Only MySQL says when a node is clear, and an unlink spares later links. So any step can be lost or repeated.

use std::collections::HashMap;
use std::time::Duration;

use likestream_common::mysql::{NamedLock, PurgeJob, Session};
use likestream_common::redis::{Outcome, WriteRequest};
use likestream_common::settings::CacheSettings;
use likestream_common::{Change, Link, Node, Retry, Stamp, Store, StoreError, StoreResult};

use crate::load::{MAX_ROUNDS, load};

const EDGES_PER_PAGE: usize = 1000;
/// Live requests wait behind each call.
const EDGES_PER_CALL: usize = 200;
/// A purge adds nothing while the backlog is above one part in this many of its limits.
const PARTS_OF_BACKLOG: u64 = 4;
/// They take turns, so that a large one does not hold up the rest.
const JOBS_AT_A_TIME: u32 = 8;
const COMMIT_PATIENCE: Duration = Duration::from_secs(5);

/// How far a job has got. It only spares work.
#[derive(Default)]
struct Place {
    /// Deleted rows stay in MySQL's index for a while, so starting each page at the top would be slow.
    after: Option<(Node, Link)>,
    written_through: Stamp,
    /// The first link of a page that Redis had nothing to do for.
    unchanged: Option<Link>,
}

struct Purger<'a> {
    store: &'a Store,
    session: &'a mut Session,
    cache: CacheSettings,
}

/// Returns when no purge can get on.
pub async fn run_purges(store: &Store, session: &mut Session, cache: CacheSettings) -> StoreResult<()> {
    if session.oldest_running_purges(1).await?.is_empty() || !session.try_lock(NamedLock::Purges, 0).await? {
        return Ok(());
    }
    let (mut purger, mut places) = (Purger { store, session, cache }, HashMap::<String, Place>::new());
    let mut gets_on = true;
    while std::mem::take(&mut gets_on) {
        let jobs = purger.session.oldest_running_purges(JOBS_AT_A_TIME).await?;
        places.retain(|id, _| jobs.iter().any(|job| job.id == *id));
        for job in &jobs {
            gets_on |= purger.step(job, places.entry(job.id.clone()).or_default()).await?;
        }
    }
    session.unlock(NamedLock::Purges).await
}

impl Purger<'_> {
    /// Says whether the job got on.
    async fn step(&mut self, job: &PurgeJob, place: &mut Place) -> StoreResult<bool> {
        let Some(node) = self.session.next_node_to_purge(job).await? else {
            self.session.finish_purge(job).await?;
            tracing::info!(id = job.id, "finished a purge");
            return Ok(true);
        };
        if self.session.closed_relations().await?.contains(&node.relation) {
            return Ok(false);
        }
        self.wait_for_commits(job.cutoff.max(place.written_through)).await?;
        let after = place.after.take().filter(|(of, _)| *of == node).map(|(_, link)| link);
        let links = self.session.links_to_purge(job, &node, after.as_ref(), EDGES_PER_PAGE).await?;
        // A pass from the top must find nothing, because Redis may have lost some of our unlinks.
        self.session.note_purged(job, &node, links.is_empty() && after.is_none()).await?;
        if place.unchanged.take().is_some_and(|link| links.first() == Some(&link)) {
            tracing::warn!(
                id = job.id,
                "a purge found an edge that the cache denies, and discards the cache"
            );
            self.session.want_recovery().await?;
            return Ok(false);
        }

        let (mut last, mut has_changed) = (after, false);
        for links in links.chunks(EDGES_PER_CALL) {
            match self.unlink(job, &node, links, place).await {
                Ok(changed) => (last, has_changed) = (links.last().cloned(), has_changed || changed),
                Err(StoreError::Full) => {
                    let (before, survey) = (place.written_through, self.store.redis.survey().await?);
                    place.after = last.map(|link| (node, link));
                    // Our own entries make room soon. Behind live traffic, we pause.
                    return Ok(survey
                        .partitions
                        .iter()
                        .any(|partition| partition.oldest.is_some_and(|oldest| oldest <= before)));
                }
                Err(error) => return Err(error),
            }
        }
        place.unchanged = links.first().filter(|_| !has_changed).cloned();
        place.after = last.filter(|_| links.len() == EDGES_PER_PAGE).map(|link| (node, link));
        Ok(true)
    }

    /// Until no entry up to the stamp is left in the Redis that is in use.
    async fn wait_for_commits(&mut self, stamp: Stamp) -> StoreResult<()> {
        let mut retry = Retry::new(Duration::from_millis(2), Duration::from_millis(50));
        let wait = async {
            loop {
                let survey = self.store.redis.survey().await?;
                if survey
                    .partitions
                    .iter()
                    .all(|partition| partition.oldest.is_none_or(|oldest| oldest > stamp))
                {
                    return Ok(survey);
                }
                self.store.redis.hurry().await?;
                retry.wait().await;
            }
        };
        let survey = tokio::time::timeout(COMMIT_PATIENCE, wait).await.unwrap_or(Err(StoreError::Closed))?;
        let rows = self.session.partitions().await?;
        let is_in_use = rows
            .iter()
            .zip(&survey.partitions)
            .all(|(row, partition)| row.generation == partition.generation);
        if survey.is_open() && is_in_use { Ok(()) } else { Err(StoreError::Closed) }
    }

    /// Says whether any pair changed. On a cluster, the commit mirrors the changes to their targets.
    async fn unlink(
        &mut self,
        job: &PurgeJob,
        node: &Node,
        links: &[Link],
        place: &mut Place,
    ) -> StoreResult<bool> {
        let (redis, mut has_changed) = (&self.store.redis, false);
        let server = redis.server_info().await?;
        let changes = links.iter().map(|Link(_, peer)| Change { pair: node.pair_with(peer), linked: false });
        for (scope, changes) in redis.by_scope(changes, |change| &change.pair.actor) {
            let limits = redis.limits(scope, job.limits, &server).divided_by(PARTS_OF_BACKLOG);
            let mut request = WriteRequest { changes, loads: Vec::new(), is_urgent: false };
            let mut rounds = 0..MAX_ROUNDS;
            while !request.changes.is_empty() {
                rounds.next().ok_or(StoreError::Closed)?;
                let requests = std::slice::from_ref(&request);
                let (ticket, outcomes) =
                    redis.write(scope, requests, self.cache, limits, Some(job.cutoff)).await?;
                for outcome in &outcomes[0] {
                    match outcome {
                        Outcome::Written(written) => {
                            place.written_through = place.written_through.max(written.durable_at);
                            has_changed |= written.changed;
                        }
                        Outcome::Miss { .. } => {}
                        Outcome::Full => return Err(StoreError::Full),
                        Outcome::Closed => return Err(StoreError::Closed),
                    }
                }
                let (unknown, mut outcomes) = (request.unknown(&outcomes[0]), outcomes[0].iter());
                request.changes.retain(|_| matches!(outcomes.next(), Some(Outcome::Miss { .. })));
                if unknown.size() > 0 {
                    // After the ticket: an import starts a new generation before it writes.
                    if self.session.closed_relations().await?.contains(&node.relation) {
                        return Err(StoreError::Closed);
                    }
                    request.loads.push(load(self.session, ticket, &unknown).await?);
                }
            }
        }
        Ok(has_changed)
    }
}
