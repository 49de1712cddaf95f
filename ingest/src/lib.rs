//! likestream's HTTP service. Internal: no stable API.

mod access;
#[path = "routes/body.rs"]
mod body;
mod cors;
#[path = "routes/cursor.rs"]
mod cursor;
#[path = "routes/extract.rs"]
mod extract;
#[path = "middleware.rs"]
mod front;
mod graph;
#[path = "routes/openapi.rs"]
mod openapi;
mod problem;
mod routes;
mod settings;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures_util::future::join;
use likestream_common::mysql::Usage;
use likestream_common::settings::{CacheSettings, ServerSettings};
use likestream_common::{Relations, Retry, Store, http, telemetry};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use settings::IngestSettings;

use crate::access::Access;
use crate::front::Front;
use crate::graph::Graph;

/// What handlers work with.
struct App {
    graph: Graph,
    relations: Relations,
    body_timeout: Duration,
    body_bytes: Arc<Semaphore>,
    /// Ends the waits of long polls.
    stopping: CancellationToken,
}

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
        let (store, server) =
            Store::open_for_service(servers, Usage::Requests { timeout: settings.store_timeout }).await?;
        let listener = http::bind(settings.listen)
            .with_context(|| format!("cannot listen on {}; change LIKESTREAM_LISTEN", settings.listen))?;
        let app = App {
            graph: Graph::new(store, &server, cache, settings),
            relations: settings.relations.relations.clone(),
            body_timeout: settings.body_timeout,
            body_bytes: Arc::new(Semaphore::new(body::MAX_HELD_BYTES)),
            stopping: CancellationToken::new(),
        };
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
        while self.app.graph.check_ready().await.is_err() {
            retry.wait().await;
        }
    }

    /// Serves until `shutdown`, and then finishes the requests under way.
    pub async fn serve(self, shutdown: CancellationToken) -> anyhow::Result<()> {
        tracing::info!(address = %self.address()?, needs_keys = !self.access.is_open(), "ingest started");
        let Self { app, access, serves_demo, listener, settings } = self;
        let (router, spec) = routes::router(app.clone(), serves_demo);
        let mut router = Front::new(access.clone(), &spec, settings.max_in_flight).wrap(router);
        if let Some(origins) = &settings.cors_origins {
            // Outermost: a preflight has no credential, and a page must be able to read a refusal.
            router = router.layer(origins.layer());
        }
        let limits = http::Limits {
            max_connections: settings.max_connections as usize,
            header_timeout: settings.header_timeout,
            shutdown_grace: settings.body_timeout + settings.store_timeout + graph::COMMIT_TIMEOUT,
        };
        let stop = async {
            shutdown.cancelled().await;
            app.stopping.cancel();
        };
        tokio::select! {
            _ = join(http::serve(listener, router, limits, shutdown.clone()), stop) => {}
            () = app.graph.watch_servers() => {}
            () = access.keep_current() => {}
        }
        app.graph.leave().await;
        tracing::info!("ingest stopped");
        Ok(())
    }
}
