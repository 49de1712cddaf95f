//! likestream's HTTP service. Internal: no stable API.

mod access;
mod app;
mod cors;
mod ids;
mod middleware;
mod problem;
mod request_id;
mod routes;
mod settings;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures_util::future::join;
use likestream_common::Store;
use likestream_common::commit::COMMIT_TIMEOUT;
use likestream_common::service::{CacheSettings, Retry, ServerSettings, Usage, http, telemetry};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub use settings::IngestSettings;

use crate::access::Access;
use crate::app::App;
use crate::middleware::Middleware;

/// An ingest that has passed its start-up checks and holds its port.
pub struct Ingest {
    app: Arc<App>,
    access: Arc<Access>,
    serves_demo: bool,
    listener: TcpListener,
    settings: IngestSettings,
}

impl Ingest {
    pub async fn start(
        servers: &ServerSettings,
        cache: CacheSettings,
        settings: &IngestSettings,
    ) -> anyhow::Result<Self> {
        telemetry::install();
        let access = Arc::new(Access::new(settings)?);
        if access.is_open() && !settings.listen.ip().is_loopback() && !settings.insecure_no_auth {
            bail!(
                "refusing to listen on {} with no keys; set LIKESTREAM_API_KEYS, or pass --insecure-no-auth",
                settings.listen
            );
        }
        let store =
            Store::open_for_service(servers, Usage::Requests { timeout: settings.store_timeout }).await?;
        let listener = http::bind(settings.listen)
            .with_context(|| format!("cannot listen on {}; change LIKESTREAM_LISTEN", settings.listen))?;
        let app = App::start(store, cache, settings).await?;
        Ok(Self { app: Arc::new(app), access, serves_demo: false, listener, settings: settings.clone() })
    }

    /// The demo acts as any user and reads the status, so it works only on an open service. Says whether it will.
    pub fn offer_demo(&mut self) -> bool {
        let has_its_relations = ["like", "follow"].iter().all(|name| self.app.relations.find(name).is_some());
        self.serves_demo = self.access.is_open() && has_its_relations;
        self.serves_demo
    }

    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Waits until a consumer has opened Redis.
    pub async fn ready(&self) {
        let mut retry = Retry::new(Duration::from_millis(10), Duration::from_millis(250));
        while self.app.store.check_any_open().await.is_err() {
            retry.wait().await;
        }
    }

    /// Serves until `shutdown`, and then finishes the requests under way.
    pub async fn serve(self, shutdown: CancellationToken) -> anyhow::Result<()> {
        tracing::info!(address = %self.address()?, needs_keys = !self.access.is_open(), "ingest started");
        let Self { app, access, serves_demo, listener, settings } = self;
        let (router, spec) = routes::router(app.clone(), serves_demo);
        let mut router = Middleware::new(access.clone(), &spec, settings.max_in_flight).wrap(router);
        if let Some(origins) = &settings.cors_origins {
            // Outermost: a preflight has no credential, and a page must be able to read a refusal.
            router = router.layer(origins.layer());
        }
        let limits = http::HttpLimits {
            max_connections: settings.max_connections as usize,
            header_timeout: settings.header_timeout,
            shutdown_grace: settings.body_timeout + settings.store_timeout + COMMIT_TIMEOUT,
        };
        let stop = async {
            shutdown.cancelled().await;
            app.stopping.cancel();
        };
        tokio::select! {
            _ = join(http::serve(listener, router, limits, shutdown.clone()), stop) => {}
            () = app.keep_up() => {}
            () = access.keep_current() => {}
        }
        app.send_beat(None).await;
        tracing::info!("ingest stopped");
        Ok(())
    }
}
