//! Counting a request's writes against its actors' rate limit, before any of them is applied.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use serde::Serialize;

use crate::model::{Change, Id, Partition, Rate, StoreError, StoreResult};
use crate::service::Batcher;
use crate::store::{Scope, Script, Store};

static COUNT_WRITES: Script<Input, Vec<u64>> = Script::new(include_str!("count_writes.lua"), &[]);

const ACTORS_PER_CALL: usize = 1000;

#[derive(Serialize)]
struct Input {
    writes: u32,
    window_ms: u64,
    requests: Vec<Vec<ActorWrites>>,
}

#[derive(Serialize)]
struct ActorWrites {
    partition: Partition,
    id: Id,
    writes: u32,
}

pub struct RateLimiter {
    store: Store,
    rate: Rate,
    /// For each scope. A reply is how many milliseconds the request must wait.
    calls: Vec<Batcher<Vec<ActorWrites>, u64>>,
}

impl RateLimiter {
    pub fn start(store: &Store, rate: Rate) -> Self {
        let start = |scope| Batcher::start((store.clone(), scope, rate), ACTORS_PER_CALL, Vec::len, call);
        Self { store: store.clone(), rate, calls: store.redis.scopes().map(start).collect() }
    }

    pub async fn admit(&self, changes: &[Change]) -> StoreResult<()> {
        let mut writes = BTreeMap::<Id, u32>::new();
        for change in changes {
            *writes.entry(change.pair.actor.clone()).or_default() += 1;
        }
        let can_ever_pass = writes.values().all(|&writes| writes <= self.rate.writes);
        let partitions = self.store.partitions();
        let actors =
            writes.into_iter().map(|(id, writes)| ActorWrites { partition: partitions.of(&id), id, writes });
        let mut calls = Vec::new();
        for (scope, actors) in self.store.redis.split(actors, |actor| &actor.id).by_scope {
            calls.push(self.calls[scope.index()].submit(actors));
        }
        let waits = self.store.deadline().limit(try_join_all(calls)).await?;
        match Duration::from_millis(waits.into_iter().max().unwrap_or(0)) {
            Duration::ZERO => Ok(()),
            wait => Err(StoreError::RateLimited { rate: self.rate, wait, can_ever_pass }),
        }
    }
}

async fn call(
    (store, scope, rate): (Store, Scope, Rate),
    requests: Vec<Vec<ActorWrites>>,
) -> StoreResult<Vec<u64>> {
    let input = Input { writes: rate.writes, window_ms: rate.window.as_millis() as u64, requests };
    COUNT_WRITES.call(&store.redis, scope, &input).await
}
