//! The one shape of an error reply: RFC 9457, with a stable `code`.

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use likestream_common::StoreError;
use serde::Serialize;
use utoipa::ToSchema;

use crate::graph::{Failure, MAX_WAITING_READERS};

/// Keeps a reply small when the detail quotes the request.
const MAX_DETAIL_CHARACTERS: usize = 400;

/// The stable name of an error. Later releases may add codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Code {
    InvalidRequest,
    InvalidId,
    InvalidCursor,
    SelfLink,
    Unauthorized,
    Forbidden,
    UnknownRelation,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    CursorExpired,
    AlreadyLinked,
    TooLarge,
    UnsupportedMediaType,
    RateLimited,
    Unavailable,
    BacklogFull,
    NotCommittedYet,
}

impl Code {
    pub fn name(self) -> &'static str {
        self.name_and_status().0
    }

    pub fn status(self) -> StatusCode {
        self.name_and_status().1
    }

    fn name_and_status(self) -> (&'static str, StatusCode) {
        match self {
            Self::InvalidRequest => ("invalid_request", StatusCode::BAD_REQUEST),
            Self::InvalidId => ("invalid_id", StatusCode::BAD_REQUEST),
            Self::InvalidCursor => ("invalid_cursor", StatusCode::BAD_REQUEST),
            Self::SelfLink => ("self_link", StatusCode::BAD_REQUEST),
            Self::Unauthorized => ("unauthorized", StatusCode::UNAUTHORIZED),
            Self::Forbidden => ("forbidden", StatusCode::FORBIDDEN),
            Self::UnknownRelation => ("unknown_relation", StatusCode::NOT_FOUND),
            Self::NotFound => ("not_found", StatusCode::NOT_FOUND),
            Self::MethodNotAllowed => ("method_not_allowed", StatusCode::METHOD_NOT_ALLOWED),
            Self::RequestTimeout => ("request_timeout", StatusCode::REQUEST_TIMEOUT),
            Self::CursorExpired => ("cursor_expired", StatusCode::GONE),
            Self::AlreadyLinked => ("already_linked", StatusCode::PRECONDITION_FAILED),
            Self::TooLarge => ("too_large", StatusCode::PAYLOAD_TOO_LARGE),
            Self::UnsupportedMediaType => ("unsupported_media_type", StatusCode::UNSUPPORTED_MEDIA_TYPE),
            Self::RateLimited => ("rate_limited", StatusCode::TOO_MANY_REQUESTS),
            Self::Unavailable => ("unavailable", StatusCode::SERVICE_UNAVAILABLE),
            Self::BacklogFull => ("backlog_full", StatusCode::SERVICE_UNAVAILABLE),
            Self::NotCommittedYet => ("not_committed_yet", StatusCode::SERVICE_UNAVAILABLE),
        }
    }
}

/// An error, as RFC 9457 describes it.
#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    #[serde(skip)]
    pub kind: Code,
    #[serde(skip)]
    retry_after_seconds: u32,
    #[schema(example = "about:blank")]
    r#type: &'static str,
    title: &'static str,
    status: u16,
    /// The stable name of the error. Later releases may add codes.
    code: &'static str,
    /// The field and the cause, for people.
    pub detail: String,
    /// Each bad event of a batch.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<EventError>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct EventError {
    /// The event's place in the batch, from 0.
    pub index: usize,
    pub field: String,
    pub code: &'static str,
    pub detail: String,
}

impl Problem {
    pub fn new(kind: Code, detail: impl AsRef<str>) -> Self {
        Self {
            kind,
            retry_after_seconds: 1,
            r#type: "about:blank",
            title: kind.status().canonical_reason().unwrap_or_default(),
            status: kind.status().as_u16(),
            code: kind.name(),
            detail: shorten(detail.as_ref()),
            errors: Vec::new(),
        }
    }

    pub fn invalid(detail: impl AsRef<str>) -> Self {
        Self::new(Code::InvalidRequest, detail)
    }

    pub fn with_errors(self, errors: Vec<EventError>) -> Self {
        Self { errors, ..self }
    }
}

pub fn shorten(text: &str) -> String {
    match text.char_indices().nth(MAX_DETAIL_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = (self.kind.status(), axum::Json(&self)).into_response();
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        match self.kind.status() {
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => {
                headers.insert(RETRY_AFTER, self.retry_after_seconds.into())
            }
            StatusCode::UNAUTHORIZED => headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
            _ => None,
        };
        response.extensions_mut().insert(self.kind);
        response
    }
}

/// The servers' own words go to the log, not to callers.
impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        let unavailable =
            |cause: &str| Self::new(Code::Unavailable, format!("{cause}; it is safe to try again"));
        match failure {
            Failure::Store(StoreError::Redis(_)) => unavailable("Redis is not answering"),
            Failure::Store(StoreError::Mysql(_) | StoreError::Contention(_) | StoreError::Setup(_)) => {
                unavailable("this request needs MySQL, which is not answering")
            }
            Failure::Store(StoreError::Closed) => {
                unavailable("Redis is failing over or moving a slot, or waits for a consumer to recover it")
            }
            Failure::Importing(relation) => {
                unavailable(&format!("`{relation}` is closed while an import writes to it"))
            }
            Failure::RateLimited { rate, wait, can_ever_pass } => {
                let advice = if can_ever_pass {
                    "wait for Retry-After"
                } else {
                    "this batch alone has more, so split it"
                };
                let detail = format!(
                    "an actor may write {} times in {:?}; {advice}. Nothing was applied",
                    rate.writes, rate.window
                );
                Self {
                    retry_after_seconds: wait.as_secs_f64().ceil() as u32,
                    ..Self::new(Code::RateLimited, detail)
                }
            }
            Failure::ChangesOff => Self::new(
                Code::NotFound,
                "the change feed is off; give the consumers LIKESTREAM_CHANGES_RETENTION",
            ),
            Failure::CursorExpired => Self::new(
                Code::CursorExpired,
                "changes after this cursor are gone: pruned, or lost to a restore; start again with from=now",
            ),
            Failure::TooManyReaders => {
                unavailable(&format!("the server has its limit of {MAX_WAITING_READERS} readers waiting"))
            }
            Failure::TooManyPurges => unavailable("the limit of 10,000 purges are running"),
            Failure::TimedOut => unavailable("Redis or MySQL did not answer in time"),
            Failure::Superseded => unavailable("a recovery came between the write and its commit"),
            Failure::Store(StoreError::Full) => {
                Self::new(Code::BacklogFull, "too many writes are waiting for MySQL; it is safe to try again")
            }
            Failure::NotCommittedYet => Self::new(
                Code::NotCommittedYet,
                "the write is in Redis and not yet in MySQL; it is safe to try again",
            ),
        }
    }
}
