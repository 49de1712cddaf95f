use axum::Json;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use likestream_common::service::telemetry;
use serde::Serialize;
use utoipa::ToSchema;

use super::{AppState, Reply};

#[derive(Serialize, ToSchema)]
pub struct Health {
    #[schema(example = "ok")]
    status: &'static str,
}

/// Is the process alive?
#[utoipa::path(
    get, path = "/healthz", tag = "operations",
    responses((status = 200, description = "It is.", body = Health)),
)]
pub async fn check_health() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Can it serve reads?
///
/// It stays ready while MySQL is down, because what is cached is still served.
#[utoipa::path(
    get, path = "/readyz", tag = "operations",
    responses((status = 200, description = "Redis answers, and a consumer has opened it.", body = Health)),
)]
pub async fn check_readiness(app: AppState) -> Reply<Health> {
    app.store.check_any_open().await?;
    Ok(Json(Health { status: "ok" }))
}

/// Get Prometheus metrics
#[utoipa::path(
    get, path = "/metrics", tag = "operations",
    responses((status = 200, description = "The text format.", body = String, content_type = "text/plain")),
)]
pub async fn get_metrics() -> impl IntoResponse {
    ([(CONTENT_TYPE, telemetry::CONTENT_TYPE)], telemetry::render())
}
