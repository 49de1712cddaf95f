//! The Redis half of the store: one Lua script for each operation, each with a typed wrapper.

mod connection;
mod inspect;
mod keys;
mod loads;
mod page;
mod read;
mod recover;
mod release;
mod script;
mod server;
mod stream;
mod survey;
mod wake;
mod write;

use std::time::Duration;

pub use inspect::CachedNode;
pub use loads::{Load, LoadedSet, Ticket};
pub use page::{CachedPage, PageLoad};
pub use read::{Answer, Question};
pub use recover::Cause;
pub use server::ServerInfo;
pub use survey::{PartitionState, PartitionSurvey, Survey};
pub use write::{Limits, Outcome, WriteRequest, Written};

use self::connection::Connection;
use self::keys::Keys;
use crate::mysql::Identity;
use crate::settings::ServerSettings;
use crate::{Partition, Partitions, StoreResult};

pub struct Redis {
    connection: Connection,
    keys: Keys,
    database_id: String,
    /// The first argument of every script.
    scope: Vec<u8>,
}

impl Redis {
    pub(crate) fn new(
        settings: &ServerSettings,
        identity: &Identity,
        timeout: Duration,
    ) -> StoreResult<Self> {
        let keys = Keys::new(&settings.prefix, identity.partitions);
        Ok(Self {
            connection: Connection::new(&settings.redis_url, timeout)?,
            scope: script::scope(&identity.database_id, &keys),
            keys,
            database_id: identity.database_id.clone(),
        })
    }

    pub fn partitions(&self) -> Partitions {
        self.keys.partitions
    }

    pub fn stream_key(&self, partition: Partition) -> String {
        self.keys.stream(partition)
    }
}
