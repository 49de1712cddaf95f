//! Counting a request's writes against its actors' rate limit, before any of them is applied.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use likestream_common::redis::{Rate, Scope};
use likestream_common::{Change, Id, StoreResult};

use super::gather::Call;
use super::servers::Servers;
use super::{Failure, Graph};

#[derive(Clone, Copy)]
pub struct Counts(pub Scope, pub Rate);

impl Call for Counts {
    type Job = Vec<(Id, u32)>;
    type Reply = Duration;

    const CAPACITY: usize = 1000;

    fn weight(actors: &Self::Job) -> usize {
        actors.len()
    }

    async fn run(&self, servers: &Servers, requests: &[Self::Job]) -> StoreResult<Vec<Duration>> {
        servers.store.redis.count_writes(self.0, self.1, requests).await
    }
}

impl Graph {
    pub(super) async fn check_rate(&self, rate: Rate, changes: &[Change]) -> Result<(), Failure> {
        let mut writes = BTreeMap::<Id, u32>::new();
        for change in changes {
            *writes.entry(change.pair.actor.clone()).or_default() += 1;
        }
        let can_ever_pass = writes.values().all(|&writes| writes <= rate.writes);
        let mut calls = Vec::new();
        for (scope, actors) in self.servers.store.redis.by_scope(writes, |(actor, _)| actor) {
            calls.push(self.write_counts[scope.index()].submit(actors));
        }
        let waits = self.in_time(try_join_all(calls)).await?;
        match waits.into_iter().map(|(_, wait)| wait).max().unwrap_or_default() {
            Duration::ZERO => Ok(()),
            wait => Err(Failure::RateLimited { rate, wait, can_ever_pass }),
        }
    }
}
