//! Reading the change feed, and waiting for news.

use std::time::{Duration, Instant, SystemTime};

use likestream_common::mysql::{ChangeLog, LoggedChange, Session};
use likestream_common::{Relation, StoreResult};
use tokio_util::sync::CancellationToken;

use super::gather::Call;
use super::servers::Servers;
use super::{Failure, Graph};

const LOOK_INTERVAL: Duration = Duration::from_millis(100);
pub const MAX_WAITING_READERS: usize = 500;

#[derive(Clone, Copy)]
pub enum Start {
    Oldest,
    Now,
    After(i64),
}

pub struct ChangesWanted<'a> {
    pub start: Start,
    pub relation: Option<&'a Relation>,
    pub limit: usize,
    pub wait: Duration,
}

pub struct ChangesRead {
    pub changes: Vec<LoggedChange>,
    pub position: i64,
}

#[derive(Clone, Copy)]
pub struct Heads;

impl Call for Heads {
    type Job = ();
    type Reply = Option<ChangeLog>;

    const CAPACITY: usize = usize::MAX;

    fn weight((): &()) -> usize {
        1
    }

    async fn run(&self, servers: &Servers, readers: &[()]) -> StoreResult<Vec<Self::Reply>> {
        let read =
            |mut session: Session| async move { session.change_log().await.inspect(|_| session.finish()) };
        Ok(vec![servers.read_mysql(read).await?; readers.len()])
    }
}

impl Graph {
    /// A shutdown ends the wait.
    pub async fn changes(
        &self,
        wanted: &ChangesWanted<'_>,
        shutdown: &CancellationToken,
    ) -> Result<ChangesRead, Failure> {
        let deadline = Instant::now() + wanted.wait;
        let mut read = self.read_changes(wanted.start, self.change_log().await?, wanted).await?;
        let mut place = None;
        while read.changes.is_empty() && Instant::now() < deadline && !shutdown.is_cancelled() {
            if place.is_none() {
                place = Some(self.waiting_readers.try_acquire().map_err(|_| Failure::TooManyReaders)?);
            }
            tokio::time::sleep(until_next_look()).await;
            let log = self.change_log().await?;
            if log.head != read.position {
                read = self.read_changes(Start::After(read.position), log, wanted).await?;
            }
        }
        Ok(read)
    }

    async fn change_log(&self) -> Result<ChangeLog, Failure> {
        self.in_time(self.heads.submit(())).await?.1.ok_or(Failure::ChangesOff)
    }

    async fn read_changes(
        &self,
        start: Start,
        log: ChangeLog,
        wanted: &ChangesWanted<'_>,
    ) -> Result<ChangesRead, Failure> {
        let after = match start {
            Start::Oldest => log.pruned_through,
            Start::Now => log.head,
            Start::After(position) => position,
        };
        let read = |mut session: Session| async move {
            let changes = session.changes(after, log.head, wanted.relation, wanted.limit).await?;
            let is_whole = !matches!(start, Start::After(_)) || session.can_resume_from(after).await?;
            session.finish();
            Ok(is_whole.then_some(changes))
        };
        let changes = self.read_aside(read).await?.ok_or(Failure::CursorExpired)?;
        let position = changes.get(wanted.limit - 1).map_or(log.head, |last| last.position);
        Ok(ChangesRead { changes, position })
    }
}

/// All readers look at the same moments, so that they share one query.
fn until_next_look() -> Duration {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    LOOK_INTERVAL - Duration::from_micros((now.as_micros() % LOOK_INTERVAL.as_micros()) as u64)
}
