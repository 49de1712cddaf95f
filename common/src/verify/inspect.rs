//! Reading the cache as it is, for `verify` and the console.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::keys::NodeName;
use super::script::{Script, script};
use super::{Redis, Scope, Ticket};
use crate::{Generation, Id, Link, Node, StoreResult};

static INSPECT: Script = script!("verify/inspect", "cache/sets");
static UNCHANGED_SINCE: Script = script!("verify/unchanged_since");

#[derive(Debug, Deserialize)]
pub struct CachedNode {
    /// All its changes are in MySQL. If not, the floor and the members are left out.
    pub is_settled: bool,
    pub count: Option<String>,
    /// Every link above this must be a member.
    pub floor: Option<Link>,
    /// Scores and peers. A positive score is the stamp of a link.
    pub members: Vec<(i64, Id)>,
}

impl Redis {
    /// One step of a scan over the cached nodes on the scope's server. The scan starts and ends with cursor 0.
    /// A node comes once for its counter, and once, with `true`, for its set.
    pub async fn scan_nodes(
        &self,
        scope: Scope,
        generation: Generation,
        cursor: u64,
    ) -> StoreResult<(u64, Vec<(Node, bool)>)> {
        let mut scan = redis::cmd("SCAN");
        scan.arg(cursor).arg("MATCH").arg(self.keys.node_pattern(generation)).arg("COUNT").arg(1000);
        let (cursor, keys): (u64, Vec<String>) = self.nodes.query(self.slot(scope), &scan).await?;
        Ok((cursor, keys.iter().filter_map(|key| self.keys.parse_node(key, generation)).collect()))
    }

    pub async fn inspect(
        &self,
        scope: Scope,
        nodes: &[Node],
        with_sets: bool,
    ) -> StoreResult<(Ticket, Vec<CachedNode>)> {
        self.call(scope, &INSPECT, json!({ "nodes": self.names(nodes), "with_sets": with_sets })).await
    }

    pub async fn unchanged_since(
        &self,
        scope: Scope,
        ticket: Ticket,
        nodes: &[Node],
    ) -> StoreResult<Vec<bool>> {
        #[derive(Serialize)]
        struct Input {
            #[serde(flatten)]
            ticket: Ticket,
            nodes: Vec<NodeName>,
        }
        self.call(scope, &UNCHANGED_SINCE, Input { ticket, nodes: self.names(nodes) }).await
    }

    fn names(&self, nodes: &[Node]) -> Vec<NodeName> {
        nodes.iter().map(|node| self.keys.node(node)).collect()
    }
}
