//! Loading new nodes before the first script call, which spares a wave of new actors half its calls.
//!
//! Rows are used under the same guard as after a miss, so a wrong guess only wastes a query.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use likestream_common::Role;
use likestream_common::redis::{Load, Question, Scope};

use super::Graph;
use super::write::Progress;

/// How many guesses in a row must prove right first. With several ingests, a node that is new to us is often cached.
const STREAK: u32 = 16;
/// One request in this many goes on asking Redis first, so that we notice when the guesses go wrong.
const SAMPLE: u32 = 32;
/// Redis may be able to decide without the rows, so a slow MySQL is not waited for.
const PATIENCE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct RightGuesses(AtomicU32);

pub enum Guess {
    Cached,
    /// Tell [`RightGuesses::note`] whether it was.
    Missing,
    Loaded(Load),
}

impl RightGuesses {
    pub fn note(&self, was_right: bool) {
        self.0.store(if was_right { STREAK.min(self.0.load(Relaxed) + 1) } else { 0 }, Relaxed);
    }
}

impl Graph {
    pub(super) async fn preload(&self, scope: Scope, writes: &[&Progress<'_>]) -> Guess {
        let Some(ticket) = self.servers.last_ticket(scope) else { return Guess::Cached };
        let (uses, mut new) = (self.servers.recent.now(ticket.generation), Question::default());
        for pair in writes.iter().map(|progress| &progress.change.pair) {
            let (actor, target) = (pair.node(Role::Actor), pair.node(Role::Target));
            if uses.is_new(&actor) {
                new.counts.push(actor.clone());
                new.pairs.push((actor, vec![pair.target.clone()]));
            }
            if self.servers.store.redis.scope_of(&target.id) == scope && uses.is_new(&target) {
                new.counts.push(target);
            }
        }
        if new.counts.is_empty() {
            return Guess::Cached;
        }
        if self.right_guesses.0.load(Relaxed) < STREAK || rand::random_ratio(1, SAMPLE) {
            return Guess::Missing;
        }
        match tokio::time::timeout(PATIENCE, self.load(ticket, new)).await {
            Ok(Ok(load)) => Guess::Loaded(load),
            _ => {
                self.right_guesses.note(false);
                Guess::Missing
            }
        }
    }
}
