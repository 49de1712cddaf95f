use sqlx::mysql::MySqlRow;

use super::Session;
use super::session::column;
use super::sql::{STAMP, after_position, bind_position, query};
use crate::{Id, Link, Node, Stamp, StoreResult};

impl Session {
    /// A node's links after a position, newest first. Reads only as many rows as it returns.
    pub async fn links(&mut self, node: &Node, after: Option<&Link>, limit: usize) -> StoreResult<Vec<Link>> {
        self.links_skipping(node, after, 0, limit).await
    }

    pub(super) async fn links_skipping(
        &mut self,
        node: &Node,
        after: Option<&Link>,
        skip: usize,
        limit: usize,
    ) -> StoreResult<Vec<Link>> {
        let (own, peer) = (node.role.as_str(), node.role.opposite().as_str());
        let statement = format!(
            "SELECT {STAMP}, e.{peer} FROM likestream_edges e FORCE INDEX (by_{own}) \
             WHERE e.relation = ? AND e.{own} = ? AND {} ORDER BY e.created_at DESC, e.{peer} DESC LIMIT ? OFFSET ?",
            after_position(peer)
        );
        let query = query(statement).bind(node.relation.as_str()).bind(node.id.as_str());
        to_links(&self.rows(bind_position(query, after).bind(limit as u64).bind(skip as u64)).await?)
    }
}

pub(super) fn to_links(rows: &[MySqlRow]) -> StoreResult<Vec<Link>> {
    rows.iter().map(|row| Ok(Link(Stamp(column(row, 0)?), Id::stored(column(row, 1)?)))).collect()
}
