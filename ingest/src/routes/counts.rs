use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use likestream_common::redis::Question;
use likestream_common::{Id, Role};
use serde::Serialize;
use utoipa::ToSchema;

use super::Reply;
use super::schemas::{ActorInPath, RelationInPath, TargetInPath};
use crate::App;
use crate::extract::{Named, Nothing, Parameters};

#[derive(Serialize, ToSchema)]
#[schema(example = json!({"id": "17", "count": 41}))]
pub struct Count {
    #[schema(value_type = String)]
    id: Id,
    /// 0 for an id that was never seen.
    count: i64,
}

/// Count a post's likes, or an account's followers
#[utoipa::path(
    get, path = "/v1/{relation}/targets/{target}", tag = "counts",
    security(("key" = ["read"]), ("token" = []), ()),
    params(RelationInPath, TargetInPath),
    responses((status = 200, description = "How many actors are linked to the target.", body = Count)),
)]
pub async fn count_target(State(app): State<Arc<App>>, named: Named, _: Parameters<Nothing>) -> Reply<Count> {
    count(&app, &named, Role::Target).await
}

/// Count the likes that someone gave, or the accounts that they follow
#[utoipa::path(
    get, path = "/v1/{relation}/actors/{actor}", tag = "counts",
    security(("key" = ["read"]), ("token" = []), ()),
    params(RelationInPath, ActorInPath),
    responses((status = 200, description = "How many targets the actor is linked to.", body = Count)),
)]
pub async fn count_actor(State(app): State<Arc<App>>, named: Named, _: Parameters<Nothing>) -> Reply<Count> {
    count(&app, &named, Role::Actor).await
}

async fn count(app: &App, named: &Named, role: Role) -> Reply<Count> {
    let node =
        if named.caller.sees_counts(&named.rule) { named.node(role) } else { named.visible_node(role) }?;
    let id = node.id.clone();
    let answer = app.graph.read(Question { counts: vec![node], pairs: Vec::new() }).await?;
    Ok(Json(Count { id, count: answer.counts[0] }))
}
