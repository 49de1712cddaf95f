//! What the queue wants for pairs that are being read. It is asked only while it seems to have items.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::Deserialize;

use super::lookaside::InScope;
use crate::model::{Pair, Question, Role, StoreResult, entry};
use crate::service::Batcher;
use crate::store::{ITEMS, Script};

static QUEUED: Script<(), Reply> = Script::new(include_str!("queued.lua"), &[ITEMS]);

const PAIRS_PER_CALL: usize = 1000;

/// For each pair, whether it is to be linked; `None` if it has no item.
type Wishes = Vec<Option<bool>>;

pub(super) struct QueueReader {
    calls: Batcher<Vec<Pair>, Wishes>,
    had_items: AtomicBool,
}

impl QueueReader {
    pub fn start(scope: InScope) -> Self {
        Self { calls: Batcher::start(scope, PAIRS_PER_CALL, Vec::len, call), had_items: false.into() }
    }

    /// As the last read of this process found it.
    pub fn had_items(&self) -> bool {
        self.had_items.load(Relaxed)
    }

    pub fn note(&self, has_items: bool) {
        if self.had_items() != has_items {
            self.had_items.store(has_items, Relaxed);
        }
    }

    /// For each node and peer of the question. A target's side follows only once the item is applied.
    pub async fn wishes(&self, question: &Question) -> StoreResult<Vec<Wishes>> {
        let mut wishes = Vec::new();
        for (node, peers) in &question.pairs {
            wishes.push(match node.role {
                Role::Actor => {
                    self.calls.submit(peers.iter().map(|peer| node.pair_with(peer)).collect()).await?
                }
                Role::Target => vec![None; peers.len()],
            });
        }
        Ok(wishes)
    }
}

#[derive(Deserialize)]
struct Reply {
    have_item: Vec<bool>,
    want_link: Vec<bool>,
}

async fn call((cache, scope): InScope, jobs: Vec<Vec<Pair>>) -> StoreResult<Vec<Wishes>> {
    let redis = &cache.store.redis;
    let mut command = QUEUED.command(redis, scope, &());
    for pair in jobs.iter().flatten() {
        command.arg(entry::stem(pair));
    }
    let Reply { have_item, want_link } = QUEUED.send_with_retry(redis, scope, &command).await?;
    let mut wishes =
        have_item.into_iter().zip(want_link).map(|(has_item, linked)| has_item.then_some(linked));
    Ok(jobs.iter().map(|pairs| wishes.by_ref().take(pairs.len()).collect()).collect())
}
