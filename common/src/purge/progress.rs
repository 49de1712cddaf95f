//! Purge jobs, and the nodes that each has yet to clear.

use serde::Serialize;
use sqlx::mysql::MySqlRow;
use utoipa::ToSchema;

use super::Session;
use super::session::column;
use super::sql::{NOW, json, json_table, query};
use crate::settings::BacklogSettings;
use crate::{Id, Link, Node, Relation, Role, Stamp, StoreError, StoreResult};

const MAX_RUNNING: i64 = 10_000;
const KEPT_US: i64 = 7 * 24 * 3600 * 1_000_000;
const SELECT: &str = "SELECT id, cutoff, removed, finished_at FROM likestream_jobs";
const THIS_NODE: &str = "job = ? AND relation = ? AND role = ? AND id = ?";

#[derive(Debug, Serialize, ToSchema)]
pub struct Purge {
    pub id: String,
    pub state: PurgeState,
    /// Edges that are gone from MySQL so far.
    pub removed: i64,
    #[schema(format = DateTime)]
    pub accepted_at: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum PurgeState {
    Running,
    Done,
}

/// What a consumer needs to run a purge.
#[derive(Clone, Debug)]
pub struct PurgeJob {
    pub id: String,
    /// Edges that were linked later stay.
    pub cutoff: Stamp,
    pub limits: BacklogSettings,
}

fn purge(row: &MySqlRow) -> StoreResult<Purge> {
    let is_done = column::<Option<i64>>(row, 3)?.is_some();
    Ok(Purge {
        id: column(row, 0)?,
        state: if is_done { PurgeState::Done } else { PurgeState::Running },
        removed: column(row, 2)?,
        accepted_at: Stamp(column(row, 1)?).to_rfc3339(),
    })
}

impl Session {
    pub(crate) async fn add_purge(&mut self, job: &PurgeJob, nodes: &[Node]) -> StoreResult<()> {
        let running = "SELECT COUNT(*) FROM likestream_jobs WHERE finished_at IS NULL";
        if self.value::<i64>(sqlx::query(running)).await? >= MAX_RUNNING {
            return Err(StoreError::Full);
        }
        self.begin().await?;
        let statement =
            "INSERT INTO likestream_jobs (id, cutoff, max_backlog, max_pinned) VALUES (?, ?, ?, ?)";
        let BacklogSettings { max_backlog, max_pinned } = job.limits;
        self.execute(
            sqlx::query(statement).bind(&job.id).bind(job.cutoff.0).bind(max_backlog).bind(max_pinned),
        )
        .await?;
        let statement = format!(
            "INSERT INTO likestream_job_nodes (job, relation, role, id) SELECT DISTINCT ?, j.relation, j.role, j.id FROM {}",
            json_table("role", "id")
        );
        let rows = json(nodes.iter().map(|node| (&node.relation, node.role, &node.id)));
        self.execute(query(statement).bind(&job.id).bind(rows)).await?;
        self.commit().await
    }

    pub async fn purge(&mut self, id: &str) -> StoreResult<Option<Purge>> {
        self.rows(query(format!("{SELECT} WHERE id = ?")).bind(id)).await?.first().map(purge).transpose()
    }

    /// The oldest running ones, and the last that were finished.
    pub async fn recent_purges(&mut self, each: u32) -> StoreResult<Vec<Purge>> {
        let mut rows = Vec::new();
        for rest in ["IS NULL ORDER BY cutoff", "IS NOT NULL ORDER BY finished_at DESC"] {
            rows.extend(
                self.rows(query(format!("{SELECT} WHERE finished_at {rest} LIMIT ?")).bind(each)).await?,
            );
        }
        rows.iter().map(purge).collect()
    }

    pub async fn oldest_running_purges(&mut self, limit: u32) -> StoreResult<Vec<PurgeJob>> {
        let statement = "SELECT id, cutoff, max_backlog, max_pinned FROM likestream_jobs \
             WHERE finished_at IS NULL ORDER BY cutoff LIMIT ?";
        let job = |row| {
            let limits = BacklogSettings { max_backlog: column(row, 2)?, max_pinned: column(row, 3)? };
            Ok(PurgeJob { id: column(row, 0)?, cutoff: Stamp(column(row, 1)?), limits })
        };
        self.rows(sqlx::query(statement).bind(limit)).await?.iter().map(job).collect()
    }

