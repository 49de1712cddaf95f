use axum::Json;
use likestream_common::edges::Among;
use likestream_common::{Id, Link, Node, Relations, Role};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::cursor::List;
use super::extract::{Parameters, RequestPath, find_relation, parse_limit};
use super::schemas::{ActorInPath, RelationInPath, TargetInPath};
use super::{AppState, Reply};
use crate::access::Caller;
use crate::app::App;
use crate::ids::parse_id;
use crate::problem::{Code, Problem};

const DEFAULT_LIMIT: usize = 50;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct PageOptions {
    /// The most items in the page.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000, default = 50)]
    limit: Option<String>,
    /// The `next_cursor` of the page before. It never expires.
    cursor: Option<String>,
    #[param(ignore)]
    among: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(example = json!({"items": [{"id": "bo", "created_at": "2026-01-02T03:04:05.678901Z"}], "next_cursor": null}))]
pub struct Page {
    /// Newest first.
    items: Vec<PageItem>,
    /// Only null ends the list: a page may be short, or even empty, and still have a cursor.
    #[schema(required)]
    next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct PageItem {
    #[schema(value_type = String)]
    id: Id,
    #[schema(format = DateTime)]
    created_at: String,
}

/// List who likes a post, or an account's followers
///
/// An edge that exists throughout a walk appears exactly once.
#[utoipa::path(
    get, path = "/v1/{relation}/targets/{target}/actors", tag = "lists",
    security(("key" = ["read"]), ("token" = [])),
    params(
        RelationInPath, TargetInPath, PageOptions,
        ("among" = Option<String>, Query, example = "follow:ann", pattern = "^[a-z][a-z0-9_]{0,31}:.+$",
            description = "`follow:ann` keeps only the actors that `ann` follows. This read may trail by the flush."),
    ),
    responses((status = 200, description = "A page of actors.", body = Page)),
)]
pub async fn list_actors(
    app: AppState,
    path: RequestPath,
    Parameters(options): Parameters<PageOptions>,
) -> Reply<Page> {
    let viewer =
        options.among.as_deref().map(|among| parse_among(among, &app.relations, &path.caller)).transpose()?;
    page(&app, List { node: &path.visible_node(Role::Target)?, viewer: viewer.as_ref() }, &options).await
}

/// List what someone likes, or whom they follow
///
/// An edge that exists throughout a walk appears exactly once.
#[utoipa::path(
    get, path = "/v1/{relation}/actors/{actor}/targets", tag = "lists",
    security(("key" = ["read"]), ("token" = [])),
    params(RelationInPath, ActorInPath, PageOptions),
    responses((status = 200, description = "A page of targets.", body = Page)),
)]
pub async fn list_targets(
    app: AppState,
    path: RequestPath,
    Parameters(options): Parameters<PageOptions>,
) -> Reply<Page> {
    if options.among.is_some() {
        return Err(Problem::invalid("among works only on a target's list of actors"));
    }
    page(&app, List { node: &path.visible_node(Role::Actor)?, viewer: None }, &options).await
}

async fn page(app: &App, list: List<'_>, options: &PageOptions) -> Reply<Page> {
    let limit = options.limit.as_deref().map_or(Ok(DEFAULT_LIMIT), parse_limit)?;
    let bad_cursor = || Problem::new(Code::InvalidCursor, "cursor is damaged, or belongs to another list");
    let after =
        options.cursor.as_deref().map(|cursor| list.decode(cursor).ok_or_else(bad_cursor)).transpose()?;
    let after = after.as_ref();
    let page = match list.viewer {
        Some(viewer) => Among { target: list.node, viewer, after, limit }.page(&app.store.database).await?,
        None => app.reader.page(list.node, after, limit).await?,
    };
    let items = page.links.into_iter().map(|Link(stamp, id)| PageItem { id, created_at: stamp.to_rfc3339() });
    Ok(Json(Page { items: items.collect(), next_cursor: page.next.map(|next| list.encode(&next)) }))
}

fn parse_among(text: &str, relations: &Relations, caller: &Caller) -> Result<Node, Problem> {
    let (name, id) = text
        .split_once(':')
        .ok_or_else(|| Problem::invalid("among must be a relation and an id, like follow:ann"))?;
    let rule = find_relation("the relation in among", name, relations)?;
    let viewer = Node::new(&rule.relation, Role::Actor, &parse_id("the id in among", id)?);
    caller.check_sees_edges(rule, &viewer).map(|()| viewer)
}
