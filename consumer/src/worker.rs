//! The consumer's main loop: look at the partitions, then recover, commit or wait.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use likestream_common::mysql::{NamedLock, Session};
use likestream_common::redis::Survey;
use likestream_common::settings::CacheSettings;
use likestream_common::{Outage, Partition, Retry, Store, StoreError, StoreResult};
use metrics::counter;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::ConsumerSettings;
use crate::batch::commit_batch;
use crate::diagnosis::{diagnose, looks_healthy};
use crate::recovery::{Recovery, Takeover, recover};
use crate::schedule::due_groups;

/// How soon a full batch or a closed partition is noticed.
const SURVEY_INTERVAL: Duration = Duration::from_millis(100);
/// How soon a restored MySQL or a wanted recovery is noticed when nothing is being committed.
const COMPARE_INTERVAL: Duration = Duration::from_secs(1);
/// How long to stay away when other consumers hold all that is due.
const BUSY_PAUSE: Duration = Duration::from_millis(20);
const PARALLEL_TRANSACTIONS: usize = 2;
/// Deadlocks between consumers are routine. More than this in a row are worth a report.
const QUIET_CONTENTIONS: u32 = 3;
/// Longer than a frozen consumer can keep the `Serving` lock.
const QUIET_SUPERSEDED: Duration = Duration::from_secs(20);

/// Long enough for any healthy consumer to take the `Serving` lock once it is free.
const TAKEOVER_WAIT: Duration = Duration::from_millis(2500);

pub struct Worker<'a> {
    store: &'a Store,
    settings: &'a ConsumerSettings,
    cache: CacheSettings,
    name: &'a str,
    mysql_outage: Outage,
    compared_at: Option<Instant>,
    /// Holds the `Serving` lock, which tells consumers on another Redis that ours is the live one.
    serving: Option<Session>,
    takeover: Takeover,
    unclaimed_since: Option<Instant>,
    superseded_since: Option<Instant>,
    has_reported_superseded: bool,
    contentions: u32,
}

impl<'a> Worker<'a> {
    pub fn new(
        store: &'a Store,
        settings: &'a ConsumerSettings,
        cache: CacheSettings,
        name: &'a str,
    ) -> Self {
        Self {
            store,
            settings,
            cache,
            name,
            mysql_outage: Outage::new("mysql"),
            compared_at: None,
            serving: None,
            takeover: Takeover::Never,
            unclaimed_since: None,
            superseded_since: None,
            has_reported_superseded: false,
            contentions: 0,
        }
    }

    /// Fails only for what an operator must change.
    pub async fn run(
        mut self,
        mut woken: watch::Receiver<()>,
        shutdown: &CancellationToken,
    ) -> StoreResult<()> {
        let mut retry = Retry::new(Duration::from_millis(10), Duration::from_millis(500));
        while !shutdown.is_cancelled() {
            woken.mark_unchanged();
            match self.round().await {
                Ok(pause) => {
                    retry.reset();
                    self.contentions = 0;
                    if !pause.is_zero() {
                        let _ =
                            shutdown.run_until_cancelled(tokio::time::timeout(pause, woken.changed())).await;
                    }
                }
                Err(error @ StoreError::Setup(_)) => return Err(error),
                Err(error) => {
                    self.note_failure(&error).await;
                    shutdown.run_until_cancelled(retry.wait()).await;
                }
            }
        }
        self.stop_serving().await;
        Ok(())
    }

    /// Does what is due, and says how long to wait before looking again.
    async fn round(&mut self) -> StoreResult<Duration> {
        self.want_recovery_after_slot_move().await?;
        let survey = self.store.redis.survey().await?;
        let is_time_to_compare = self.compared_at.is_none_or(|at| at.elapsed() >= COMPARE_INTERVAL);
        if !looks_healthy(&survey) || (is_time_to_compare && !self.agrees_with_mysql(&survey).await?) {
            return self.recover().await;
        }

        let groups = due_groups(&survey, self.settings.flush_interval, self.settings.batch_size.into());
        let mut has_committed = false;
        for groups in groups.chunks(PARALLEL_TRANSACTIONS) {
            // Each runs to its end even if another fails, so that none is cut off before its acknowledgement.
            for result in join_all(groups.iter().map(|group| self.commit(group, &survey))).await {
                has_committed |= result?;
            }
            if has_committed {
                break;
            }
        }
        if is_time_to_compare || has_committed {
            self.mysql_outage.succeeded();
        }
        Ok(match (has_committed, groups.is_empty()) {
            (true, _) => Duration::ZERO,
            (false, false) => BUSY_PAUSE,
            (false, true) => SURVEY_INTERVAL
                .min(self.settings.flush_interval.saturating_sub(survey.oldest_age().unwrap_or_default())),
        })
    }

