//! From the parts of a request to checked values. Every refusal is a [`Problem`].

use std::sync::Arc;

use axum::body::{Bytes, HttpBody};
use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Query, RawPathParams, Request};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use likestream_common::{Id, Node, Pair, RelationRule, Role};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::App;
use crate::problem::{Code, Problem};

pub const MAX_BODY_BYTES: usize = 1024 * 1024;
/// Of events in a batch, targets in a lookup, and items in a page.
pub const MAX_ITEMS: usize = 1000;

pub fn parse_id(field: &str, text: &str) -> Result<Id, Problem> {
    Id::parse(text).map_err(|error| Problem::new(Code::InvalidId, format!("{field} {error}")))
}

/// An id in JSON: a string, or a 64-bit integer, which means its decimal string.
pub fn json_id(field: &str, value: &Value) -> Result<Id, Problem> {
    match value {
        Value::String(text) => parse_id(field, text),
        Value::Number(number) if !number.is_f64() => parse_id(field, &number.to_string()),
        _ => Err(Problem::new(
            Code::InvalidId,
            format!("{field} must be a string, or an integer of at most 64 bits"),
        )),
    }
}

pub fn check_item_count(field: &str, count: usize) -> Result<(), Problem> {
    if count > MAX_ITEMS {
        return Err(Problem::new(
            Code::TooLarge,
            format!("{field} has {count} items; the limit is {MAX_ITEMS}"),
        ));
    }
    Ok(())
}

/// The relation and the ids that a route's path names.
pub struct Named {
    pub rule: RelationRule,
    actor: Option<Id>,
    target: Option<Id>,
}

impl Named {
    pub fn node(&self, role: Role) -> Result<Node, Problem> {
        Ok(Node::new(&self.rule.relation, role, &self.id(role)?))
    }

    pub fn pair(&self) -> Result<Pair, Problem> {
        Ok(Pair {
            relation: self.rule.relation.clone(),
            actor: self.id(Role::Actor)?,
            target: self.id(Role::Target)?,
        })
    }

    fn id(&self, role: Role) -> Result<Id, Problem> {
        let id = if role == Role::Actor { &self.actor } else { &self.target };
        id.clone().ok_or_else(|| Problem::new(Code::InvalidId, format!("{} is empty", role.as_str())))
    }
}

impl FromRequestParts<Arc<App>> for Named {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let parameters = RawPathParams::from_request_parts(parts, app).await.map_err(|rejection| {
            Problem::new(
                Code::InvalidId,
                format!("{}; percent-encode an id's UTF-8 bytes", rejection.body_text()),
            )
        })?;
        let find = |wanted| parameters.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value);
        let name = find("relation").unwrap_or_default();
        let rule = app.relations.find(name).ok_or_else(|| {
            let known = app.relations.names().join(", ");
            Problem::new(Code::UnknownRelation, format!("the relation is not one of {known}: {name:?}"))
        })?;
        let id = |field| find(field).map(|text| parse_id(field, text)).transpose();
        Ok(Self { rule: rule.clone(), actor: id("actor")?, target: id("target")? })
    }
}

/// Query parameters. `T` must deny unknown fields, so that no option is ever ignored in silence.
pub struct Parameters<T>(pub T);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

impl<T: DeserializeOwned> FromRequestParts<Arc<App>> for Parameters<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Arc<App>) -> Result<Self, Problem> {
        match Query::try_from_uri(&parts.uri) {
            Ok(Query(parameters)) => Ok(Self(parameters)),
            Err(rejection) => {
                let cause =
                    std::error::Error::source(&rejection).map_or(rejection.body_text(), ToString::to_string);
                Err(Problem::invalid(format!("query parameter {cause}")))
            }
        }
    }
}

pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Arc<App>> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, Problem> {
        if !is_json(request.headers()) {
            return Err(Problem::new(
                Code::UnsupportedMediaType,
                "send the header `Content-Type: application/json`",
            ));
        }
        let bytes = read_body(request, app).await?;
        // serde would also take an array for a struct.
        if !bytes.trim_ascii_start().starts_with(b"{") {
            return Err(Problem::invalid("the body must be a JSON object"));
        }
        let mut reader = serde_json::Deserializer::from_slice(&bytes);
        let body = serde_path_to_error::deserialize(&mut reader)
            .map_err(|error| Problem::invalid(format!("body: {error}")))?;
        reader.end().map_err(|error| Problem::invalid(format!("body: {error}")))?;
        Ok(Self(body))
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
        match read_body(request, app).await?.trim_ascii() {
            b"" | b"{}" | b"null" => Ok(Self),
            _ => Err(Problem::invalid("this request takes no body; its options are query parameters")),
        }
    }
}

fn is_json(headers: &HeaderMap) -> bool {
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    content_type.split(';').next().unwrap_or_default().trim().eq_ignore_ascii_case("application/json")
}

async fn read_body(mut request: Request, app: &Arc<App>) -> Result<Bytes, Problem> {
    let too_large = || Problem::new(Code::TooLarge, "the body is larger than 1 MiB");
    if request.body().size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    DefaultBodyLimit::max(MAX_BODY_BYTES).apply(&mut request);
    match tokio::time::timeout(app.body_timeout, Bytes::from_request(request, app)).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(rejection)) if rejection.status() == StatusCode::PAYLOAD_TOO_LARGE => Err(too_large()),
        Ok(Err(_)) => Err(Problem::invalid("the body was cut short")),
        Err(_) => Err(Problem::new(
            Code::RequestTimeout,
            format!("the body did not arrive within {:?}", app.body_timeout),
        )),
    }
}
