//! Refusing to load a relation that an import is writing to.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use likestream_common::mysql::Session;
use likestream_common::{Generation, Relation, StoreResult};

use super::gather::Call;
use super::servers::Servers;
use super::{Failure, Graph};

/// The generation in which no relation was found closed. An import starts a new one before it writes.
#[derive(Default)]
pub struct AllOpenIn(AtomicI64);

#[derive(Clone, Copy)]
pub struct ClosedRelations;

impl Call for ClosedRelations {
    type Job = ();
    type Reply = Vec<Relation>;

    const CAPACITY: usize = usize::MAX;

    fn weight((): &()) -> usize {
        1
    }

    async fn run(&self, servers: &Servers, waiters: &[()]) -> StoreResult<Vec<Self::Reply>> {
        let read = |mut session: Session| async move {
            session.check_is_primary().await?;
            let closed = session.closed_relations().await?;
            session.finish();
            Ok(closed)
        };
        Ok(vec![servers.read_mysql(read).await?; waiters.len()])
    }
}

impl Graph {
    /// Call between a ticket and its query.
    pub(super) async fn check_open(
        &self,
        generation: Generation,
        is_needed: impl Fn(&Relation) -> bool,
    ) -> Result<(), Failure> {
        if self.all_open_in.0.load(Relaxed) == generation.0 {
            return Ok(());
        }
        let ((), closed) = self.closed_relations.submit(()).await?;
        if closed.is_empty() {
            self.all_open_in.0.store(generation.0, Relaxed);
        }
        closed.into_iter().find(is_needed).map_or(Ok(()), |relation| Err(Failure::Importing(relation)))
    }
}
