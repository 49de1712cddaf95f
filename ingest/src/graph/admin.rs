//! What only operators ask for.

use likestream_common::mysql::{Purge, Session};
use likestream_common::status::Status;
use likestream_common::{Node, StoreError};

use super::{Failure, Graph};

const LISTED_PURGES: u32 = 25;

impl Graph {
    pub async fn status(&self) -> Result<Status, Failure> {
        self.in_time(async { Ok(self.servers.store.status(self.servers.timeout / 2).await?) }).await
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
