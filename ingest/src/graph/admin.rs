//! What only operators ask for.

use futures_util::future::try_join_all;
use likestream_common::mysql::{DeadLetter, Purge, Session};
use likestream_common::redis::CachedNode;
use likestream_common::status::Status;
use likestream_common::{Node, StoreError};

use super::{Failure, Graph};

const LISTED_PURGES: u32 = 25;

impl Graph {
    pub async fn status(&self) -> Result<Status, Failure> {
        self.in_time(async { Ok(self.servers.store.status(self.servers.timeout / 2).await?) }).await
    }

    pub async fn dead_letters(&self) -> Result<Vec<DeadLetter>, Failure> {
        self.read_aside(|mut session: Session| async move {
            session.dead_letters(None).await.inspect(|_| session.finish())
        })
        .await
    }

    /// What Redis holds of each node, and its count in MySQL. Nothing is loaded.
    pub async fn compare(&self, nodes: &[Node]) -> Result<Vec<(CachedNode, i64)>, Failure> {
        let redis = &self.servers.store.redis;
        let inspect = |node: &Node| {
            let nodes = [node.clone()];
            async move { Ok::<_, Failure>(redis.inspect(redis.scope_of(&nodes[0].id), &nodes, false).await?.1) }
        };
        let cached = self.in_time(try_join_all(nodes.iter().map(inspect).collect::<Vec<_>>())).await?;
        let nodes = &nodes.iter().collect::<Vec<_>>();
        let read =
            |mut session: Session| async move { session.counts(nodes).await.inspect(|_| session.finish()) };
        Ok(cached.into_iter().flatten().zip(self.read_aside(read).await?).collect())
    }

    pub async fn start_purge(&self, nodes: &[Node]) -> Result<Purge, Failure> {
        let start = || async {
            let _place = self.side_places.acquire().await;
            self.servers.store.start_purge(nodes, self.servers.backlog).await.map_err(|error| match error {
                StoreError::Full => Failure::TooManyPurges,
                error => error.into(),
            })
        };
        self.when_open(start).await
    }

    pub async fn purge(&self, id: &str) -> Result<Option<Purge>, Failure> {
        self.read_aside(|mut session: Session| async move {
            session.purge(id).await.inspect(|_| session.finish())
        })
        .await
    }

    pub async fn recent_purges(&self) -> Result<Vec<Purge>, Failure> {
        let read = |mut session: Session| async move {
            session.recent_purges(LISTED_PURGES).await.inspect(|_| session.finish())
        };
        self.read_aside(read).await
    }
}
