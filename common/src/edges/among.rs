//! A target's actors that some viewer is linked to, such as "liked by people you follow".

use super::Session;
use super::lists::to_links;
use super::sql::{STAMP, after_position, bind_position, query};
use crate::{Link, Node, Page, StoreResult};

/// The most edges of either side that one request looks at.
const WINDOW: usize = 5000;

pub struct Among<'a> {
    pub target: &'a Node,
    /// An actor node, whose targets are the actors to keep.
    pub viewer: &'a Node,
    pub after: Option<&'a Link>,
    pub limit: usize,
}

impl Session {
    pub async fn among(&mut self, among: &Among<'_>) -> StoreResult<Page> {
        let counts = self.counts(&[among.viewer, among.target]).await?;
        if counts[0] <= counts[1].min(WINDOW as i64) {
            Ok(Page::cut(self.walk_viewer(among).await?, None, among.limit))
        } else {
            let window_end = self.links_skipping(among.target, among.after, WINDOW - 1, 1).await?.pop();
            Ok(Page::cut(self.walk_target(among, window_end.as_ref()).await?, window_end, among.limit))
        }
    }

    /// Looks up each of the viewer's few peers in the target's edges.
    async fn walk_viewer(&mut self, among: &Among<'_>) -> StoreResult<Vec<Link>> {
        let statement = format!(
            "SELECT {STAMP}, e.actor FROM likestream_edges v FORCE INDEX (PRIMARY) \
             STRAIGHT_JOIN likestream_edges e FORCE INDEX (PRIMARY) \
             ON e.relation = ? AND e.actor = v.target AND e.target = ? \
             WHERE v.relation = ? AND v.actor = ? AND {} ORDER BY e.created_at DESC, e.actor DESC LIMIT ?",
            after_position("actor")
        );
        let query = query(statement)
            .bind(among.target.relation.as_str())
            .bind(among.target.id.as_str())
            .bind(among.viewer.relation.as_str())
            .bind(among.viewer.id.as_str());
        to_links(&self.rows(bind_position(query, among.after).bind(among.limit as u64 + 1)).await?)
    }

    /// Looks up each of the target's next actors, down to `window_end`, in the viewer's edges.
    async fn walk_target(&mut self, among: &Among<'_>, window_end: Option<&Link>) -> StoreResult<Vec<Link>> {
        let statement = format!(
            "SELECT {STAMP}, e.actor FROM likestream_edges e FORCE INDEX (by_target) \
             STRAIGHT_JOIN likestream_edges v FORCE INDEX (PRIMARY) \
             ON v.relation = ? AND v.actor = ? AND v.target = e.actor \
             WHERE e.relation = ? AND e.target = ? AND {} \
             AND (e.created_at > ? OR (e.created_at = ? AND e.actor >= ?)) \
             ORDER BY e.created_at DESC, e.actor DESC LIMIT ?",
            after_position("actor")
        );
        let query = query(statement)
            .bind(among.viewer.relation.as_str())
            .bind(among.viewer.id.as_str())
            .bind(among.target.relation.as_str())
            .bind(among.target.id.as_str());
        let list_end = Link(crate::Stamp(0), crate::Id::stored(""));
        let query = bind_position(bind_position(query, among.after), Some(window_end.unwrap_or(&list_end)));
        to_links(&self.rows(query.bind(among.limit as u64 + 1)).await?)
    }
}
