//! Asking a cluster or the sentinels which servers are the primaries now.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::select_ok;
use futures_util::stream::FuturesUnordered;
use redis::{ErrorKind, FromRedisValue, RedisError, RedisResult, Value};

use super::connection::Connection;
use super::url::Address;

/// How long a sentinel that is slow or frozen may keep us from going with those that have answered.
const STRAGGLER_WAIT: Duration = Duration::from_millis(300);

pub(super) struct Layout {
    pub primaries: Vec<(RangeInclusive<u16>, Address)>,
    /// Replicas too, which can tell of a failover.
    pub members: Vec<Address>,
}

impl Layout {
    pub fn of_one(address: Address) -> Self {
        Self { primaries: vec![(0..=u16::MAX, address)], members: Vec::new() }
    }
}

/// Takes the first answer. One that is out of date is corrected by `MOVED`.
pub(super) async fn ask_cluster(servers: &[Arc<Connection>]) -> RedisResult<Layout> {
    Ok(select_ok(servers.iter().map(|server| Box::pin(ask_member(server)))).await?.0)
}

async fn ask_member(server: &Connection) -> RedisResult<Layout> {
    let ranges: Vec<Vec<Value>> = server.send(redis::cmd("CLUSTER").arg("SLOTS")).await?;
    let mut layout = Layout { primaries: Vec::new(), members: Vec::new() };
    for range in &ranges {
        let [first, last, primary, replicas @ ..] = &range[..] else { continue };
        let slots = u16::from_redis_value_ref(first)?..=u16::from_redis_value_ref(last)?;
        layout.primaries.push((slots, member_address(primary, &server.address)?));
        for member in [primary].into_iter().chain(replicas) {
            layout.members.push(member_address(member, &server.address)?);
        }
    }
    if layout.primaries.is_empty() {
        return Err(unexpected("the cluster has no slots assigned"));
    }
    Ok(layout)
}

/// A server that does not know its own host is where the one that was asked is.
fn member_address(member: &Value, asked: &Address) -> RedisResult<Address> {
    let Some([host, port, ..]) = member.as_sequence() else {
        return Err(unexpected("CLUSTER SLOTS lists a server with no port"));
    };
    let host = Option::<String>::from_redis_value_ref(host)?.filter(|host| !host.is_empty());
    Ok(Address { host: host.unwrap_or_else(|| asked.host.clone()), port: u16::from_redis_value_ref(port)? })
}

/// Goes with the most votes, because a sentinel that is cut off keeps naming a deposed primary.
pub(super) async fn ask_sentinels(sentinels: &[Arc<Connection>], name: &str) -> RedisResult<Layout> {
    let mut question = redis::cmd("SENTINEL");
    question.arg("GET-MASTER-ADDR-BY-NAME").arg(name);
    let mut answers: FuturesUnordered<_> =
        sentinels.iter().map(|sentinel| sentinel.send::<Option<(String, u16)>>(&question)).collect();
    let mut votes = Vec::new();
    let mut failure = unexpected("no sentinel knows a primary by the name in the URL");
    loop {
        let wait = if votes.is_empty() { Duration::MAX } else { STRAGGLER_WAIT };
        match tokio::time::timeout(wait, answers.next()).await {
            Ok(Some(Ok(vote))) => votes.extend(vote),
            Ok(Some(Err(error))) => failure = error,
            Ok(None) | Err(_) => break,
        }
    }
    let winner = votes.iter().max_by_key(|vote| votes.iter().filter(|other| other == vote).count());
    winner.cloned().map(|(host, port)| Layout::of_one(Address { host, port })).ok_or(failure)
}

pub(super) fn unexpected(what: &'static str) -> RedisError {
    (ErrorKind::Client, what).into()
}
