//! `verify` and `repair`: compare counts with rows, and the cache with MySQL, while the service runs.

mod cache;
mod report;

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, bail};
use likestream_common::mysql::{CountCheck, WrongCount};
use likestream_common::settings::ServerSettings;
use likestream_common::{Retry, Store, StoreError, StoreResult};
use likestream_consumer::{Recovery, Takeover, recover};

use self::report::Report;

/// Long enough for a recovery that has a full backlog to commit.
const RECOVERY_TIMEOUT: Duration = Duration::from_mins(10);

const SUPERSEDED_ATTEMPTS: usize = 12;

/// Gives whether everything agrees.
pub async fn verify(servers: &ServerSettings) -> anyhow::Result<bool> {
    let store = Store::open(servers).await?;
    let mut report = Report::new();
    check_counts(&store, &mut report, false).await?;
    cache::check(&store, &mut report).await?;
    let agrees = report.finish()? == 0;
    if !agrees {
        writeln!(std::io::stdout(), "Run `likestream repair` to mend them.")?;
    }
    Ok(agrees)
}

pub async fn repair(servers: &ServerSettings) -> anyhow::Result<()> {
    let store = Store::open(servers).await?;
    let mut report = Report::new();
    check_counts(&store, &mut report, true).await?;
    // A mended count has asked for a new generation already, which discards the cache.
    if report.differences() == 0 {
        cache::check(&store, &mut report).await?;
    }
    if report.finish()? > 0 {
        let discarded = tokio::time::timeout(RECOVERY_TIMEOUT, discard_cache(&store)).await;
        discarded.context("the cache was not discarded in time; the next consumer that can will do it")??;
        writeln!(std::io::stdout(), "Repaired: the counts equal the rows, and the cache is new.")?;
    }
    Ok(())
}

async fn check_counts(store: &Store, report: &mut Report, mends: bool) -> anyhow::Result<()> {
    let mut check = CountCheck::default();
    loop {
        let mut session = store.mysql.session().await?;
        let Some(wrong) = check.step(&mut session).await? else {
            session.finish();
            return Ok(());
        };
        session.finish();
        if mends && !wrong.is_empty() {
            mend(store, &wrong).await?;
        }
        for WrongCount { node, stored, edges } in &wrong {
            report.difference(node, &format!("the count row says {stored}, and there are {edges} edges"))?;
        }
        report.counts_checked(check.nodes_checked);
    }
}

async fn mend(store: &Store, wrong: &[WrongCount]) -> StoreResult<()> {
    const ATTEMPTS: usize = 20;
    let mut retry = Retry::new(Duration::from_millis(20), Duration::from_secs(1));
    let mut attempts = 1..;
    loop {
        let mut session = store.mysql.session().await?;
        match session.mend_counts(wrong).await {
            Err(StoreError::Contention(_)) if attempts.next() < Some(ATTEMPTS) => retry.wait().await,
            result => return result.map(|()| session.finish()),
        }
    }
}

/// Does the recovery here if no consumer is quicker, so that `repair` also works with none running.
async fn discard_cache(store: &Store) -> anyhow::Result<()> {
    let mut session = store.mysql.session().await?;
    session.want_recovery().await?;
    session.finish();
    let mut retry = Retry::new(Duration::from_millis(20), Duration::from_secs(1));
    let mut patience = 0..SUPERSEDED_ATTEMPTS;
    loop {
        match recover(store, Takeover::Never).await {
            Ok(Recovery::Settled) => return Ok(()),
            // It also looks so for a moment after a consumer was killed in the same recovery.
            Ok(Recovery::Superseded | Recovery::Unclaimed) if patience.next().is_none() => {
                bail!("this Redis is empty, or older than the one in use; a consumer will discard the cache")
            }
            Ok(_) | Err(StoreError::Contention(_) | StoreError::Closed) => retry.wait().await,
            Err(error) => return Err(error.into()),
        }
    }
}
