//! The OpenAPI document and its page. Everything is in the binary, so the page works offline.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use serde_json::Value;
use utoipa_swagger_ui::Config;

use crate::app::App;
use crate::problem::{Code, Problem};

const POLICY: &str = "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'";

pub fn router(spec: &Value) -> Router<Arc<App>> {
    let spec = Bytes::from(spec.to_string());
    Router::new()
        .route("/openapi.json", get(async move || ([(CONTENT_TYPE, "application/json")], spec)))
        .route("/docs", get(async || ([(CONTENT_SECURITY_POLICY, POLICY)], Html(include_str!("docs.html")))))
        .route("/docs/", get(async || Redirect::permanent("../docs")))
        .route("/docs/{file}", get(get_asset))
}

async fn get_asset(file: Result<Path<String>, PathRejection>) -> Result<Response, Problem> {
    // Left alone, the page would send the document to an outside validator.
    let config = Arc::new(Config::from("openapi.json").validator_url("none").use_base_layout());
    let asset = file.ok().and_then(|Path(file)| utoipa_swagger_ui::serve(&file, config).ok().flatten());
    let asset = asset.ok_or_else(|| Problem::new(Code::NotFound, "no such file"))?;
    Ok(([(CONTENT_TYPE, asset.content_type)], asset.bytes).into_response())
}
