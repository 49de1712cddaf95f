//! Reading the change feed, and waiting for news.

use std::time::{Duration, Instant, SystemTime};

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::log::{self, Bounds, LoggedChange};
use crate::model::{Relation, StoreError, StoreResult};
use crate::service::Batcher;
use crate::store::Database;

const LOOK_INTERVAL: Duration = Duration::from_millis(100);
const MAX_WAITING_READERS: usize = 500;

#[derive(Clone, Copy)]
pub enum Start {
    Oldest,
    Now,
    After(i64),
}

pub struct FeedQuery<'a> {
    pub start: Start,
    pub relation: Option<&'a Relation>,
    pub limit: usize,
    pub wait: Duration,
}

pub struct FeedPage {
    pub changes: Vec<LoggedChange>,
    pub position: i64,
}

pub struct ChangeFeed {
    database: Database,
    bounds: Batcher<(), Option<Bounds>>,
    waiting_readers: Semaphore,
}

impl ChangeFeed {
    pub fn start(database: &Database) -> Self {
        let bounds = Batcher::start(database.clone(), usize::MAX, |()| 1, read_bounds);
        Self { database: database.clone(), bounds, waiting_readers: Semaphore::new(MAX_WAITING_READERS) }
    }

    /// A shutdown ends the wait.
    pub async fn read(&self, wanted: &FeedQuery<'_>, shutdown: &CancellationToken) -> StoreResult<FeedPage> {
        let deadline = Instant::now() + wanted.wait;
        let mut read = self.read_once(wanted.start, self.bounds().await?, wanted).await?;
        let mut permit = None;
        while read.changes.is_empty() && Instant::now() < deadline && !shutdown.is_cancelled() {
            if permit.is_none() {
                let too_many = |_| StoreError::TooManyReaders(MAX_WAITING_READERS);
                permit = Some(self.waiting_readers.try_acquire().map_err(too_many)?);
            }
            tokio::time::sleep(until_next_look()).await;
            let bounds = self.bounds().await?;
            if bounds.head != read.position {
                read = self.read_once(Start::After(read.position), bounds, wanted).await?;
            }
        }
        Ok(read)
    }

    async fn bounds(&self) -> StoreResult<Bounds> {
        self.database.usage().deadline().limit(self.bounds.submit(())).await?.ok_or(StoreError::ChangesOff)
    }

    async fn read_once(&self, start: Start, bounds: Bounds, wanted: &FeedQuery<'_>) -> StoreResult<FeedPage> {
        let after = match start {
            Start::Oldest => bounds.pruned_through,
            Start::Now => bounds.head,
            Start::After(position) => position,
        };
        let read = |mut session| async move {
            let changes = log::read(&mut session, after, bounds.head, wanted.relation, wanted.limit).await?;
            let is_whole =
                !matches!(start, Start::After(_)) || log::can_resume_from(&mut session, after).await?;
            if is_whole { Ok(changes) } else { Err(StoreError::CursorExpired) }
        };
        let changes = self.database.side_read(read).await?;
        let position = changes.get(wanted.limit - 1).map_or(bounds.head, |last| last.position);
        Ok(FeedPage { changes, position })
    }
}

async fn read_bounds(database: Database, readers: Vec<()>) -> StoreResult<Vec<Option<Bounds>>> {
    Ok(vec![database.read(log::bounds).await?; readers.len()])
}

/// All readers look at the same moments, so that they share one query.
fn until_next_look() -> Duration {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    LOOK_INTERVAL - Duration::from_micros((now.as_micros() % LOOK_INTERVAL.as_micros()) as u64)
}
