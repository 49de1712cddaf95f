//! Compares every cached counter and set with MySQL.
//!
//! A node is judged only if all its changes were in MySQL when it was read, and it has not changed
//! by the time MySQL has been read too. That is why writes under way raise no false alarm.

use std::collections::HashSet;
use std::time::Duration;

use super::inspect::{CachedNode, Inspected, inspect};
use crate::edges::{LinkRange, links, look_up};

use crate::model::{Generation, Id, Link, Node, Stamp, StoreError, StoreResult};
use crate::service::Retry;
use crate::store::{NodeKey, Scope, Session, Store};

/// Sets are read whole, so few are held at a time.
const SETS_AT_A_TIME: usize = 50;
/// Busy keys are tried again at the end, up to this many of them.
const MAX_DEFERRED: usize = 10_000;
/// With growing waits this is about two seconds, by when a quiet node has settled.
const RETRIES_OF_BUSY: usize = 6;

/// For each node, how Redis differs from MySQL, if it does.
type Differences = Vec<Option<String>>;

/// A walk over every key of the cache. A step fails as closed if a recovery comes in between.
pub struct CacheCheck<'a> {
    store: &'a Store,
    generation: Generation,
    /// A scope of each server that is not yet scanned to its end, and the cursor there.
    scans: Vec<(Scope, u64)>,
    deferred: Vec<(Node, NodeKey)>,
    not_deferred: usize,
    retries: usize,
    retry: Retry,
}

#[derive(Default)]
pub struct Findings {
    pub keys_checked: usize,
    pub differences: Vec<(Node, String)>,
}

impl<'a> CacheCheck<'a> {
    pub async fn begin(store: &'a Store) -> StoreResult<Self> {
        let survey = store.survey().await?;
        if !survey.is_open() {
            return Err(StoreError::Closed);
        }
        Ok(Self {
            store,
            generation: survey.generation(),
            scans: store.redis.scopes_by_primary()?.iter().map(|scopes| (scopes[0], 0)).collect(),
            deferred: Vec::new(),
            not_deferred: 0,
            retries: 0,
            retry: Retry::new(Duration::from_millis(100), Duration::from_secs(1)),
        })
    }

    /// `None` after the last keys.
    pub async fn step(&mut self) -> StoreResult<Option<Findings>> {
        let keys = if let Some((scope, cursor)) = self.scans.pop() {
            self.scan(scope, cursor).await?
        } else if !self.deferred.is_empty() && self.retries < RETRIES_OF_BUSY {
            self.retries += 1;
            self.retry.wait().await;
            std::mem::take(&mut self.deferred)
        } else {
            return Ok(None);
        };
        let mut findings = Findings::default();
        for (which, at_a_time) in [(NodeKey::Counter, 1000), (NodeKey::Set, SETS_AT_A_TIME)] {
            let nodes = keys.iter().filter(|(_, key)| *key == which).map(|(node, _)| node.clone());
            for nodes in self.store.redis.split(nodes, |node| &node.id).by_scope.into_values() {
                for nodes in nodes.chunks(at_a_time) {
                    self.compare(nodes, which, &mut findings).await?;
                }
            }
        }
        Ok(Some(findings))
    }

    /// How many keys were left out, because they were being written to.
    pub fn busy_keys(&self) -> usize {
        self.deferred.len() + self.not_deferred
    }

    async fn scan(&mut self, scope: Scope, cursor: u64) -> StoreResult<Vec<(Node, NodeKey)>> {
        let redis = &self.store.redis;
        let mut scan = redis::cmd("SCAN");
        scan.arg(cursor).arg("MATCH").arg(redis.keys.node_pattern(self.generation)).arg("COUNT").arg(1000);
        let (cursor, keys): (u64, Vec<String>) = redis.send_in(scope, &scan).await?;
        if cursor != 0 {
            self.scans.push((scope, cursor));
        }
        Ok(keys.iter().filter_map(|key| redis.keys.parse_node_key(key, self.generation)).collect())
    }

    async fn compare(&mut self, nodes: &[Node], which: NodeKey, findings: &mut Findings) -> StoreResult<()> {
        let redis = &self.store.redis;
        let Inspected { ticket, nodes: cached } = inspect(redis, nodes, which == NodeKey::Set, None).await?;
        let session = &mut self.store.database.session().await?;
        let differences = match which {
            NodeKey::Counter => diff_counters(session, nodes, &cached).await?,
            NodeKey::Set => diff_sets(session, nodes, &cached).await?,
        };
        let afterwards = inspect(redis, nodes, false, Some(ticket)).await?.nodes;
        for (index, (node, difference)) in nodes.iter().zip(differences).enumerate() {
            if cached[index].is_settled && afterwards[index].is_settled {
                findings.keys_checked += 1;
                findings.differences.extend(difference.map(|difference| (node.clone(), difference)));
            } else if self.deferred.len() < MAX_DEFERRED {
                self.deferred.push((node.clone(), which));
            } else {
                self.not_deferred += 1;
            }
        }
        Ok(())
    }
}

async fn diff_counters(
    session: &mut Session,
    nodes: &[Node],
    cached: &[CachedNode],
) -> StoreResult<Differences> {
    let counts = look_up(session, &Vec::from_iter(nodes), &[]).await?.counts;
    let difference = |(cached, count): (&CachedNode, i64)| {
        let wrong = cached.count.as_ref().filter(|cached| cached.parse() != Ok(count))?;
        Some(format!("Redis counts {}, and MySQL {count}", wrong.escape_debug()))
    };
    Ok(cached.iter().zip(counts).map(difference).collect())
}

async fn diff_sets(session: &mut Session, nodes: &[Node], cached: &[CachedNode]) -> StoreResult<Differences> {
    let mut pairs = Vec::new();
    for (node, cached) in nodes.iter().zip(cached) {
        pairs.extend(cached.members.iter().map(|(_, peer)| node.pair_with(peer)));
    }
    let mut rows = look_up(session, &[], &Vec::from_iter(&pairs)).await?.created_at.into_iter();
    let mut differences = Vec::new();
    for (node, cached) in nodes.iter().zip(cached) {
        let rows: Vec<Option<Stamp>> = rows.by_ref().take(cached.members.len()).collect();
        let wrong = cached.members.iter().zip(rows).find(|((score, _), row)| score.created_at() != *row);
        differences.push(match wrong {
            Some(((score, peer), row)) => Some(describe(peer, &state(score.created_at()), row)),
            None => find_gap(session, node, cached).await?,
        });
    }
    Ok(differences)
}

/// An edge above the set's floor that the set lacks.
async fn find_gap(session: &mut Session, node: &Node, cached: &CachedNode) -> StoreResult<Option<String>> {
    let Some(floor) = &cached.floor else { return Ok(None) };
    let peers: HashSet<_> = cached.members.iter().map(|(_, peer)| peer).collect();
    let rows =
        links(session, &LinkRange { node: node.clone(), after: None, limit: peers.len() + 1 }, 0).await?;
    let gap = rows.iter().find(|link| *link > floor && !peers.contains(&link.1));
    Ok(gap.map(|Link(stamp, peer)| describe(peer, "missing", Some(*stamp))))
}

fn describe(peer: &Id, in_redis: &str, row: Option<Stamp>) -> String {
    format!("{peer:?} is {in_redis} in Redis, and {} in MySQL", state(row))
}

fn state(created_at: Option<Stamp>) -> String {
    created_at.map_or("not linked".into(), |stamp| format!("linked since {}", stamp.to_rfc3339()))
}
