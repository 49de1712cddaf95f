//! A target's actors that some viewer is linked to, such as "liked by people you follow".

use super::lists::{LinkRange, links, to_links};
use super::lookups::{Found, look_up, refuse_if_importing};
use crate::model::{Id, Link, Node, Page, Stamp, StoreResult};
use crate::store::sql::{Bind, STAMP, after_position, query};
use crate::store::{Database, Session};

/// The most edges of either side that one request looks at.
const WINDOW: usize = 5000;

pub struct Among<'a> {
    pub target: &'a Node,
    /// An actor node, whose targets are the actors to keep.
    pub viewer: &'a Node,
    pub after: Option<&'a Link>,
    pub limit: usize,
}

impl Among<'_> {
    /// From MySQL alone, so it trails by the flush.
    pub async fn page(&self, database: &Database) -> StoreResult<Page> {
        database.side_read(|session| walk_smaller_side(session, self)).await
    }
}

async fn walk_smaller_side(mut session: Session, among: &Among<'_>) -> StoreResult<Page> {
    let session = &mut session;
    let Found { counts, importing, .. } = look_up(session, &[among.viewer, among.target], &[]).await?;
    refuse_if_importing(among.target, &importing).and(refuse_if_importing(among.viewer, &importing))?;
    if counts[0] <= counts[1].min(WINDOW as i64) {
        Ok(Page::cut(walk_viewer(session, among).await?, None, among.limit))
    } else {
        let next = LinkRange { node: among.target.clone(), after: among.after.cloned(), limit: 1 };
        let window_end = links(session, &next, WINDOW - 1).await?.pop();
        Ok(Page::cut(walk_target(session, among, window_end.as_ref()).await?, window_end, among.limit))
    }
}

/// Looks up each of the viewer's few peers in the target's edges.
async fn walk_viewer(session: &mut Session, among: &Among<'_>) -> StoreResult<Vec<Link>> {
    let statement = format!(
        "SELECT {STAMP}, e.actor FROM likestream_edges v FORCE INDEX (PRIMARY) \
         STRAIGHT_JOIN likestream_edges e FORCE INDEX (PRIMARY) \
         ON e.relation = ? AND e.actor = v.target AND e.target = ? \
         WHERE v.relation = ? AND v.actor = ? AND {} ORDER BY e.created_at DESC, e.actor DESC LIMIT ?",
        after_position("actor")
    );
    let query = query(statement).bind_node(among.target).bind_node(among.viewer);
    to_links(&session.rows(query.bind_position(among.after).bind(among.limit as u64 + 1)).await?)
}

/// Looks up each of the target's next actors, down to `end`, in the viewer's edges.
async fn walk_target(session: &mut Session, among: &Among<'_>, end: Option<&Link>) -> StoreResult<Vec<Link>> {
    let statement = format!(
        "SELECT {STAMP}, e.actor FROM likestream_edges e FORCE INDEX (by_target) \
         STRAIGHT_JOIN likestream_edges v FORCE INDEX (PRIMARY) \
         ON v.relation = ? AND v.actor = ? AND v.target = e.actor \
         WHERE e.relation = ? AND e.target = ? AND {} \
         AND (e.created_at > ? OR (e.created_at = ? AND e.actor >= ?)) \
         ORDER BY e.created_at DESC, e.actor DESC LIMIT ?",
        after_position("actor")
    );
    let query = query(statement).bind_node(among.viewer).bind_node(among.target);
    let list_end = Link(Stamp(0), Id::stored(""));
    let query = query.bind_position(among.after).bind_position(end.or(Some(&list_end)));
    to_links(&session.rows(query.bind(among.limit as u64 + 1)).await?)
}
