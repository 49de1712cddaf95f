use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use likestream_common::mysql::DeadLetter;
use likestream_common::redis::CachedNode;
use likestream_common::status::Status;
use likestream_common::{Node, Relation, Role};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Reply;
use crate::App;
use crate::extract::{Nothing, Parameters, parse_id};

#[derive(Serialize, ToSchema)]
pub struct DeadLetters {
    items: Vec<DeadLetter>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Search {
    #[param(example = "17", min_length = 1, max_length = 255)]
    id: String,
}

#[derive(Serialize, ToSchema)]
pub struct ComparedNodes {
    /// One for each role in each relation.
    items: Vec<ComparedNode>,
}

#[derive(Serialize, ToSchema)]
struct ComparedNode {
    #[schema(value_type = String)]
    relation: Relation,
    #[schema(inline)]
    role: Role,
    /// Null if it is not cached.
    #[schema(required)]
    redis_count: Option<i64>,
    mysql_count: i64,
    /// False while the node has recent changes, which may not be in MySQL yet.
    settled: bool,
}

/// Show the backlog, and what is wrong
///
/// The same as `likestream status --json`.
#[utoipa::path(
    get, path = "/v1/status", tag = "operations", security(("key" = ["admin"])),
    responses((status = 200, description = "The state of every partition.", body = Status)),
)]
pub async fn get_status(State(app): State<Arc<App>>, _: Parameters<Nothing>) -> Reply<Status> {
    Ok(Json(app.graph.status().await?))
}

/// List the first 200 dead letters
///
/// `likestream dead-letters` lists them all.
#[utoipa::path(
    get, path = "/v1/status/dead-letters", tag = "operations", security(("key" = ["admin"])),
    responses((status = 200, description = "Entries that could not be committed.", body = DeadLetters)),
)]
pub async fn list_dead_letters(State(app): State<Arc<App>>, _: Parameters<Nothing>) -> Reply<DeadLetters> {
    Ok(Json(DeadLetters { items: app.graph.dead_letters().await? }))
}

/// Show an id's counts in Redis beside those in MySQL
#[utoipa::path(
    get, path = "/v1/status/nodes", tag = "operations", security(("key" = ["admin"])), params(Search),
    responses((status = 200, description = "Its nodes.", body = ComparedNodes)),
)]
pub async fn compare_nodes(
    State(app): State<Arc<App>>,
    Parameters(search): Parameters<Search>,
) -> Reply<ComparedNodes> {
    let (id, rules) = (parse_id("id", &search.id)?, app.relations.rules());
    let nodes: Vec<Node> =
        rules.iter().flat_map(|rule| Role::BOTH.map(|role| Node::new(&rule.relation, role, &id))).collect();
    let counts = app.graph.compare(&nodes).await?;
    let item =
        |(Node { relation, role, .. }, (cached, mysql_count)): (Node, (CachedNode, i64))| ComparedNode {
            relation,
            role,
            redis_count: cached.count.and_then(|count| count.parse().ok()),
            mysql_count,
            settled: cached.is_settled,
        };
    Ok(Json(ComparedNodes { items: nodes.into_iter().zip(counts).map(item).collect() }))
}
