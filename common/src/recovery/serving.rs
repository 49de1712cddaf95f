//! The named lock by which a consumer tells those on another Redis that its own is the live one.

use super::diagnosis::diagnose;
use crate::model::{StoreResult, Survey};
use crate::store::{NamedLock, Session, Store, checkpoints, database_row};

#[derive(Default)]
pub struct ServingLock {
    holder: Option<Session>,
}

impl ServingLock {
    /// Says whether MySQL agrees with the survey. If so, takes the lock where it is free.
    /// Call about once a second: that also keeps the lock's session alive.
    pub async fn compare_and_hold(&mut self, store: &Store, survey: &Survey) -> StoreResult<bool> {
        let is_held = self.holder.is_some();
        let mut session = match self.holder.take() {
            Some(session) => session,
            None => store.database.session().await?,
        };
        let checkpoints = checkpoints::read(&mut session).await?;
        let database = database_row::read(&mut session).await?;
        let agrees = checkpoints.len() == survey.partitions.len()
            && diagnose(survey, &checkpoints, &database, &store.redis.database_id).is_none();
        if is_held || (agrees && session.try_lock(NamedLock::Serving, 0).await?) {
            self.holder = Some(session);
        }
        Ok(agrees)
    }

    pub async fn release(&mut self) {
        if let Some(mut session) = self.holder.take() {
            // If this fails, the connection is closed, which frees the lock too.
            let _ = session.unlock(NamedLock::Serving).await;
        }
    }
}
