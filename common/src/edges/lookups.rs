//! Reading many counts and edges at once.

use foldhash::HashMap;

use super::Session;
use super::session::column;
use super::sql::{IS_READ_ONLY, ROWS_PER_STATEMENT, SAME_NODE, SAME_PAIR, STAMP, json, json_table, query};
use crate::{Id, Link, Node, Pair, Role, Stamp, StoreResult};

impl Session {
    /// The count of each node, in order. Every load starts here, so this also checks that we ask the primary.
    pub async fn counts(&mut self, nodes: &[&Node]) -> StoreResult<Vec<i64>> {
        let mut counts = vec![0; nodes.len()];
        for (nodes, counts) in nodes.chunks(ROWS_PER_STATEMENT).zip(counts.chunks_mut(ROWS_PER_STATEMENT)) {
            let table = json_table("role", "id");
            let statement = format!(
                "SELECT CAST(j.n AS SIGNED), c.count FROM {table} STRAIGHT_JOIN likestream_counts c ON {SAME_NODE} \
                 UNION ALL SELECT 0, {IS_READ_ONLY}"
            );
            let keys = json(nodes.iter().map(|node| (&node.relation, node.role, &node.id)));
            for row in self.rows(query(statement).bind(keys)).await? {
                match column::<i64>(&row, 0)? as usize {
                    0 => self.refuse_if_read_only(column(&row, 1)?)?,
                    place => counts[place - 1] = column(&row, 1)?,
                }
            }
        }
        Ok(counts)
    }

    /// When each pair was linked, in order; `None` if it is not.
    pub async fn edges(&mut self, pairs: &[&Pair]) -> StoreResult<Vec<Option<Stamp>>> {
        let mut stamps = vec![None; pairs.len()];
        for (pairs, stamps) in pairs.chunks(ROWS_PER_STATEMENT).zip(stamps.chunks_mut(ROWS_PER_STATEMENT)) {
            let table = json_table("actor", "target");
            let statement = format!(
                "SELECT j.n, {STAMP} FROM {table} STRAIGHT_JOIN likestream_edges e FORCE INDEX (PRIMARY) ON {SAME_PAIR}"
            );
            let keys = json(pairs.iter().map(|pair| (&pair.relation, &pair.actor, &pair.target)));
            for row in self.rows(query(statement).bind(keys)).await? {
                stamps[column::<u64>(&row, 0)? as usize - 1] = Some(Stamp(column(&row, 1)?));
            }
        }
        Ok(stamps)
    }

    /// All links of nodes that are known to be small. A role whose nodes turn out to have more than
    /// `max_rows` in all is left out.
    pub async fn whole_sets(
        &mut self,
        nodes: &[&Node],
        max_rows: usize,
    ) -> StoreResult<HashMap<Node, Vec<Link>>> {
        let mut sets = HashMap::default();
        for role in Role::BOTH {
            let nodes: Vec<&Node> = nodes.iter().copied().filter(|node| node.role == role).collect();
            if nodes.is_empty() {
                continue;
            }
            let (own, peer, table) = (role.as_str(), role.opposite().as_str(), json_table("role", "id"));
            let statement = format!(
                "SELECT j.n, {STAMP}, e.{peer} FROM {table} STRAIGHT_JOIN likestream_edges e FORCE INDEX (by_{own}) \
                 ON e.relation = j.relation AND e.{own} = j.id LIMIT ?"
            );
            let keys = json(nodes.iter().map(|node| (&node.relation, node.role, &node.id)));
            let rows = self.rows(query(statement).bind(keys).bind(max_rows as u64 + 1)).await?;
            if rows.len() > max_rows {
                continue;
            }
            let mut links = vec![Vec::new(); nodes.len()];
            for row in rows {
                let link = Link(Stamp(column(&row, 1)?), Id::stored(column(&row, 2)?));
                links[column::<u64>(&row, 0)? as usize - 1].push(link);
            }
            sets.extend(nodes.into_iter().cloned().zip(links));
        }
        Ok(sets)
    }
}
