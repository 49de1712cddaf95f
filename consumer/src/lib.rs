//! likestream's worker: it commits the streams to MySQL, releases nodes and recovers. Internal: no stable API.

#[path = "../../common/src/commit/batch.rs"]
mod batch;
mod chores;
#[path = "../../common/src/commit/collapse.rs"]
mod collapse;
#[path = "../../common/src/recovery/diagnosis.rs"]
mod diagnosis;
mod load;
mod mirror;
mod probes;
#[path = "../../common/src/purge/run.rs"]
mod purge;
#[path = "../../common/src/recovery/recover.rs"]
mod recovery;
mod schedule;
mod settings;
mod upkeep;
mod worker;

use likestream_common::mysql::Usage;
use likestream_common::redis::Signal;
use likestream_common::settings::{CacheSettings, ServerSettings};
use likestream_common::{Store, telemetry};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use recovery::{Recovery, Takeover, recover};
pub use settings::ConsumerSettings;

/// Runs until `shutdown`, and then finishes the batch under way.
pub async fn run(
    servers: &ServerSettings,
    cache: CacheSettings,
    settings: &ConsumerSettings,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    telemetry::install();
    batch::register_metrics();
    recovery::register_metrics();
    let (store, _) = Store::open_for_service(servers, Usage::Work).await?;
    if settings.changes_retention.is_some() {
        // Before the first commit, so that the feed of a new deployment is whole.
        let turn_on = async { store.mysql.session().await?.want_changes().await };
        if let Err(error) = turn_on.await {
            tracing::warn!(%error, "cannot turn the change feed on yet");
        }
    }
    let probes = probes::listen(settings.metrics_listen)?;
    let name = format!("{}-{:08x}", std::process::id(), rand::random::<u32>());
    tracing::info!(name, "consumer started");

    let (wake, woken) = watch::channel(());
    let background = async {
        tokio::join!(
            probes,
            store.redis.listen_for(Signal::Urgent, &wake),
            upkeep::release_nodes(&store, cache, settings.release_delay),
            upkeep::show_signs_of_life(&store, &name, settings.flush_interval),
            chores::repeat(&store, "a recount", chores::recount_if_wanted),
            chores::repeat(&store, "the look for dead imports", chores::reopen_abandoned),
            chores::repeat(&store, "the upkeep of the change feed", async |session| {
                chores::tend_changes(session, settings.changes_retention).await
            }),
            chores::repeat(&store, "a purge", async |session| purge::run_purges(&store, session, cache)
                .await),
        )
    };
    tokio::select! {
        result = worker::Worker::new(&store, settings, cache, &name).run(woken, &shutdown) => result?,
        _ = background => unreachable!("background work never ends"),
    }
    // Only tidiness: the others remove a silent consumer's name too.
    let _ = store.redis.heartbeat(&name, None).await;
    tracing::info!("consumer stopped");
    Ok(())
}
