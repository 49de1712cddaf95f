//! Compares every cached counter and set with MySQL.
//!
//! A node is judged only if all its changes were in MySQL when it was read, and it has not changed
//! by the time MySQL has been read too. That is why writes under way raise no false alarm.

use std::collections::HashSet;
use std::time::Duration;

use likestream_common::mysql::Session;
use likestream_common::redis::CachedNode;
use likestream_common::{Link, Node, Pair, Retry, Stamp, Store, StoreError, StoreResult};

use super::report::Report;

/// Sets are read whole, so few go into one script call.
const SETS_PER_STEP: usize = 50;
/// Busy keys are tried again at the end, up to this many of them.
const MAX_DEFERRED: usize = 10_000;
/// With growing waits this is about two seconds, by when a quiet node has settled.
const RETRIES_OF_BUSY: usize = 6;

/// A node, and whether its set is meant or its counter.
type Key = (Node, bool);

pub async fn check(store: &Store, report: &mut Report) -> anyhow::Result<()> {
    match check_while_open(store, report).await {
        Err(error) if matches!(error.downcast_ref(), Some(StoreError::Closed)) => {
            // A slot that is moving fails this too, and that is no reason to call the cache right.
            store.redis.survey().await?;
            Ok(report.note(
                "The cache was not checked to its end: it is closed, and a recovery will discard it.",
            )?)
        }
        result => result,
    }
}

async fn check_while_open(store: &Store, report: &mut Report) -> anyhow::Result<()> {
    let survey = store.redis.survey().await?;
    if !survey.is_open() {
        return Err(StoreError::Closed.into());
    }
    let mut deferred = Vec::new();
    for scopes in store.redis.scopes_by_primary()? {
        let mut cursor = Some(0);
        while let Some(position) = cursor {
            let (next, keys) = store.redis.scan_nodes(scopes[0], survey.generation(), position).await?;
            deferred.extend(check_keys(store, keys, report).await?);
            report.skipped_as_busy(deferred.len().saturating_sub(MAX_DEFERRED));
            deferred.truncate(MAX_DEFERRED);
            cursor = (next != 0).then_some(next);
        }
    }
    let mut retry = Retry::new(Duration::from_millis(100), Duration::from_secs(1));
    for _ in 0..RETRIES_OF_BUSY {
        if !deferred.is_empty() {
            retry.wait().await;
            deferred = check_keys(store, deferred, report).await?;
        }
    }
    report.skipped_as_busy(deferred.len());
    Ok(())
}

/// Gives back the keys that were busy.
async fn check_keys(store: &Store, keys: Vec<Key>, report: &mut Report) -> anyhow::Result<Vec<Key>> {
    let mut busy = Vec::new();
    for (are_sets, step) in [(false, 1000), (true, SETS_PER_STEP)] {
        let nodes = keys.iter().filter(|key| key.1 == are_sets).map(|key| key.0.clone());
        let by_scope = store.redis.by_scope(nodes, |node| &node.id);
        for (scope, nodes) in
            by_scope.iter().flat_map(|(&scope, nodes)| nodes.chunks(step).map(move |nodes| (scope, nodes)))
        {
            let (ticket, cached) = store.redis.inspect(scope, nodes, are_sets).await?;
            let mut session = store.mysql.session().await?;
            let differences = if are_sets {
                compare_sets(&mut session, nodes, &cached).await?
            } else {
                compare_counters(&mut session, nodes, &cached).await?
            };
            session.finish();
            let unchanged = store.redis.unchanged_since(scope, ticket, nodes).await?;
            for (index, node) in nodes.iter().enumerate() {
                if !cached[index].is_settled || !unchanged[index] {
                    busy.push((node.clone(), are_sets));
                    continue;
                }
                report.cached_checked(1);
                if let Some(difference) = &differences[index] {
                    report.difference(node, difference)?;
                }
            }
        }
    }
    Ok(busy)
}

async fn compare_counters(
    session: &mut Session,
    nodes: &[Node],
    cached: &[CachedNode],
) -> StoreResult<Vec<Option<String>>> {
    let counts = session.counts(&nodes.iter().collect::<Vec<_>>()).await?;
    let difference = |(cached, count): (&CachedNode, i64)| {
        let wrong = cached.count.as_ref().filter(|cached| cached.parse() != Ok(count))?;
        Some(format!("Redis counts {}, and MySQL {count}", wrong.escape_debug()))
    };
    Ok(cached.iter().zip(counts).map(difference).collect())
}

async fn compare_sets(
    session: &mut Session,
    nodes: &[Node],
    cached: &[CachedNode],
) -> StoreResult<Vec<Option<String>>> {
    let members = nodes
        .iter()
        .zip(cached)
        .flat_map(|(node, cached)| cached.members.iter().map(move |member| (node, member)));
    let pairs: Vec<Pair> = members.map(|(node, (_, peer))| node.pair_with(peer)).collect();
    let mut rows = session.edges(&pairs.iter().collect::<Vec<_>>()).await?.into_iter();
    let mut differences = Vec::new();
    for (node, cached) in nodes.iter().zip(cached) {
        let rows: Vec<Option<Stamp>> = rows.by_ref().take(cached.members.len()).collect();
        let wrong = cached.members.iter().zip(rows).find(|((score, _), row)| Stamp::new(*score) != *row);
        differences.push(match wrong {
            Some(((score, peer), row)) => Some(format!(
                "{peer:?} is {} in Redis, and {} in MySQL",
                state(Stamp::new(*score)),
                state(row)
            )),
            None => find_gap(session, node, cached).await?,
        });
    }
    Ok(differences)
}

/// An edge above the set's floor that the set lacks.
async fn find_gap(session: &mut Session, node: &Node, cached: &CachedNode) -> StoreResult<Option<String>> {
    let Some(floor) = &cached.floor else { return Ok(None) };
    let peers: HashSet<_> = cached.members.iter().map(|(_, peer)| peer).collect();
    let rows = session.links(node, None, peers.len() + 1).await?;
    let gap = rows.iter().find(|link| *link > floor && !peers.contains(&link.1));
    Ok(gap.map(|Link(stamp, peer)| {
        format!("{peer:?} is missing in Redis, and {} in MySQL", state(Some(*stamp)))
    }))
}

fn state(created_at: Option<Stamp>) -> String {
    created_at.map_or("not linked".into(), |stamp| format!("linked since {}", stamp.to_rfc3339()))
}