    async fn commit(&self, partitions: &[Partition], survey: &Survey) -> StoreResult<bool> {
        let batch_size = self.settings.batch_size as usize;
        let result = commit_batch(self.store, partitions, self.name, batch_size, self.cache, survey).await;
        if let Err(error) = &result
            && self.is_mysql_outage(error)
        {
            let _ = self.store.redis.note_error(partitions, error).await;
        }
        result
    }

    /// A move that is abandoned leaves the partition on its server, open, and short of some keys.
    async fn want_recovery_after_slot_move(&self) -> StoreResult<()> {
        if self.store.redis.has_met_slot_move() {
            let mut session = self.store.mysql.session().await?;
            session.want_recovery().await?;
            session.finish();
            self.store.redis.forget_slot_move();
        }
        Ok(())
    }

    async fn agrees_with_mysql(&mut self, survey: &Survey) -> StoreResult<bool> {
        let (mut session, is_serving) = match self.serving.take() {
            Some(session) => (session, true),
            None => (self.store.mysql.session().await?, false),
        };
        let rows = session.partitions().await?;
        let agrees = rows.len() == survey.partitions.len()
            && diagnose(survey, &rows, &session.database().await?, self.store.redis.database_id()).is_none();
        if is_serving || (agrees && session.try_lock(NamedLock::Serving, 0).await?) {
            self.serving = Some(session);
        } else {
            session.finish();
        }
        self.compared_at = Some(Instant::now());
        if agrees {
            (self.superseded_since, self.has_reported_superseded) = (None, false);
            (self.takeover, self.unclaimed_since) = (Takeover::From(survey.generation()), None);
        }
        Ok(agrees)
    }

    async fn recover(&mut self) -> StoreResult<Duration> {
        self.stop_serving().await;
        self.compared_at = None;
        let unclaimed_since = self.unclaimed_since.take();
        let has_waited = unclaimed_since.is_some_and(|since| since.elapsed() >= TAKEOVER_WAIT);
        match recover(self.store, if has_waited { Takeover::Always } else { self.takeover }).await? {
            Recovery::Settled => return Ok(Duration::ZERO),
            Recovery::UnderWay => {}
            Recovery::Unclaimed => self.unclaimed_since = unclaimed_since.or(Some(Instant::now())),
            Recovery::Superseded => self.report_superseded(),
        }
        Ok(SURVEY_INTERVAL)
    }

    fn report_superseded(&mut self) {
        let waited = self.superseded_since.get_or_insert_with(Instant::now).elapsed();

        if waited > QUIET_SUPERSEDED && !std::mem::replace(&mut self.has_reported_superseded, true) {
            tracing::error!(
                "committing nothing: other consumers serve this database from a newer Redis; \
                 check LIKESTREAM_REDIS_URL on all of them"
            );
        }
    }

    async fn stop_serving(&mut self) {
        if let Some(mut session) = self.serving.take()
            && session.unlock(NamedLock::Serving).await.is_ok()
        {
            session.finish();
        }
    }

    async fn note_failure(&mut self, error: &StoreError) {
        self.compared_at = None;
        if self.is_mysql_outage(error) {
            self.mysql_outage.failed(error);
        }
        let reason = match error {
            StoreError::Contention(_) => {
                self.contentions += 1;
                "contention"
            }
            StoreError::Mysql(_) => "mysql",
            StoreError::Closed => "closed",
            _ => {
                self.stop_serving().await;
                "redis"
            }
        };
        counter!("likestream_retries_total", "reason" => reason).increment(1);
    }

    fn is_mysql_outage(&self, error: &StoreError) -> bool {
        matches!(error, StoreError::Mysql(_))
            || (matches!(error, StoreError::Contention(_)) && self.contentions >= QUIET_CONTENTIONS)
    }
}
