//! Applying the queues: read a page of items, load its rows at once, and have the write script replay each.
//!
//! The script replays an item as it stands then, and does nothing if it is gone. So any step can be repeated.

use std::sync::Arc;

use futures_util::future::join_all;
use metrics::counter;

use super::page::{ITEMS_PER_PAGE, page};
use crate::cache::{CHANGES_PER_CALL, Cache, Purpose, Write, WriteLimits, WriteTerms};
use crate::commit::wait;
use crate::import;
use crate::model::entry::{self, Entry};
use crate::model::{Change, Durability, Relation, Stamp, StoreError, StoreResult, Survey};
use crate::service::BacklogSettings;
use crate::store::{NamedLock, Scope};

/// The queue may fill one half of each limit, and this work keeps to the other.
const PARTS_OF_LIMITS: u64 = 2;

/// Goes through every queue once, unless another consumer is at it.
pub async fn apply_queued(cache: &Arc<Cache>) -> StoreResult<()> {
    let (store, redis) = (&cache.store, &cache.store.redis);
    let session = &mut store.database.session().await?;
    if !session.try_lock(NamedLock::Queue, 0).await? {
        return Ok(());
    }
    let (survey, server) = (store.survey().await?, redis.server_info().await?);
    let settings = BacklogSettings::UNLIMITED.within_those_of_ingests(&survey);
    let mut walks: Vec<Walk> = scopes_with_items(cache, &survey)
        .map(|scope| {
            let limits = WriteLimits::new(redis, scope, settings, &server).divided_by(PARTS_OF_LIMITS);
            let terms = WriteTerms { scope, limits: Arc::new(limits.into()), purpose: Purpose::Queue };
            Walk { terms, after: Stamp::default(), is_over: false }
        })
        .collect();

    // Entries of the page before last must be in MySQL, so that live writes never wait behind many of ours.
    let mut written_through = [Stamp::default(); 2];
    while !walks.is_empty() {
        for walk in &mut walks {
            let importing = import::marked_relations(session).await?;
            if written_through[0] > Stamp::default() {
                wait::for_commits(store, written_through[0]).await?;
            }
            written_through = [written_through[1], walk.step(cache, &importing).await?];
        }
        walks.retain(|walk| !walk.is_over);
    }
    session.unlock(NamedLock::Queue).await
}

fn scopes_with_items(cache: &Cache, survey: &Survey) -> impl Iterator<Item = Scope> {
    let with_items = survey.partitions.iter().filter(|partition| partition.queued > 0);
    with_items.map(|partition| cache.store.redis.scope_of_partition(partition.partition))
}

/// One pass over one scope's queue.
struct Walk {
    terms: WriteTerms,
    after: Stamp,
    is_over: bool,
}

impl Walk {
    /// Applies the next page, and gives the greatest stamp that it wrote.
    async fn step(&mut self, cache: &Arc<Cache>, importing: &[Relation]) -> StoreResult<Stamp> {
        let scope = self.terms.scope;
        let (ticket, items) = page(&cache.store.redis, scope, self.after).await?;
        cache.note_ticket(scope, ticket);
        self.after = items.last().map_or(self.after, |item| item.id.stamp());
        self.is_over = items.len() < ITEMS_PER_PAGE;
        let mut changes: Vec<Change> = items.iter().map(change_of).collect::<StoreResult<_>>()?;
        changes.retain(|change| !importing.contains(&change.pair.relation));

        let parts = changes.chunks(CHANGES_PER_CALL);
        let loads = join_all(parts.clone().map(|part| cache.load_for_changes(scope, part))).await;
        let calls = self.terms.clone().start_calls(cache);
        let mut written_through = Stamp::default();
        // One call at a time, so that live calls come in between.
        for (part, load) in parts.zip(loads) {
            let mut write = Write::new(&calls, part, Durability::Buffered);
            let result = cache.look_aside(&mut write, load, cache.store.deadline()).await;
            counter!("likestream_unparked_total").increment(write.written().count() as u64);
            written_through =
                write.written().map(|written| written.durable_at.stamp).fold(written_through, Stamp::max);
            result?;
        }
        Ok(written_through)
    }
}

fn change_of(item: &Entry) -> StoreResult<Change> {
    entry::decode(&item.payload).map_err(|error| {
        StoreError::Setup(format!(
            "cannot apply the queued write {}: {error}; upgrade this consumer",
            item.id
        ))
    })
}