    pub async fn next_node_to_purge(&mut self, job: &PurgeJob) -> StoreResult<Option<Node>> {
        let statement = "SELECT relation, role, id FROM likestream_job_nodes WHERE job = ? ORDER BY relation, role, id LIMIT 1";
        let node = |row| {
            let role =
                if column::<&str>(row, 1)? == Role::Actor.as_str() { Role::Actor } else { Role::Target };
            Ok(Node { relation: Relation::stored(column(row, 0)?), role, id: Id::stored(column(row, 2)?) })
        };
        self.rows(sqlx::query(statement).bind(&job.id)).await?.first().map(node).transpose()
    }

    /// The node's links that the job is to remove, newest first.
    pub async fn links_to_purge(
        &mut self,
        job: &PurgeJob,
        node: &Node,
        after: Option<&Link>,
        limit: usize,
    ) -> StoreResult<Vec<Link>> {
        let start = Link(Stamp(job.cutoff.0 + 1), Id::stored(""));
        self.links(node, Some(after.unwrap_or(&start)), limit).await
    }

    /// Adds to `removed` what the node has lost since it was last counted, so that no crash miscounts.
    pub async fn note_purged(&mut self, job: &PurgeJob, node: &Node, is_clear: bool) -> StoreResult<()> {
        let of_node = |statement: String| {
            query(statement)
                .bind(&job.id)
                .bind(node.relation.as_str())
                .bind(node.role.as_str())
                .bind(node.id.as_str())
        };
        self.begin().await?;
        let lock = format!("SELECT remaining FROM likestream_job_nodes WHERE {THIS_NODE} FOR UPDATE");
        let before: Option<i64> =
            self.rows(of_node(lock)).await?.first().map_or(Ok(None), |row| column(row, 0))?;
        let remaining = if is_clear { 0 } else { self.count_through(node, job.cutoff).await? };
        self.execute(of_node(match is_clear {
            true => format!("DELETE FROM likestream_job_nodes WHERE {THIS_NODE}"),
            false => format!("UPDATE likestream_job_nodes SET remaining = {remaining} WHERE {THIS_NODE}"),
        }))
        .await?;
        let statement = "UPDATE likestream_jobs SET removed = removed + ? WHERE id = ?";
        self.execute(
            sqlx::query(statement).bind(before.map_or(0, |before| before - remaining)).bind(&job.id),
        )
        .await?;
        self.commit().await
    }

    /// Reads only the edges that are later, which are few.
    async fn count_through(&mut self, node: &Node, cutoff: Stamp) -> StoreResult<i64> {
        let own = node.role.as_str();
        let statement = format!(
            "SELECT GREATEST(0, COALESCE((SELECT count FROM likestream_counts WHERE relation = ? AND role = '{own}' \
             AND id = ?), 0) - COUNT(*)) FROM likestream_edges FORCE INDEX (by_{own}) \
             WHERE relation = ? AND {own} = ? AND created_at > ?"
        );
        let (relation, id) = (node.relation.as_str(), node.id.as_str());
        self.value(query(statement).bind(relation).bind(id).bind(relation).bind(id).bind(cutoff.to_sql()))
            .await
    }

    /// Also forgets a few jobs that ended long ago.
    pub async fn finish_purge(&mut self, job: &PurgeJob) -> StoreResult<()> {
        self.execute(
            query(format!("UPDATE likestream_jobs SET finished_at = {NOW} WHERE id = ?")).bind(&job.id),
        )
        .await?;
        self.execute(query(format!(
            "DELETE FROM likestream_jobs WHERE finished_at < {NOW} - {KEPT_US} LIMIT 100"
        )))
        .await
    }

    pub async fn latest_running_purge(&mut self) -> StoreResult<Stamp> {
        let statement = "SELECT MAX(cutoff) FROM likestream_jobs WHERE finished_at IS NULL";
        Ok(Stamp(self.value::<Option<i64>>(sqlx::query(statement)).await?.unwrap_or(0)))
    }
}
