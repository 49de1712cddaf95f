//! Pages of a node's links: from the cache above its floor, merged with MySQL's rows below.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::try_join_all;
use likestream_common::mysql::{Among, Session};
use likestream_common::redis::{CachedPage, PageLoad, Peek, Peeked};
use likestream_common::{Link, Node, Page, StoreResult};

use super::gather::Call;
use super::servers::Servers;
use super::{Failure, Graph};

/// Rows that were unlinked a moment ago leave a page short. It is topped up this often.
const MAX_ROUNDS: usize = 4;

#[derive(PartialEq, Eq, Hash)]
pub struct RowRange {
    node: Node,
    after: Option<Link>,
    rows: usize,
}

/// Gathered so that a crowd at one cold list makes one query.
#[derive(Clone, Copy)]
pub struct Lists;

impl Call for Lists {
    type Job = RowRange;
    type Reply = Arc<[Link]>;

    const CAPACITY: usize = 256;

    fn weight(_: &RowRange) -> usize {
        1
    }

    async fn run(&self, servers: &Servers, ranges: &[RowRange]) -> StoreResult<Vec<Arc<[Link]>>> {
        const CONNECTIONS: usize = 4;
        // Each connection is first asked whether it is to the primary.
        const LEAST_SHARE: usize = 8;
        let distinct: Vec<&RowRange> = ranges.iter().collect::<HashSet<_>>().into_iter().collect();
        let mut shares = Vec::new();
        for share in distinct.chunks(distinct.len().div_ceil(CONNECTIONS).max(LEAST_SHARE)) {
            shares.push(fetch(servers, share));
        }
        let rows: HashMap<&RowRange, Arc<[Link]>> =
            distinct.iter().copied().zip(try_join_all(shares).await?.into_iter().flatten()).collect();
        Ok(ranges.iter().map(|range| rows[range].clone()).collect())
    }
}

async fn fetch(servers: &Servers, ranges: &[&RowRange]) -> StoreResult<Vec<Arc<[Link]>>> {
    let read = |mut session: Session| async move {
        session.check_is_primary().await?;
        let mut lists = Vec::new();
        for range in ranges {
            lists.push(session.links(&range.node, range.after.as_ref(), range.rows).await?.into());
        }
        session.finish();
        Ok(lists)
    };
    servers.read_mysql(read).await
}

impl Graph {
    pub async fn page(&self, node: &Node, after: Option<&Link>, limit: usize) -> Result<Page, Failure> {
        self.when_open(|| async {
            let mut page = self.partial_page(node, after, limit).await?;
            for _ in 1..MAX_ROUNDS {
                let Some(next) = page.next.as_ref().filter(|_| page.links.len() < limit) else { break };
                let more = self.partial_page(node, Some(next), limit - page.links.len()).await?;
                page.links.extend(more.links);
                page.next = more.next;
            }
            Ok(page)
        })
        .await
    }

    /// From MySQL alone, so it trails by the flush.
    pub async fn among(&self, among: &Among<'_>) -> Result<Page, Failure> {
        self.read_aside(|mut session: Session| async move {
            session.among(among).await.inspect(|_| session.finish())
        })
        .await
    }

    async fn partial_page(&self, node: &Node, after: Option<&Link>, limit: usize) -> Result<Page, Failure> {
        let peeked = match after {
            None => {
                let peeks = &self.peeks[self.servers.store.redis.scope_of(&node.id).index()];
                peeks.submit(Peek::FirstPage { node: node.clone(), limit }).await?.1
            }
            Some(_) => None,
        };
        let mut cached = match peeked {
            Some((_, Peeked::FirstPage(cached))) => cached,
            _ => self.cached_page(node, after, limit, None).await?,
        };
        self.count_cache_use(cached.is_complete || cached.listed >= limit);
        loop {
            if cached.is_complete {
                return Ok(Page::cut(cached.links, None, limit));
            }
            if cached.listed >= limit {
                cached.links.truncate(limit);
                return Ok(Page { next: cached.links.last().cloned(), links: cached.links });
            }
            self.check_open(cached.ticket.generation, |closed| node.relation == *closed).await?;
            let install = after.is_none();
            let wanted = 1 + if install { limit.max(self.servers.cache.set_cap as usize) } else { limit };
            let (_, rows) = self
                .lists
                .submit(RowRange { node: node.clone(), after: after.cloned(), rows: wanted })
                .await?;
            let load = PageLoad { ticket: cached.ticket, rows: &rows, install };
            cached = self.cached_page(node, after, limit, Some(load)).await?;
            if let Some(held) = cached.held {
                let last_row = rows.get(wanted - 1).cloned();
                let rows = rows.iter().zip(held).filter(|(_, is_held)| !is_held).map(|(row, _)| row.clone());
                return Ok(Page::merge(rows.collect(), cached.links, last_row, limit));
            }
        }
    }

    async fn cached_page(
        &self,
        node: &Node,
        after: Option<&Link>,
        limit: usize,
        load: Option<PageLoad<'_>>,
    ) -> StoreResult<CachedPage> {
        let Servers { store, cache, .. } = &*self.servers;
        Box::pin(self.servers.twice_if_stale(|| store.redis.page(node, after, limit, load, *cache))).await
    }
}
