use sqlx::mysql::MySqlRow;

use crate::model::{Id, Link, Node, Stamp, StoreResult};
use crate::store::sql::{Bind, STAMP, after_position, query};
use crate::store::{Session, column};

/// Some of a node's links after a position, newest first.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct LinkRange {
    pub node: Node,
    pub after: Option<Link>,
    pub limit: usize,
}

/// Reads only the rows that it skips or returns.
pub async fn links(session: &mut Session, range: &LinkRange, skip: usize) -> StoreResult<Vec<Link>> {
    let (own, peer) = (range.node.role.as_str(), range.node.role.opposite().as_str());
    let statement = format!(
        "SELECT {STAMP}, e.{peer} FROM likestream_edges e FORCE INDEX (by_{own}) \
         WHERE e.relation = ? AND e.{own} = ? AND {} ORDER BY e.created_at DESC, e.{peer} DESC LIMIT ? OFFSET ?",
        after_position(peer)
    );
    let query = query(statement).bind_node(&range.node).bind_position(range.after.as_ref());
    to_links(&session.rows(query.bind(range.limit as u64).bind(skip as u64)).await?)
}

pub(super) fn to_links(rows: &[MySqlRow]) -> StoreResult<Vec<Link>> {
    rows.iter().map(|row| Ok(Link(Stamp(column(row, 0)?), Id::stored(column(row, 1)?)))).collect()
}
