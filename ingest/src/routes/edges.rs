use axum::Json;
use axum::http::header::IF_NONE_MATCH;
use axum::http::{HeaderMap, StatusCode};
use likestream_common::cache::Accepted;
use likestream_common::{Change, Durability, PairState, Question, RelationRule, Role, Stamp, StoreResult};
use serde::Serialize;
use utoipa::ToSchema;

use super::body::NoBody;
use super::extract::{Nothing, Parameters, RequestPath};
use super::schemas::{
    ActorInPath, AnyWriteResult, QueuedWrite, RelationInPath, TargetInPath, WriteOptions, WriteResult,
    status_of,
};
use super::{AppState, Reply, WriteReply};
use crate::app::App;
use crate::problem::{Code, Problem};

#[derive(Serialize, ToSchema)]
#[schema(example = json!({"linked": true, "created_at": "2026-01-02T03:04:05.678901Z"}))]
pub struct Edge {
    linked: bool,
    /// When the edge was linked; null when it is not, and while a queued write of it waits.
    #[schema(required, format = DateTime)]
    created_at: Option<String>,
}

/// Like or follow
///
/// Safe to repeat: a repeat answers `changed: false` and keeps the first `created_at`.
#[utoipa::path(
    put, path = "/v1/{relation}/actors/{actor}/targets/{target}", tag = "edges",
    security(("key" = ["write"]), ("token" = [])),
    params(
        RelationInPath, ActorInPath, TargetInPath, WriteOptions,
        ("If-None-Match" = Option<String>, Header, nullable = false, pattern = r"^\*$",
            description = "`*` refuses a repeat with 412."),
    ),
    responses(
        (status = 200, description = "The edge is linked.", body = WriteResult),
        (status = 202, description = "Only with `durability=queued`: it will be.", body = QueuedWrite),
    ),
)]
pub async fn put_edge(
    app: AppState,
    path: RequestPath,
    Parameters(options): Parameters<WriteOptions>,
    headers: HeaderMap,
    _: NoBody,
) -> WriteReply<AnyWriteResult> {
    let refuses_repeat = match headers.get(IF_NONE_MATCH) {
        Some(value) if value != "*" => {
            return Err(Problem::invalid("the header If-None-Match can only be `*`"));
        }
        value => value.is_some(),
    };
    if refuses_repeat && options.durability == Durability::Queued {
        let detail = "If-None-Match cannot go with durability=queued, which may not know the edge's state";
        return Err(Problem::invalid(detail));
    }
    let (change, accepted) = write_one(&app, &path, true, &options).await?;
    if refuses_repeat && accepted.written().is_some_and(|written| !written.changed) {
        return Err(Problem::new(Code::AlreadyLinked, "the edge exists already, and If-None-Match is `*`"));
    }
    Ok(reply_to_one(&path, &change, accepted))
}

/// Unlike or unfollow
///
/// Safe to repeat: a repeat answers `changed: false`.
#[utoipa::path(
    delete, path = "/v1/{relation}/actors/{actor}/targets/{target}", tag = "edges",
    security(("key" = ["write"]), ("token" = [])),
    params(RelationInPath, ActorInPath, TargetInPath, WriteOptions),
    responses(
        (status = 200, description = "The edge is not linked.", body = WriteResult),
        (status = 202, description = "Only with `durability=queued`: it will not be.", body = QueuedWrite),
    ),
)]
pub async fn delete_edge(
    app: AppState,
    path: RequestPath,
    Parameters(options): Parameters<WriteOptions>,
    headers: HeaderMap,
    _: NoBody,
) -> WriteReply<AnyWriteResult> {
    refuse_condition(&headers)?;
    let (change, accepted) = write_one(&app, &path, false, &options).await?;
    Ok(reply_to_one(&path, &change, accepted))
}

/// Is it linked?
#[utoipa::path(
    get, path = "/v1/{relation}/actors/{actor}/targets/{target}", tag = "edges",
    security(("key" = ["read"]), ("token" = [])),
    params(RelationInPath, ActorInPath, TargetInPath),
    responses((status = 200, description = "The state of the edge.", body = Edge)),
)]
pub async fn get_edge(app: AppState, path: RequestPath, _: Parameters<Nothing>) -> Reply<Edge> {
    let pairs = vec![(path.visible_node(Role::Actor)?, vec![path.pair()?.target])];
    let question = Question { counts: Vec::new(), pairs };
    let PairState { linked, created_at } = app.reader.read(question).await?.pairs[0][0];
    Ok(Json(Edge { linked, created_at: created_at.map(Stamp::to_rfc3339) }))
}

async fn write_one(
    app: &App,
    path: &RequestPath,
    linked: bool,
    options: &WriteOptions,
) -> Result<(Change, Accepted), Problem> {
    let change = Change { pair: path.pair()?, linked };
    path.caller.check_writes_as(&change.pair.actor)?;
    check_self_link(&path.rule, &change)?;
    let accepted = write_changes(app, std::slice::from_ref(&change), options).await?[0];
    Ok((change, accepted))
}

fn reply_to_one(
    path: &RequestPath,
    change: &Change,
    accepted: Accepted,
) -> (StatusCode, Json<AnyWriteResult>) {
    (status_of(&[accepted]), Json(AnyWriteResult::new(change, accepted, path.caller.sees_counts(&path.rule))))
}

/// For `durability=committed`, returns only once the resulting states are in MySQL.
pub async fn write_changes(
    app: &App,
    changes: &[Change],
    options: &WriteOptions,
) -> StoreResult<Vec<Accepted>> {
    if let Some(limiter) = &app.rate_limiter {
        // Boxed, because every request's future is as large as its largest step.
        Box::pin(limiter.admit(changes)).await?;
    }
    match app.queue_gate.grant(options.durability) {
        Durability::Committed => Box::pin(app.commits.write_and_wait(&app.writer, changes)).await,
        durability => app.writer.write(changes, durability).await,
    }
}

/// Unlinking is always allowed, so that an edge from before the rule can be removed.
pub fn check_self_link(rule: &RelationRule, change: &Change) -> Result<(), Problem> {
    if change.linked && !rule.allows_self_links && change.pair.actor == change.pair.target {
        let detail = format!("target is the actor itself, which `{}` does not allow", rule.relation);
        return Err(Problem::new(Code::SelfLink, detail));
    }
    Ok(())
}

/// Ignoring the header would let the caller believe that a repeat is refused.
pub fn refuse_condition(headers: &HeaderMap) -> Result<(), Problem> {
    if headers.contains_key(IF_NONE_MATCH) {
        return Err(Problem::invalid("the header If-None-Match works only on the PUT of one edge"));
    }
    Ok(())
}
