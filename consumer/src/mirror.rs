//! On a cluster, makes sure that targets have heard of a batch before it is committed.
//!
//! Ingest has nearly always done this, but it may have died between the two halves of a write. After the
//! commit it would be too late: a count loaded from MySQL would hold the change, and the mirror add it again.

use futures_util::future::try_join_all;
use likestream_common::mysql::{FinalState, Session};
use likestream_common::redis::{Mirror, MirrorRequest, Scope};
use likestream_common::settings::CacheSettings;
use likestream_common::{Generation, Store, StoreError, StoreResult};

use crate::load::{MAX_ROUNDS, load};

/// Keeps one call to a few milliseconds, since requests wait behind it.
const MIRRORS_PER_CALL: usize = 500;

/// The session's transaction must not have written any edge yet.
pub async fn mirror_batch(
    store: &Store,
    session: &mut Session,
    state: &FinalState,
    generation: Generation,
    cache: CacheSettings,
) -> StoreResult<()> {
    let redis = &store.redis;
    let split = state.iter().filter(|(pair, _)| redis.scope_of(&pair.actor) != redis.scope_of(&pair.target));
    let mirrors = split.map(|(pair, &change)| Mirror {
        pair: pair.clone(),
        change,
        generation,
        follows_committed: false,
    });
    let mut open: Vec<(Scope, MirrorRequest)> = Vec::new();
    for (scope, mirrors) in redis.by_scope(mirrors, |mirror| &mirror.pair.target) {
        let request = |mirrors: &[Mirror]| MirrorRequest {
            mirrors: mirrors.to_vec(),
            loads: Vec::new(),
            wants_counts: false,
        };
        open.extend(mirrors.chunks(MIRRORS_PER_CALL).map(|mirrors| (scope, request(mirrors))));
    }

    for _ in 0..MAX_ROUNDS {
        let calls =
            open.iter().map(|(scope, request)| redis.mirror(*scope, std::slice::from_ref(request), cache));
        let replies = try_join_all(calls).await?;
        for ((_, request), (ticket, mirrored)) in open.iter_mut().zip(replies) {
            if ticket.generation != generation {
                return Err(StoreError::Closed);
            }
            let mut counts = mirrored[0].counts.iter();
            request.mirrors.retain(|_| counts.next() == Some(&None));
            if !request.mirrors.is_empty() {
                request.loads.push(load(session, ticket, &mirrored[0].unknown).await?);
            }
        }
        open.retain(|(_, request)| !request.mirrors.is_empty());
        if open.is_empty() {
            return Ok(());
        }
    }
    Err(StoreError::Closed)
}
