use axum::Json;
use likestream_common::{Id, Question, Role};
use serde::Serialize;
use utoipa::ToSchema;

use super::extract::{Nothing, Parameters, RequestPath};
use super::schemas::{ActorInPath, RelationInPath, TargetInPath};
use super::{AppState, Reply};
use crate::app::App;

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
pub async fn count_target(app: AppState, path: RequestPath, _: Parameters<Nothing>) -> Reply<Count> {
    count(&app, &path, Role::Target).await
}

/// Count the likes that someone gave, or the accounts that they follow
#[utoipa::path(
    get, path = "/v1/{relation}/actors/{actor}", tag = "counts",
    security(("key" = ["read"]), ("token" = []), ()),
    params(RelationInPath, ActorInPath),
    responses((status = 200, description = "How many targets the actor is linked to.", body = Count)),
)]
pub async fn count_actor(app: AppState, path: RequestPath, _: Parameters<Nothing>) -> Reply<Count> {
    count(&app, &path, Role::Actor).await
}

async fn count(app: &App, path: &RequestPath, role: Role) -> Reply<Count> {
    let node = if path.caller.sees_counts(&path.rule) { path.node(role) } else { path.visible_node(role) }?;
    let id = node.id.clone();
    let answer = app.reader.read(Question { counts: vec![node], pairs: Vec::new() }).await?;
    Ok(Json(Count { id, count: answer.counts[0] }))
}
