//! The first look of every read, which is also the last when all is cached.

use likestream_common::StoreResult;
use likestream_common::redis::{Peek, Peeked, Scope, Ticket};

use super::gather::Call;
use super::servers::Servers;

#[derive(Clone, Copy)]
pub struct Peeks(pub Scope);

impl Call for Peeks {
    type Job = Peek;
    /// `None` sends the caller to the scripts.
    type Reply = Option<(Ticket, Peeked)>;

    const CAPACITY: usize = 1500;

    fn weight(peek: &Peek) -> usize {
        match peek {
            Peek::Values(question) => question.size(),
            Peek::FirstPage { limit, .. } => *limit,
        }
    }

    async fn run(&self, servers: &Servers, peeks: &[Peek]) -> StoreResult<Vec<Self::Reply>> {
        let redis = &servers.store.redis;
        if let Some(Ticket { generation, .. }) = servers.last_ticket(self.0) {
            let uses = servers.recent.now(generation);
            let renews = |node: &_, part| uses.is_due(node, part);
            if let Some((ticket, replies)) =
                redis.peek(self.0, generation, peeks, servers.cache, renews).await
            {
                servers.note_ticket(self.0, ticket);
                return Ok(replies.into_iter().map(|peeked| Some((ticket, peeked))).collect());
            }
        }
        // This names the fault if there is one. If not, the next look will have the right generation.
        servers.note_ticket(self.0, servers.twice_if_stale(|| redis.ticket(self.0)).await?);
        Ok(peeks.iter().map(|_| None).collect())
    }
}
