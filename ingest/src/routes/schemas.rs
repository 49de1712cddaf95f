//! Shapes that several routes share. Some exist only to be described in the OpenAPI document.

use axum::http::StatusCode;
use likestream_common::cache::{Accepted, Written};
use likestream_common::{Change, Durability, Stamp};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// 1 to 255 bytes of UTF-8 with no control character and no white space at either end, and not `.`
/// or `..`. A signed or unsigned 64-bit integer means its decimal string.
#[derive(ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "ids are checked by hand, to name the field and the cause")]
pub enum JsonId {
    Text(String),
    Integer(i128),
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "read by `RequestPath`")]
pub struct RelationInPath {
    /// A configured relation. By default `like` or `follow`.
    #[param(example = "like", pattern = "^[a-z][a-z0-9_]{0,31}$")]
    relation: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "read by `RequestPath`")]
pub struct ActorInPath {
    /// Who likes or follows. Up to 255 bytes, percent-encoded.
    #[param(example = "ann", min_length = 1, max_length = 255)]
    actor: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "read by `RequestPath`")]
pub struct TargetInPath {
    /// What is liked, or who is followed. Up to 255 bytes, percent-encoded.
    #[param(example = "17", min_length = 1, max_length = 255)]
    target: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct WriteOptions {
    /// `buffered`, the default, answers once the write is applied in Redis, and `committed` once it is in MySQL.
    /// `queued` never waits for MySQL: a write that the cache cannot decide gets a 202, and is applied later.
    #[serde(default)]
    #[param(inline)]
    pub durability: Durability,
}

/// A write result, or a queued write.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum AnyWriteResult {
    Applied(WriteResult),
    Queued(QueuedWrite),
}

#[derive(Serialize, ToSchema)]
#[schema(example = json!({"linked": true, "queued": true}))]
pub struct QueuedWrite {
    /// The state that was asked for.
    linked: bool,
    /// Always true.
    queued: bool,
}

impl AnyWriteResult {
    pub fn new(change: &Change, accepted: Accepted, shows_target_count: bool) -> Self {
        match accepted {
            Accepted::Applied(written) => Self::Applied(WriteResult::new(written, shows_target_count)),
            Accepted::Queued => Self::Queued(QueuedWrite { linked: change.linked, queued: true }),
        }
    }
}

pub fn status_of(accepted: &[Accepted]) -> StatusCode {
    if accepted.iter().all(|result| result.written().is_some()) {
        StatusCode::OK
    } else {
        StatusCode::ACCEPTED
    }
}

#[derive(Serialize, ToSchema)]
#[schema(example = json!({
    "linked": true, "changed": true, "created_at": "2026-01-02T03:04:05.678901Z", "actor_count": 3, "target_count": 41
}))]
pub struct WriteResult {
    linked: bool,
    /// False for a repeat.
    changed: bool,
    /// When the edge was linked; null when it is not.
    #[schema(required, format = DateTime)]
    created_at: Option<String>,
    /// The actor's edges just after this write.
    actor_count: i64,
    /// The target's edges just after this write. Left out for a token, unless the relation is public.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    target_count: Option<i64>,
}

impl WriteResult {
    fn new(written: Written, shows_target_count: bool) -> Self {
        Self {
            linked: written.state.linked,
            changed: written.changed,
            created_at: written.state.created_at().map(Stamp::to_rfc3339),
            actor_count: written.actor_count,
            target_count: written.target_count.filter(|_| shows_target_count),
        }
    }
}
