//! Comparing `likestream_counts` with the edges, a few nodes at a time, while consumers go on.

use std::collections::BTreeMap;

use super::Session;
use super::session::{Query, column};
use super::sql::query;
use crate::{Id, Node, Relation, Role, StoreResult};

const NODES_PER_STEP: usize = 1000;

#[derive(Debug)]
pub struct WrongCount {
    pub node: Node,
    pub stored: i64,
    pub edges: i64,
}

/// A walk over every node that has edges or a count row, whatever relations are configured.
#[derive(Default)]
pub struct CountCheck {
    /// The last node that was compared.
    position: Option<Node>,
    is_at_end_of_role: bool,
    pub nodes_checked: u64,
}

impl CountCheck {
    /// The wrong counts among the next nodes; `None` after the last.
    pub async fn step(&mut self, session: &mut Session) -> StoreResult<Option<Vec<WrongCount>>> {
        let Some(start) = self.next_start(session).await? else { return Ok(None) };
        let own = start.role.as_str();
        let counted = query(format!(
            "SELECT {own}, COUNT(*) FROM likestream_edges FORCE INDEX (by_{own}) WHERE relation = ? AND {own} > ? \
             GROUP BY {own} ORDER BY {own} LIMIT {NODES_PER_STEP}"
        ));
        let stored = query(format!(
            "SELECT id, count FROM likestream_counts WHERE role = '{own}' AND relation = ? AND id > ? \
             ORDER BY id LIMIT {NODES_PER_STEP}"
        ));
        // One snapshot for both, or a commit in between would look like a difference.
        session.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION READ ONLY").await?;
        let counted = session.numbers_by_id(counted, &start).await?;
        let stored = session.numbers_by_id(stored, &start).await?;
        session.commit().await?;

        // Beyond the end of a full page, the other side may hold nodes that this one has not reached.
        let full_pages = [&counted, &stored].into_iter().filter(|page| page.len() == NODES_PER_STEP);
        let end = full_pages.filter_map(|page| page.keys().last()).min();
        let ids = counted.keys().chain(stored.keys().filter(|id| !counted.contains_key(id)));
        let mut wrong = Vec::new();
        for id in ids.filter(|id| end.is_none_or(|end| *id <= end)) {
            self.nodes_checked += 1;
            if stored.get(id) != counted.get(id) {
                let [stored, edges] = [&stored, &counted].map(|page| page.get(id).copied().unwrap_or(0));
                wrong.push(WrongCount { node: Node::new(&start.relation, start.role, id), stored, edges });
            }
        }
        self.is_at_end_of_role = end.is_none();
        self.position = Some(Node { id: end.cloned().unwrap_or(start.id), ..start });
        Ok(Some(wrong))
    }

    async fn next_start(&self, session: &mut Session) -> StoreResult<Option<Node>> {
        let first_of = |relation: &Relation, role| Node::new(relation, role, &Id::stored(""));
        let done = match &self.position {
            Some(node) if !self.is_at_end_of_role => return Ok(Some(node.clone())),
            Some(node) if node.role == Role::Actor => {
                return Ok(Some(first_of(&node.relation, Role::Target)));
            }
            Some(node) => node.relation.as_str(),
            None => "",
        };
        let statement = "SELECT MIN(relation) FROM (\
             (SELECT relation FROM likestream_edges WHERE relation > ? ORDER BY relation LIMIT 1) UNION ALL \
             (SELECT relation FROM likestream_counts WHERE relation > ? ORDER BY relation LIMIT 1)) next_relations";
        let next: Option<String> = session.value(sqlx::query(statement).bind(done).bind(done)).await?;
        Ok(next.map(|relation| first_of(&Relation::stored(&relation), Role::Actor)))
    }
}

impl Session {
    /// Sets counts to the number of their edges, and asks for a recovery to discard what is cached.
    pub async fn mend_counts(&mut self, wrong: &[WrongCount]) -> StoreResult<()> {
        let mut nodes: Vec<(Node, i64)> = wrong.iter().map(|wrong| (wrong.node.clone(), 0)).collect();
        nodes.sort();
        self.begin().await?;
        // Adding 0 locks the rows. A consumer that has changed one has then committed its edges too,
        // and one that has not will add its change afterwards. So no relation needs to be closed.
        self.add_to_counts(&nodes).await?;
        let stored = self.counts(&nodes.iter().map(|(node, _)| node).collect::<Vec<_>>()).await?;
        for ((node, correction), stored) in nodes.iter_mut().zip(stored) {
            let own = node.role.as_str();
            let count =
                query(format!("SELECT COUNT(*) FROM likestream_edges WHERE relation = ? AND {own} = ?"));
            *correction =
                self.value::<i64>(count.bind(node.relation.as_str()).bind(node.id.as_str())).await? - stored;
        }
        self.add_to_counts(&nodes).await?;
        self.want_recovery().await?;
        self.commit().await
    }

    async fn numbers_by_id(&mut self, query: Query<'_>, after: &Node) -> StoreResult<BTreeMap<Id, i64>> {
        let rows = self.rows(query.bind(after.relation.as_str()).bind(after.id.as_str())).await?;
        rows.iter().map(|row| Ok((Id::stored(column(row, 0)?), column(row, 1)?))).collect()
    }
}
