//! Comparing `likestream_counts` with the edges, a few nodes at a time, while consumers go on.

use std::collections::BTreeMap;

use crate::edges::{add_to_counts, look_up};
use crate::model::{Id, Node, Relation, Role, StoreResult};
use crate::store::sql::{Bind, query};
use crate::store::{Database, NamedLock, Query, Session, column, database_row};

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
    pub async fn step(&mut self, database: &Database) -> StoreResult<Option<Vec<WrongCount>>> {
        self.step_in(&mut database.session().await?).await
    }

    async fn step_in(&mut self, session: &mut Session) -> StoreResult<Option<Vec<WrongCount>>> {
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
        let mut snapshot = session.begin_snapshot().await?;
        let counted = numbers_by_id(&mut snapshot, counted.bind_node(&start)).await?;
        let stored = numbers_by_id(&mut snapshot, stored.bind_node(&start)).await?;
        snapshot.commit().await?;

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

/// Sets counts to the number of their edges, and asks for a recovery to discard what is cached.
pub async fn mend_counts(database: &Database, wrong: &[WrongCount]) -> StoreResult<()> {
    database.retry_on_contention(|mut session| async move { mend(&mut session, wrong).await }).await
}

/// After MySQL was restored under a running service, one consumer checks every count against its edges.
pub async fn recount_if_wanted(database: &Database) -> StoreResult<()> {
    let session = &mut database.session().await?;
    if !database_row::read(session).await?.wants_recount || !session.try_lock(NamedLock::Recount, 0).await? {
        return Ok(());
    }
    let mut check = CountCheck::default();
    let mut mended = 0;
    while let Some(wrong) = check.step_in(session).await? {
        if !wrong.is_empty() {
            mend(session, &wrong).await?;
            mended += wrong.len();
        }
    }
    database_row::want_recount(session, false).await?;
    tracing::info!(nodes = check.nodes_checked, mended, "checked the counts of the restored database");
    session.unlock(NamedLock::Recount).await
}

async fn mend(session: &mut Session, wrong: &[WrongCount]) -> StoreResult<()> {
    let mut nodes: Vec<&Node> = wrong.iter().map(|wrong| &wrong.node).collect();
    nodes.sort();
    let mut corrections: Vec<(Node, i64)> = nodes.iter().map(|&node| (node.clone(), 0)).collect();
    let mut transaction = session.begin().await?;
    // Adding 0 locks the rows. A consumer that has changed one has then committed its edges too,
    // and one that has not will add its change afterwards. So writes can go on.
    add_to_counts(&mut transaction, &corrections).await?;
    let stored = look_up(&mut transaction, &nodes, &[]).await?.counts;
    for ((node, correction), stored) in corrections.iter_mut().zip(stored) {
        let own = node.role.as_str();
        let count = query(format!("SELECT COUNT(*) FROM likestream_edges WHERE relation = ? AND {own} = ?"));
        let edges: Option<i64> = transaction.value(count.bind_node(node)).await?;
        *correction = edges.unwrap_or(0) - stored;
    }
    add_to_counts(&mut transaction, &corrections).await?;
    database_row::want_recovery(&mut transaction).await?;
    transaction.commit().await
}

async fn numbers_by_id(session: &mut Session, query: Query<'_>) -> StoreResult<BTreeMap<Id, i64>> {
    let rows = session.rows(query).await?;
    rows.iter().map(|row| Ok((Id::stored(column(row, 0)?), column(row, 1)?))).collect()
}
