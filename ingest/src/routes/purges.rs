use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use likestream_common::mysql::Purge;
use likestream_common::{Node, Role};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::Reply;
use super::schemas::JsonId;
use crate::App;
use crate::body::JsonBody;
use crate::extract::{Nothing, Parameters, check_item_count, find_relation, json_id};
use crate::problem::{Code, Problem};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"nodes": [
    {"relation": "follow", "role": "actor", "id": "ann"}, {"relation": "follow", "role": "target", "id": "ann"}
]}))]
pub struct NewPurge {
    #[schema(min_items = 1, max_items = 1000)]
    nodes: Vec<NodeToPurge>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NodeToPurge {
    relation: String,
    #[schema(inline)]
    role: Role,
    #[schema(value_type = JsonId)]
    id: Value,
}

#[derive(Serialize, ToSchema)]
pub struct Purges {
    /// Up to 25 that are running, oldest first, then the last 25 that were done.
    items: Vec<Purge>,
}

/// Remove every edge of up to 1,000 nodes
///
/// The job is in MySQL before the answer. Edges that are linked after the answer stay.
#[utoipa::path(
    post, path = "/v1/purges", tag = "purges", security(("key" = ["admin"])), request_body = NewPurge,
    responses((
        status = 202, description = "Consumers will run the job.", body = Purge,
        headers(("Location" = String, description = "Where to see its progress.")),
    )),
)]
pub async fn start_purge(
    State(app): State<Arc<App>>,
    _: Parameters<Nothing>,
    JsonBody(body, _share): JsonBody<NewPurge>,
) -> Result<impl IntoResponse, Problem> {
    check_item_count("nodes", body.nodes.len())?;
    if body.nodes.is_empty() {
        return Err(Problem::invalid("nodes is empty; name at least one"));
    }
    let node = |(index, node): (usize, &NodeToPurge)| {
        let rule = find_relation(&format!("nodes[{index}].relation"), &node.relation, &app.relations)?;
        Ok(Node::new(&rule.relation, node.role, &json_id(&format!("nodes[{index}].id"), &node.id)?))
    };
    let nodes = body.nodes.iter().enumerate().map(node).collect::<Result<Vec<_>, Problem>>()?;
    let purge = app.graph.start_purge(&nodes).await?;
    Ok((StatusCode::ACCEPTED, [(LOCATION, format!("/v1/purges/{}", purge.id))], Json(purge)))
}

/// List recent purges
#[utoipa::path(
    get, path = "/v1/purges", tag = "purges", security(("key" = ["admin"])),
    responses((status = 200, description = "Running and recent purges.", body = Purges)),
)]
pub async fn list_purges(State(app): State<Arc<App>>, _: Parameters<Nothing>) -> Reply<Purges> {
    Ok(Json(Purges { items: app.graph.recent_purges().await? }))
}

/// Show a purge's progress
///
/// It is `done` only when every removal is in MySQL, and is kept for at least 7 days after that.
#[utoipa::path(
    get, path = "/v1/purges/{id}", tag = "purges", security(("key" = ["admin"])),
    params(("id" = String, Path, description = "From the reply that accepted the purge.")),
    responses((status = 200, description = "Its state.", body = Purge)),
)]
pub async fn get_purge(
    State(app): State<Arc<App>>,
    id: Result<Path<String>, PathRejection>,
    _: Parameters<Nothing>,
) -> Reply<Purge> {
    let unknown = || Problem::new(Code::NotFound, "there is no purge with this id");
    let Path(id) = id.map_err(|_| unknown())?;
    app.graph.purge(&id).await?.map(Json).ok_or_else(unknown)
}
