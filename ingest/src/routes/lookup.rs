use axum::Json;
use likestream_common::{Id, Node, Question, Role};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::body::JsonBody;
use super::extract::{Nothing, Parameters, RequestPath, check_item_count};
use super::schemas::{JsonId, RelationInPath};
use super::{AppState, Reply};
use crate::ids::json_id;
use crate::problem::Problem;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"actor": "ann", "targets": ["17", "18"]}))]
pub struct Lookup {
    /// Who is looking. Without it, only counts are given.
    #[schema(value_type = Option<JsonId>)]
    actor: Option<Value>,
    #[schema(value_type = Vec<JsonId>, max_items = 1000)]
    targets: Vec<Value>,
    /// Also tell whether each target is linked to the actor ("follows you"). Needs `actor`.
    reverse: Option<bool>,
    /// Answer while one store is down. Without MySQL, what the cache cannot decide is null. Without Redis,
    /// the answer comes from MySQL and is marked `stale`.
    best_effort: Option<bool>,
}

#[derive(Serialize, ToSchema)]
#[schema(example = json!({"targets": [{"id": "17", "count": 41, "linked": true}, {"id": "18", "count": 0, "linked": false}]}))]
pub struct LookupResults {
    /// In the order asked, repeats included.
    targets: Vec<LookupResult>,
    /// Only with `best_effort`, and only if true: the answer may lack the latest writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    stale: Option<bool>,
}

/// A value is null only with `best_effort`.
#[derive(Serialize, ToSchema)]
struct LookupResult {
    #[schema(value_type = String)]
    id: Id,
    /// Left out for a token, unless the relation is public.
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<Option<i64>>,
    /// Whether the actor is linked to this target. Only with `actor`.
    #[serde(skip_serializing_if = "Option::is_none")]
    linked: Option<Option<bool>>,
    /// Whether this target is linked to the actor. Only with `reverse`.
    #[serde(skip_serializing_if = "Option::is_none")]
    linked_back: Option<Option<bool>>,
}

/// Look up a feed page
///
/// Counts, and "did I like it", for up to 1,000 targets in one call.
#[utoipa::path(
    post, path = "/v1/{relation}/lookup", tag = "counts",
    security(("key" = ["read"]), ("token" = []), ()),
    params(RelationInPath), request_body = Lookup,
    responses((status = 200, description = "One result for each target.", body = LookupResults)),
)]
pub async fn look_up_targets(
    app: AppState,
    path: RequestPath,
    _: Parameters<Nothing>,
    JsonBody(lookup, _share): JsonBody<Lookup>,
) -> Reply<LookupResults> {
    check_item_count("targets", lookup.targets.len())?;
    let relation = &path.rule.relation;
    let targets = parse_targets(&lookup.targets)?;
    let actor = lookup.actor.map(|actor| json_id("actor", &actor)).transpose()?;
    // "Follows you" is in the actor's own set of followers, so it takes one set, not one for each target.
    let roles: &[Role] = match (&actor, lookup.reverse.unwrap_or(false)) {
        (None, true) => return Err(Problem::invalid("reverse needs an actor")),
        (_, true) => &Role::BOTH,
        (_, false) => &[Role::Actor],
    };
    let sets: Vec<Node> =
        actor.iter().flat_map(|actor| roles.iter().map(|&role| Node::new(relation, role, actor))).collect();
    sets.iter().try_for_each(|node| path.caller.check_sees_edges(&path.rule, node))?;
    if sets.is_empty() {
        path.caller.check_sees_counts(&path.rule)?;
    }
    if targets.is_empty() {
        return Ok(Json(LookupResults { targets: Vec::new(), stale: None }));
    }
    let counted = if path.caller.sees_counts(&path.rule) { &targets[..] } else { &[] };
    let question = Question {
        counts: counted.iter().map(|target| Node::new(relation, Role::Target, target)).collect(),
        pairs: sets.into_iter().map(|node| (node, targets.clone())).collect(),
    };
    let answer = match lookup.best_effort {
        Some(true) => Box::pin(app.reader.read_best_effort(question)).await?,
        _ => app.reader.read(question).await?.into(),
    };
    let results = targets.into_iter().enumerate().map(|(index, id)| {
        let is_linked = |set: usize| answer.pairs.get(set).map(|pairs| pairs[index].map(|pair| pair.linked));
        LookupResult {
            id,
            count: answer.counts.get(index).copied(),
            linked: is_linked(0),
            linked_back: is_linked(1),
        }
    });
    Ok(Json(LookupResults { targets: results.collect(), stale: answer.is_stale.then_some(true) }))
}

fn parse_targets(values: &[Value]) -> Result<Vec<Id>, Problem> {
    let target = |(index, value)| {
        json_id("it", value)
            .map_err(|problem| Problem::new(problem.kind, format!("targets[{index}]: {}", problem.detail)))
    };
    values.iter().enumerate().map(target).collect()
}
