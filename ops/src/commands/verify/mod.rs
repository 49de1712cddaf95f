//! `verify` and `repair`: compare counts with rows, and the cache with MySQL, while the service runs.

mod report;

use std::io::Write;

use anyhow::Context;
use likestream_common::service::ServerSettings;
use likestream_common::verify::{CacheCheck, CountCheck, WrongCount, mend_counts};
use likestream_common::{Store, StoreError, recovery};

use self::report::Report;

/// Gives whether everything agrees.
pub async fn verify(servers: &ServerSettings) -> anyhow::Result<bool> {
    let store = Store::open(servers).await?;
    let mut report = Report::new();
    check_counts(&store, &mut report, false).await?;
    check_cache(&store, &mut report).await?;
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
        check_cache(&store, &mut report).await?;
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
    while let Some(wrong) = check.step(&store.database).await? {
        if mends && !wrong.is_empty() {
            mend_counts(&store.database, &wrong).await?;
        }
        for WrongCount { node, stored, edges } in &wrong {
            report.difference(node, &format!("the count row says {stored}, and there are {edges} edges"))?;
        }
        report.counts_checked(check.nodes_checked);
    }
    Ok(())
}

async fn check_cache(store: &Store, report: &mut Report) -> anyhow::Result<()> {
    match check_open_cache(store, report).await {
        Err(error) if error.downcast_ref().is_some_and(StoreError::is_passing_refusal) => {
            // A slot that is moving fails this too, and that is no reason to call the cache right.
            store.survey().await?;
            Ok(report.note(
                "The cache was not checked to its end: it is closed, and a recovery will discard it.",
            )?)
        }
        result => result,
    }
}

async fn check_open_cache(store: &Store, report: &mut Report) -> anyhow::Result<()> {
    let mut check = CacheCheck::begin(store).await?;
    while let Some(findings) = check.step().await? {
        report.cached_checked(findings.keys_checked);
        for (node, difference) in &findings.differences {
            report.difference(node, difference)?;
        }
    }
    report.skipped_as_busy(check.busy_keys());
    Ok(())
}

async fn discard_cache(store: &Store) -> Result<(), StoreError> {
    recovery::request(store).await?;
    recovery::settle(store).await
}
