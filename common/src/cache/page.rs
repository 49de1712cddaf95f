//! Pages of a node's links: from the cache above its floor, and merged with MySQL's rows below.

use std::sync::Arc;

use serde::Serialize;

use super::limits::CacheTerms;
use super::loader::Wanted;
use super::lookaside::{Asked, Load, Operation};
use super::nodes::SETS;
use super::peek::{CachedPage, Peek, Peeked};
use super::reader::Reader;
use crate::edges::LinkRange;
use crate::model::{Link, Node, Page, StoreResult, Ticket};
use crate::store::{NodeName, Script};

static PAGE: Script<Input, CachedPage> = Script::new(include_str!("page.lua"), &[SETS]);

/// Rows that were unlinked a moment ago leave a page short. It is made of at most this many parts.
const MAX_PARTS: usize = 4;

impl Reader {
    pub async fn page(&self, node: &Node, after: Option<&Link>, limit: usize) -> StoreResult<Page> {
        let deadline = self.cache.store.deadline();
        let mut page = Page { links: Vec::new(), next: after.cloned() };
        for _ in 0..MAX_PARTS {
            let range = LinkRange { node: node.clone(), after: page.next, limit: limit - page.links.len() };
            let mut read = PageRead { reader: self, range, part: Page::default() };
            self.cache.look_aside(&mut read, None, deadline.clone()).await?;
            page.links.extend(read.part.links);
            page.next = read.part.next;
            if page.next.is_none() || page.links.len() == limit {
                break;
            }
        }
        Ok(page)
    }
}

struct PageRead<'a> {
    reader: &'a Reader,
    range: LinkRange,
    part: Page,
}

impl Operation for PageRead<'_> {
    async fn ask(&mut self, loads: &[Load]) -> StoreResult<Asked> {
        let CachedPage { ticket, links, listed, is_complete, held } = self.look(loads.last()).await?;
        let limit = self.range.limit;
        self.part = if let (Some(load), Some(held)) = (loads.last(), held) {
            let rows = &load.rows().links;
            let uncached = rows.iter().zip(held).filter(|(_, is_held)| !is_held).map(|(row, _)| row.clone());
            Page::merge(uncached.collect(), links, rows.get(self.rows_to_load() - 1).cloned(), limit)
        } else if is_complete {
            Page::cut(links, None, limit)
        } else if listed >= limit {
            let last = links.get(limit - 1).cloned();
            Page::cut(links, last, limit)
        } else {
            let range = LinkRange { limit: self.rows_to_load(), ..self.range.clone() };
            return Ok(Asked::Miss(ticket, Wanted::Links(range)));
        };
        Ok(Asked::Done)
    }
}

#[derive(Serialize)]
struct Input {
    cache: CacheTerms,
    node: NodeName,
    after: Option<Link>,
    limit: usize,
    load: Option<LoadInput>,
}

#[derive(Serialize)]
struct LoadInput {
    ticket: Ticket,
    rows: Arc<[Link]>,
}

impl PageRead<'_> {
    /// One more than are needed shows whether the list goes on. A first page also fills the set to its cap.
    fn rows_to_load(&self) -> usize {
        let cap = self.reader.cache.settings.set_cap as usize;
        1 + if self.range.after.is_none() { self.range.limit.max(cap) } else { self.range.limit }
    }

    async fn look(&self, load: Option<&Load>) -> StoreResult<CachedPage> {
        let cache = &self.reader.cache;
        let redis = &cache.store.redis;
        let scope = redis.scope_of(&self.range.node.id);
        if self.range.after.is_none() && load.is_none() {
            let peek = Peek::FirstPage { node: self.range.node.clone(), limit: self.range.limit };
            if let Some(Peeked::FirstPage(cached)) = self.reader.peeks[scope.index()].submit(peek).await? {
                return Ok(cached);
            }
        }
        let input = Input {
            cache: cache.terms(scope),
            node: redis.keys.node_name(&self.range.node),
            after: self.range.after.clone(),
            limit: self.range.limit,
            load: load.map(|load| LoadInput { ticket: load.ticket(), rows: load.rows().links.clone() }),
        };
        // Boxed, because every request's future is as large as its largest step.
        Box::pin(PAGE.call_with_retry(redis, scope, &input)).await
    }
}
