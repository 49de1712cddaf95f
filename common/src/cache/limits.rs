//! How much may wait in Redis before writes are refused.

use serde::Serialize;

use super::{Redis, Scope, ServerInfo};
use crate::settings::BacklogSettings;

/// What cannot be evicted may take this share of Redis's memory. The rest is left for cold reads.
const HELD_SHARE_OF_MEMORY: f64 = 0.6;
/// The greatest number that Lua holds exactly.
const NO_LIMIT: u64 = 1 << 53;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Limits {
    backlog: u64,
    pinned: u64,
    bytes: u64,
}

impl Limits {
    pub fn divided_by(self, parts: u64) -> Self {
        let [backlog, pinned, bytes] =
            [self.backlog, self.pinned, self.bytes].map(|limit| (limit / parts).max(1));
        Self { backlog, pinned, bytes }
    }
}

impl Redis {
    /// A script sees only its own scope, so each gets an equal share.
    pub fn limits(&self, scope: Scope, settings: BacklogSettings, server: &ServerInfo) -> Limits {
        let share = |limit: u32| (u64::from(limit) / self.reaches.len() as u64).max(1);
        let bytes =
            server.usable_bytes(scope).map_or(NO_LIMIT, |bytes| (bytes as f64 * HELD_SHARE_OF_MEMORY) as u64);
        Limits {
            backlog: share(settings.max_backlog),
            pinned: share(settings.max_pinned),
            bytes: bytes.max(1),
        }
    }
}
