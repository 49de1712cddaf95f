use serde::{Deserialize, Serialize};

use super::keys::NodeName;
use super::script::{CacheInput, Script, script};
use super::{Redis, Ticket};
use crate::settings::CacheSettings;
use crate::{Link, Node, Partition, StoreResult};

static PAGE: Script = script!("cache/page", "cache/sets");

/// MySQL's rows for a page.
#[derive(Clone, Copy, Serialize)]
pub struct PageLoad<'a> {
    #[serde(flatten)]
    pub ticket: Ticket,
    pub rows: &'a [Link],
    /// The rows are the node's newest, more than the cap or else all, and are to be cached.
    pub install: bool,
}

#[derive(Debug, Deserialize)]
pub struct CachedPage {
    pub ticket: Ticket,
    /// Up to one more than the limit.
    pub links: Vec<Link>,
    /// How many of the links are above the floor, where the set has no gaps.
    pub listed: usize,
    pub is_complete: bool,
    /// For each loaded row, whether the set holds its peer. `None` if the rows were stale.
    pub held: Option<Vec<bool>>,
}

#[derive(Serialize)]
struct Input<'a> {
    #[serde(flatten)]
    cache: CacheInput,
    partition: Partition,
    node: String,
    after: Option<&'a Link>,
    limit: usize,
    load: Option<PageLoad<'a>>,
}

impl Redis {
    pub async fn page(
        &self,
        node: &Node,
        after: Option<&Link>,
        limit: usize,
        load: Option<PageLoad<'_>>,
        cache: CacheSettings,
    ) -> StoreResult<CachedPage> {
        let NodeName(partition, node) = self.keys.node(node);
        self.call(
            self.scope_of_partition(partition),
            &PAGE,
            Input { cache: cache.into(), partition, node, after, limit, load },
        )
        .await
    }
}
