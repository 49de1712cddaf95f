//! The public keys of an identity provider, fetched now and then, and when a token names a new one.

use std::time::Duration;

use anyhow::{Context, ensure};
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{DecodingKey, Header};
use parking_lot::RwLock;
use reqwest::{Client, Url, redirect};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::problem::{Code, Problem};

/// Also how long a key that was withdrawn goes on working.
const REFRESH_INTERVAL: Duration = Duration::from_mins(5);
/// Tokens that name made-up keys must not turn into a flood of requests to the provider.
const LEAST_FETCH_INTERVAL: Duration = Duration::from_secs(2);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 1024 * 1024;
const MAX_KEYS: usize = 100;

struct Key {
    id: Option<String>,
    key: DecodingKey,
}

pub struct Jwks {
    url: Url,
    client: Client,
    /// They stay in use while the provider is down.
    keys: RwLock<Vec<Key>>,
    /// When it began, and whether it succeeded.
    last_fetch: Mutex<Option<(Instant, bool)>>,
}

impl Jwks {
    pub fn new(url: &str) -> anyhow::Result<Self> {
        let url = Url::parse(url.trim()).context("LIKESTREAM_JWKS_URL is not a URL")?;
        let is_loopback = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        ensure!(
            url.scheme() == "https" || (url.scheme() == "http" && is_loopback),
            "LIKESTREAM_JWKS_URL must start with https://, unless it is on this machine"
        );
        #[expect(deprecated, reason = "the Redis and MySQL clients use this provider too")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder().timeout(FETCH_TIMEOUT).redirect(redirect::Policy::none());
        let client = if is_loopback { client.no_proxy() } else { client };
        let client = client.build().context("cannot make a client for LIKESTREAM_JWKS_URL")?;
        Ok(Self { url, client, keys: RwLock::default(), last_fetch: Mutex::default() })
    }

    pub async fn keep_current(&self) {
        loop {
            let pause = if self.refresh().await { REFRESH_INTERVAL } else { REFRESH_INTERVAL / 10 };
            tokio::time::sleep(pause).await;
        }
    }

    /// The keys that may have signed a token.
    pub async fn keys_for(&self, header: &Header) -> Result<Vec<DecodingKey>, Problem> {
        let find = || {
            let fits = |key: &&Key| {
                key.key.family() == header.alg.family() && (header.kid.is_none() || header.kid == key.id)
            };
            let keys = self.keys.read();
            keys.iter().filter(fits).map(|key| key.key.clone()).collect::<Vec<_>>()
        };
        match find() {
            keys if !keys.is_empty() => Ok(keys),
            _ if self.refresh().await => Ok(find()),
            _ => Err(Problem::new(
                Code::Unavailable,
                "the keys that sign tokens cannot be fetched; it is safe to try again",
            )),
        }
    }

    /// Waits for a fetch that begins after this call does, and says whether it succeeded.
    async fn refresh(&self) -> bool {
        let asked_at = Instant::now();
        let mut last_fetch = self.last_fetch.lock().await;
        match *last_fetch {
            Some((began, succeeded)) if began >= asked_at => return succeeded,
            Some((began, _)) => tokio::time::sleep_until(began + LEAST_FETCH_INTERVAL).await,
            None => {}
        }
        let (_, succeeded) = last_fetch.insert((Instant::now(), false));
        match self.fetch().await {
            Ok(keys) => {
                *self.keys.write() = keys;
                *succeeded = true;
            }
            Err(error) => tracing::warn!("cannot fetch LIKESTREAM_JWKS_URL: {error:#}"),
        }
        *succeeded
    }

    async fn fetch(&self) -> anyhow::Result<Vec<Key>> {
        #[derive(Deserialize)]
        struct Document {
            keys: Vec<Value>,
        }
        // The URL may hold a password.
        let mut reply =
            self.client.get(self.url.clone()).send().await.map_err(reqwest::Error::without_url)?;
        ensure!(reply.status().is_success(), "it answers {}", reply.status());
        let mut bytes = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(reqwest::Error::without_url)? {
            bytes.extend(chunk);
            ensure!(bytes.len() <= MAX_DOCUMENT_BYTES, "the document is larger than 1 MiB");
        }
        let document: Document = serde_json::from_slice(&bytes).context("it is not a JSON Web Key Set")?;
        ensure!(document.keys.len() <= MAX_KEYS, "it has more than {MAX_KEYS} keys");
        // A provider may also list kinds of key that we do not take.
        let usable = |key: Value| {
            let jwk = serde_json::from_value::<Jwk>(key).ok()?;
            let key = DecodingKey::from_jwk(&jwk).ok()?;
            (jwk.common.public_key_use != Some(PublicKeyUse::Encryption))
                .then_some(Key { id: jwk.common.key_id, key })
        };
        Ok(document.keys.into_iter().filter_map(usable).collect())
    }
}
