//! Work in MySQL beside the commits: what another process has asked for or left behind, and pruning.

use std::time::{Duration, Instant};

use likestream_common::mysql::{CountCheck, NamedLock, Session};
use likestream_common::{Store, StoreError, StoreResult};

const LOOK_INTERVAL: Duration = Duration::from_secs(1);

const WARNING_INTERVAL: Duration = Duration::from_mins(1);

/// Never returns. A failure is left to the next turn.
pub async fn repeat(store: &Store, name: &str, chore: impl AsyncFn(&mut Session) -> StoreResult<()>) {
    let mut warned_at = None::<Instant>;
    loop {
        tokio::time::sleep(LOOK_INTERVAL).await;
        // The worker reports outages and recoveries.
        let Ok(mut session) = store.mysql.session().await else { continue };
        match chore(&mut session).await {
            Ok(()) => session.finish(),
            Err(error @ (StoreError::Mysql(_) | StoreError::Setup(_)))
                if warned_at.is_none_or(|time| time.elapsed() >= WARNING_INTERVAL) =>
            {
                warned_at = Some(Instant::now());
                tracing::warn!(%error, "{name} failed, and will be tried again");
            }
            Err(error) => tracing::debug!(%error, "{name} will be tried again"),
        }
    }
}

/// The database says whether the feed is on, so that a consumer with no retention leaves no gap in it.
pub async fn tend_changes(session: &mut Session, retention: Option<Duration>) -> StoreResult<()> {
    loop {
        if retention.is_some() {
            session.want_changes().await?;
        } else if session.end_unwanted_changes().await? {
            tracing::warn!(
                "turned the change feed off, because no consumer has LIKESTREAM_CHANGES_RETENTION"
            );
        }
        if !session.prune_changes(retention).await? {
            return Ok(());
        }
    }
}

/// After MySQL was restored under a running service, one consumer checks every count against its edges.
pub async fn recount_if_wanted(session: &mut Session) -> StoreResult<()> {
    if session.database().await?.wants_recount && session.try_lock(NamedLock::Recount, 0).await? {
        let (mut check, mut mended) = (CountCheck::default(), 0);
        while let Some(wrong) = check.step(session).await? {
            if !wrong.is_empty() {
                session.mend_counts(&wrong).await?;
                mended += wrong.len();
            }
        }
        session.want_recount(false).await?;
        session.unlock(NamedLock::Recount).await?;
        tracing::info!(nodes = check.nodes_checked, mended, "checked the counts of the restored database");
    }
    Ok(())
}

pub async fn reopen_abandoned(session: &mut Session) -> StoreResult<()> {
    for relation in session.reopen_abandoned().await? {
        tracing::warn!(%relation, "reopened a relation whose import died; run that import again to finish it");
    }
    Ok(())
}
