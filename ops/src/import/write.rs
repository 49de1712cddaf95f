//! Writing an import's changes while the relation is closed. Each transaction keeps the counts exact.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use likestream_common::mysql::{NamedLock, RowChange, Session};
use likestream_common::{Relation, Stamp, Store, StoreResult};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::diff::{Diff, Tally};
use super::spool::Spool;
use crate::contention::persist;
use crate::progress::Progress;

const PAIRS_PER_TRANSACTION: usize = 20_000;
/// One inserts edges while the other raises counts.
const PARALLEL_TRANSACTIONS: usize = 2;

/// Well within the time after which MySQL ends an idle session, and with it our lock.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(2);

/// Compares the spool with MySQL afresh, once nothing else can change the relation.
pub async fn write(
    store: &Arc<Store>,
    relation: &Relation,
    latest: Stamp,
    rows: u64,
    spool: &mut Spool,
    removes: bool,
) -> anyhow::Result<Tally> {
    // With the wrong Redis, this fails before anything is closed.
    crate::recover::settle(store).await?;
    let mut lock = store.mysql.session().await?;
    if !lock.try_lock(NamedLock::Import(relation), 5).await? {
        bail!("another import is writing to `{relation}`; try again when it has ended");
    }
    let token = format!("{:032x}", rand::random::<u128>());
    // A recovery that commits a large backlog can hold the row that this needs.
    persist(|| async {
        let mut session = store.mysql.session().await?;
        session.close_relation(relation, &token, latest).await.map(|()| session.finish())
    })
    .await?;

    let mut transactions = JoinSet::new();
    let work = async {
        crate::recover::settle(store).await?;
        let mut diff = Diff::new(&store.mysql, relation, spool.sorted()?, removes)?;
        let mut progress = Progress::new();
        while let Some(changes) = diff.next(PAIRS_PER_TRANSACTION).await? {
            if transactions.len() >= PARALLEL_TRANSACTIONS {
                transactions.join_next().await.transpose()?.transpose()?;
            }
            if !changes.is_empty() {
                transactions.spawn(commit(store.clone(), relation.clone(), token.clone(), changes));
            }
            progress.show_bar("Writing", diff.source.rows_passed, rows);
        }
        while transactions.join_next().await.transpose()?.transpose()?.is_some() {}
        Ok(diff.tally)
    };
    // Never cut off in mid-query, which would leave the session unusable.
    let ended = CancellationToken::new();
    let work = async {
        let result = ended.run_until_cancelled(work).await;
        ended.cancel();
        result
    };
    let (result, kept) = tokio::join!(work, keep_alive(&mut lock, &ended));
    // Without the lock, reopening is a consumer's business.
    kept?;
    let result = result.context("the import was cut short")?;
    transactions.shutdown().await;
    let reopened = lock.reopen_relation(relation).await;
    lock.close().await;
    result.and_then(|tally| Ok(reopened.map(|()| tally)?))
}

async fn keep_alive(lock: &mut Session, ended: &CancellationToken) -> StoreResult<()> {
    let _ends_the_work = ended.drop_guard_ref();
    while tokio::time::timeout(KEEP_ALIVE_INTERVAL, ended.cancelled()).await.is_err() {
        lock.check_is_primary().await?;
    }
    Ok(())
}

async fn commit(
    store: Arc<Store>,
    relation: Relation,
    token: String,
    changes: Vec<RowChange>,
) -> StoreResult<()> {
    let attempt = || async {
        let mut session = store.mysql.session().await?;
        session.begin().await?;
        session.hold_closed(&relation, &token).await?;
        session.write_rows(&changes).await?;
        session.commit().await.map(|()| session.finish())
    };
    persist(attempt).await
}
