//! `verify` and `repair`: compare counts with rows, and the cache with MySQL, while the service runs.

#[path = "../../../../common/src/verify/cache.rs"]
mod cache;
mod report;

use std::io::Write;

use anyhow::Context;
use likestream_common::mysql::{CountCheck, WrongCount};
use likestream_common::settings::ServerSettings;
use likestream_common::{Store, StoreResult};

use self::report::Report;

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
        discard_cache(&store)
            .await
            .context("a consumer will discard the cache, because this command could not")?;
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
    crate::contention::persist(|| async {
        let mut session = store.mysql.session().await?;
        session.mend_counts(wrong).await.map(|()| session.finish())
    })
    .await
}

async fn discard_cache(store: &Store) -> anyhow::Result<()> {
    let mut session = store.mysql.session().await?;
    session.want_recovery().await?;
    session.finish();
    crate::recover::settle(store).await
}
