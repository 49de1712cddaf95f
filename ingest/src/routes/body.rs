//! Reading a request's body within limits of size, time and memory.

use std::sync::Arc;

use axum::body::HttpBody;
use axum::extract::{FromRequest, Request};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use tokio::sync::OwnedSemaphorePermit;

use crate::app::App;
use crate::problem::{Code, Problem};

const MAX_BODY_BYTES: usize = 1024 * 1024;

/// A body's share of the bytes that all requests may hold. Keep it for as long as what was parsed from the body.
pub type Share = Option<OwnedSemaphorePermit>;

/// A body that is declared as JSON, and not yet parsed.
pub struct RawJson(pub Vec<u8>, pub Share);

impl FromRequest<Arc<App>> for RawJson {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, Problem> {
        if !is_json(request.headers()) {
            return Err(Problem::new(
                Code::UnsupportedMediaType,
                "send the header `Content-Type: application/json`",
            ));
        }
        read_in_time(request, app).await.map(|(bytes, share)| Self(bytes, share))
    }
}

impl RawJson {
    pub fn parse<T: DeserializeOwned>(self) -> Result<JsonBody<T>, Problem> {
        let Self(bytes, share) = self;
        // serde would also take an array for a struct.
        if !bytes.trim_ascii_start().starts_with(b"{") {
            return Err(Problem::invalid("the body must be a JSON object"));
        }
        // Tracking the path to each value costs more than parsing it, so only a bad body pays for that.
        let body = serde_json::from_slice(&bytes).map_err(|plain_error| {
            let traced =
                serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(&bytes));
            let cause = traced.err().map_or(plain_error.to_string(), |error| error.to_string());
            Problem::invalid(format!("body: {cause}"))
        })?;
        Ok(JsonBody(body, share))
    }
}

pub struct JsonBody<T>(pub T, pub Share);

impl<T: DeserializeOwned> FromRequest<Arc<App>> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, Problem> {
        RawJson::from_request(request, app).await?.parse()
    }
}

/// For a route that takes no body. Some HTTP clients insist on sending an empty object.
pub struct NoBody;

impl FromRequest<Arc<App>> for NoBody {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, Problem> {
        if request.body().is_end_stream() {
            return Ok(Self);
        }
        match read_in_time(request, app).await?.0.trim_ascii() {
            b"" | b"{}" | b"null" => Ok(Self),
            _ => Err(Problem::invalid("this request takes no body; its options are query parameters")),
        }
    }
}

fn is_json(headers: &HeaderMap) -> bool {
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    content_type.split(';').next().unwrap_or_default().trim().eq_ignore_ascii_case("application/json")
}

async fn read_in_time(request: Request, app: &App) -> Result<(Vec<u8>, Share), Problem> {
    let too_slow = || {
        Problem::new(Code::RequestTimeout, format!("the body did not arrive within {:?}", app.body_timeout))
    };
    tokio::time::timeout(app.body_timeout, read(request, app)).await.map_err(|_| too_slow())?
}

async fn read(request: Request, app: &App) -> Result<(Vec<u8>, Share), Problem> {
    let too_large = || Problem::new(Code::TooLarge, "the body is larger than 1 MiB");
    if request.body().size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let (mut chunks, mut bytes, mut share) =
        (request.into_body().into_data_stream(), Vec::new(), Share::None);
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Problem::invalid("the body was cut short"))?;
        if bytes.len() + chunk.len() > MAX_BODY_BYTES {
            return Err(too_large());
        }
        let more = app.body_bytes.clone().try_acquire_many_owned(chunk.len() as u32);
        let more = more.map_err(|_| {
            Problem::new(Code::Unavailable, "the server has its limit of 64 MiB of bodies in flight")
        })?;
        match &mut share {
            Some(share) => share.merge(more),
            None => share = Some(more),
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes, share))
}
