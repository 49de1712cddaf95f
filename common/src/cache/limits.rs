//! How much may wait in Redis before writes are refused.

use serde::Serialize;

use crate::service::BacklogSettings;
use crate::store::{Redis, Scope, ServerInfo};

/// What cannot be evicted may take this share of Redis's memory. The rest is left for cold reads.
const HELD_SHARE_OF_MEMORY: f64 = 0.6;
/// The greatest number that Lua holds exactly.
const NO_LIMIT: u64 = 1 << 53;

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct WriteLimits {
    backlog: u64,
    pinned: u64,
    bytes: u64,
}

impl WriteLimits {
    /// A script sees only its own scope, so each gets an equal share.
    pub fn new(redis: &Redis, scope: Scope, settings: BacklogSettings, server: &ServerInfo) -> Self {
        let share = |limit: u32| (u64::from(limit) / redis.scopes().len() as u64).max(1);
        let bytes =
            server.usable_bytes(scope).map_or(NO_LIMIT, |bytes| (bytes as f64 * HELD_SHARE_OF_MEMORY) as u64);
        Self { backlog: share(settings.max_backlog), pinned: share(settings.max_pinned), bytes: bytes.max(1) }
    }

    pub fn divided_by(self, parts: u64) -> Self {
        let part = |limit: u64| (limit / parts).max(1);
        Self { backlog: part(self.backlog), pinned: part(self.pinned), bytes: part(self.bytes) }
    }
}
