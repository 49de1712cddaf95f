//! Writing a collapsed batch, inside the caller's transaction.

use std::collections::BTreeMap;

use super::Session;
use super::sql::{ROWS_PER_STATEMENT, SAME_NODE, SAME_PAIR, json, json_table, query};
use crate::{LastChange, Node, Pair, Role, Stamp, StoreResult};

pub type FinalState = BTreeMap<Pair, LastChange>;

/// A pair's `created_at` in MySQL, and what it is to be. `None` means no row.
#[derive(Clone, Debug)]
pub struct RowChange {
    pub pair: Pair,
    pub from: Option<Stamp>,
    pub to: Option<Stamp>,
}

#[derive(Debug, Default)]
pub struct RowsWritten {
    pub edges: usize,
    pub counts: usize,
    pub changes: usize,
}

impl Session {
    /// The caller must hold the locks of the pairs' partitions, and should commit next.
    pub async fn apply(&mut self, batch: &FinalState) -> StoreResult<RowsWritten> {
        let existing = self.edges(&batch.keys().collect::<Vec<_>>()).await?;
        let change = |((pair, last), from): ((&Pair, &LastChange), _)| RowChange {
            pair: pair.clone(),
            from,
            to: last.created_at(),
        };
        let changes: Vec<RowChange> = batch.iter().zip(existing).map(change).collect();
        let written = self.write_rows(&changes).await?;
        let flips = batch.iter().zip(&changes).filter(|(_, row)| row.from.is_some() != row.to.is_some());
        let mut flips: Vec<_> = flips.map(|(flip, _)| flip).collect();
        flips.sort_by_key(|(_, change)| change.stamp);
        Ok(RowsWritten { changes: self.log_changes(&flips).await?, ..written })
    }

    /// Nothing else may change these pairs meanwhile.
    pub async fn write_rows(&mut self, changes: &[RowChange]) -> StoreResult<RowsWritten> {
        let (mut linked, mut unlinked) = (Vec::new(), Vec::new());
        // Counts follow the rows that really change, never the events, so they cannot drift.
        let mut deltas = BTreeMap::<Node, i64>::new();
        for RowChange { pair, from, to } in changes.iter().filter(|change| change.from != change.to) {
            match to {
                Some(stamp) => linked.push((pair, *stamp)),
                None => unlinked.push(pair),
            }
            let delta = i64::from(to.is_some()) - i64::from(from.is_some());
            for role in Role::BOTH {
                *deltas.entry(pair.node(role)).or_default() += delta;
            }
        }
        self.delete_edges(&unlinked).await?;
        self.upsert_edges(&linked).await?;
        // Last and in key order: other consumers want the same rows, and hold them until they commit.
        let deltas: Vec<(Node, i64)> = deltas.into_iter().filter(|(_, delta)| *delta != 0).collect();
        self.add_to_counts(&deltas).await?;
        Ok(RowsWritten { edges: linked.len() + unlinked.len(), counts: deltas.len(), changes: 0 })
    }

    async fn upsert_edges(&mut self, edges: &[(&Pair, Stamp)]) -> StoreResult<()> {
        for edges in edges.chunks(ROWS_PER_STATEMENT) {
            let time = "TIMESTAMPADD(MICROSECOND, j.number, TIMESTAMP '1970-01-01 00:00:00.000000')";
            let statement = format!(
                "INSERT INTO likestream_edges (relation, actor, target, created_at) \
                 SELECT j.relation, j.actor, j.target, {time} FROM {} ON DUPLICATE KEY UPDATE created_at = {time}",
                json_table("actor", "target")
            );
            let rows =
                json(edges.iter().map(|(pair, stamp)| (&pair.relation, &pair.actor, &pair.target, stamp)));
            self.execute(query(statement).bind(rows)).await?;
        }
        Ok(())
    }

    async fn delete_edges(&mut self, pairs: &[&Pair]) -> StoreResult<()> {
        for pairs in pairs.chunks(ROWS_PER_STATEMENT) {
            let table = json_table("actor", "target");
            let statement = format!(
                "DELETE e FROM {table} STRAIGHT_JOIN likestream_edges e FORCE INDEX (PRIMARY) ON {SAME_PAIR}"
            );
            let rows = json(pairs.iter().map(|pair| (&pair.relation, &pair.actor, &pair.target)));
            self.execute(query(statement).bind(rows)).await?;
        }
        Ok(())
    }

    /// Also deletes a count that reaches 0.
    pub(super) async fn add_to_counts(&mut self, deltas: &[(Node, i64)]) -> StoreResult<()> {
        let table = json_table("role", "id");
        for deltas in deltas.chunks(ROWS_PER_STATEMENT) {
            let statement = format!(
                "INSERT INTO likestream_counts (relation, role, id, count) SELECT j.relation, j.role, j.id, j.number \
                 FROM {table} ON DUPLICATE KEY UPDATE count = likestream_counts.count + j.number"
            );
            let rows = json(deltas.iter().map(|(node, delta)| (&node.relation, node.role, &node.id, delta)));
            self.execute(query(statement).bind(rows)).await?;

            let fallen: Vec<&Node> =
                deltas.iter().filter(|(_, delta)| *delta <= 0).map(|(node, _)| node).collect();
            if !fallen.is_empty() {
                let statement = format!(
                    "DELETE c FROM {table} STRAIGHT_JOIN likestream_counts c ON {SAME_NODE} WHERE c.count = 0"
                );
                let rows = json(fallen.iter().map(|node| (&node.relation, node.role, &node.id)));
                self.execute(query(statement).bind(rows)).await?;
            }
        }
        Ok(())
    }
}
