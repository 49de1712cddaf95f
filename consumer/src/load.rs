//! Loading what Redis lacks for a consumer's own script calls.

use likestream_common::mysql::Session;
use likestream_common::redis::{Load, LoadedSet, Question, Ticket};
use likestream_common::{Pair, StoreResult};

/// Loads go stale only if Redis evicts or releases faster than MySQL answers. The work is then done again.
pub const MAX_ROUNDS: usize = 8;

/// The session must see only what is committed.
pub async fn load(session: &mut Session, ticket: Ticket, unknown: &Question) -> StoreResult<Load> {
    let counts = session.counts(&unknown.counts.iter().collect::<Vec<_>>()).await?;
    let pairs: Vec<Pair> = unknown
        .pairs
        .iter()
        .flat_map(|(node, peers)| peers.iter().map(|peer| node.pair_with(peer)))
        .collect();
    let mut stamps = session.edges(&pairs.iter().collect::<Vec<_>>()).await?.into_iter();
    let sets = unknown.pairs.iter().map(|(node, peers)| LoadedSet {
        node: node.clone(),
        is_whole: false,
        peers: peers.iter().cloned().zip(&mut stamps).collect(),
    });
    Ok(Load { ticket, counts: unknown.counts.iter().cloned().zip(counts).collect(), sets: sets.collect() })
}
