//! The second step of a write on a cluster: the target's counter, set and pin.

use futures_util::future::try_join_all;
use likestream_common::StoreResult;
use likestream_common::redis::{Load, Mirror, MirrorRequest, Mirrored, Scope, TargetHalf, Ticket};

use super::gather::Call;
use super::servers::Servers;
use super::write::{Applied, Progress};
use super::{Failure, Graph};

#[derive(Clone, Copy)]
pub struct Mirrors(pub Scope);

impl Call for Mirrors {
    type Job = MirrorRequest;
    type Reply = (Ticket, Mirrored);

    const CAPACITY: usize = 500;

    fn weight(request: &MirrorRequest) -> usize {
        request.mirrors.len() + request.loads.iter().map(Load::rows).sum::<usize>() / 10
    }

    async fn run(&self, servers: &Servers, requests: &[MirrorRequest]) -> StoreResult<Vec<Self::Reply>> {
        let (ticket, replies) =
            servers.twice_if_stale(|| servers.store.redis.mirror(self.0, requests, servers.cache)).await?;
        Ok(replies.into_iter().map(|mirrored| (ticket, mirrored)).collect())
    }
}

impl Graph {
    /// Repeats are mirrored too: the write that they repeat may have lost its ingest half-way.
    pub(super) async fn mirror(&self, progress: &[Progress<'_>]) -> Result<(), Failure> {
        let open = progress.iter().filter(|progress| progress.target_count.get().is_none());
        let mut calls = Vec::new();
        for (scope, open) in self.servers.store.redis.by_scope(open, |progress| &progress.change.pair.target)
        {
            calls.push(self.mirror_in(scope, open));
        }
        try_join_all(calls).await.map(drop)
    }

    async fn mirror_in(&self, scope: Scope, mut open: Vec<&Progress<'_>>) -> Result<(), Failure> {
        let mut loads = Vec::new();
        loop {
            let mirrors = open
                .iter()
                .filter_map(|progress| Some(mirror_of(progress, progress.applied.get()?)))
                .collect();
            let (request, (ticket, mirrored)) = self.mirrors[scope.index()]
                .submit(MirrorRequest { mirrors, loads, wants_counts: true })
                .await?;
            for (progress, count) in open.iter().zip(mirrored.counts) {
                count.map(|count| progress.target_count.set(count));
            }
            open.retain(|progress| progress.target_count.get().is_none());
            if open.is_empty() {
                return Ok(());
            }
            loads = request.loads;
            loads.push(self.load(ticket, mirrored.unknown).await?);
        }
    }
}

fn mirror_of(progress: &Progress<'_>, Applied { generation, written }: &Applied) -> Mirror {
    Mirror {
        pair: progress.change.pair.clone(),
        change: written.state,
        generation: *generation,
        follows_committed: matches!(written.target, TargetHalf::NeedsMirror { follows_committed: true }),
    }
}
