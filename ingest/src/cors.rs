//! Letting pages on the listed origins call the API.

use std::str::FromStr;
use std::time::Duration;

use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, IF_NONE_MATCH, LOCATION, RETRY_AFTER};
use axum::http::{HeaderValue, Method};
use reqwest::Url;
use tower_http::cors::CorsLayer;

use crate::request_id::REQUEST_ID;

/// The most that Chromium allows.
const PREFLIGHT_KEPT: Duration = Duration::from_hours(2);

/// Each as a browser spells it.
#[derive(Clone, Debug)]
pub struct Origins(Vec<HeaderValue>);

impl FromStr for Origins {
    type Err = &'static str;

    fn from_str(list: &str) -> Result<Self, Self::Err> {
        let origin = |text: &str| {
            let url =
                Url::parse(text).ok().filter(|url| matches!(url.path(), "" | "/") && !text.contains('*'))?;
            let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
            HeaderValue::try_from(format!("{}://{}{port}", url.scheme(), url.host_str()?)).ok()
        };
        let origins = list.split(',').map(str::trim).filter(|text| !text.is_empty()).map(origin);
        origins
            .collect::<Option<_>>()
            .map(Self)
            .ok_or("list origins like https://example.com, with no path and no *")
    }
}

impl Origins {
    pub fn layer(&self) -> CorsLayer {
        CorsLayer::new()
            .allow_origin(self.0.clone())
            .allow_methods([Method::GET, Method::PUT, Method::DELETE, Method::POST])
            .allow_headers([AUTHORIZATION, CONTENT_TYPE, IF_NONE_MATCH, REQUEST_ID])
            .expose_headers([LOCATION, RETRY_AFTER, REQUEST_ID])
            .max_age(PREFLIGHT_KEPT)
    }
}
