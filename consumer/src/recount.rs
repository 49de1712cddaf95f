//! After MySQL was restored under a running service, one consumer checks every count against its edges.

use std::time::Duration;

use likestream_common::mysql::{CountCheck, NamedLock};
use likestream_common::{Store, StoreResult};

const LOOK_INTERVAL: Duration = Duration::from_secs(2);

pub async fn recount_when_wanted(store: &Store) {
    loop {
        tokio::time::sleep(LOOK_INTERVAL).await;
        if let Err(error) = recount_if_wanted(store).await {
            tracing::debug!(%error, "will look again for a wanted recount");
        }
    }
}

async fn recount_if_wanted(store: &Store) -> StoreResult<()> {
    let mut session = store.mysql.session().await?;
    if session.database().await?.wants_recount && session.try_lock(NamedLock::Recount, 0).await? {
        let (mut check, mut mended) = (CountCheck::default(), 0);
        while let Some(wrong) = check.step(&mut session).await? {
            if !wrong.is_empty() {
                session.mend_counts(&wrong).await?;
                mended += wrong.len();
            }
        }
        session.want_recount(false).await?;
        session.unlock(NamedLock::Recount).await?;
        tracing::info!(nodes = check.nodes_checked, mended, "checked the counts of the restored database");
    }
    session.finish();
    Ok(())
}
