//! The Redis half of the store: one Lua script for each operation, each with a typed wrapper.

mod connection;
mod discovery;
#[path = "../../verify/inspect.rs"]
mod inspect;
mod keys;
#[path = "../../cache/limits.rs"]
mod limits;
#[path = "../../cache/nodes.rs"]
mod loads;
#[path = "../../cache/mirror.rs"]
mod mirror;
#[path = "router.rs"]
mod nodes;
#[path = "../owner.rs"]
mod owner;
#[path = "../../cache/page.rs"]
mod page;
#[path = "../../cache/peek.rs"]
mod peek;
#[path = "../../rate_limit/mod.rs"]
mod rate;
#[path = "../../cache/read.rs"]
mod read;
#[path = "../../model/cause.rs"]
mod recover;
#[path = "../../cache/release.rs"]
mod release;
mod scope;
mod script;
mod server;
#[path = "../../commit/stream.rs"]
mod stream;
#[path = "../../model/survey.rs"]
mod survey;
#[path = "url.rs"]
mod target;
#[path = "signals.rs"]
mod wake;
#[path = "../../cache/write.rs"]
mod write;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use inspect::CachedNode;
pub use keys::Part;
pub use limits::Limits;
pub use loads::{Load, LoadedSet, Ticket};
pub use mirror::{Mirror, MirrorRequest, Mirrored};
pub use page::{CachedPage, PageLoad};
pub use peek::{Peek, Peeked};
pub use rate::Rate;
pub use read::{Answer, Question};
pub use recover::Cause;
pub use scope::Scope;
pub use server::ServerInfo;
pub use survey::{PartitionState, PartitionSurvey, Survey};
pub use wake::Signal;
pub use write::{Outcome, TargetHalf, WriteRequest, Written};

use self::keys::Keys;
use self::nodes::Nodes;
use self::scope::Reach;
use self::target::{Mode, Target};
use crate::mysql::Identity;
use crate::settings::ServerSettings;
use crate::{Partition, Partitions, StoreResult};

pub struct Redis {
    nodes: Arc<Nodes>,
    keys: Keys,
    database_id: String,
    reaches: Vec<Reach>,
}

impl Redis {
    pub(crate) fn new(
        settings: &ServerSettings,
        identity: &Identity,
        timeout: Duration,
    ) -> StoreResult<Self> {
        Ok(Self::on(Nodes::new(Target::new(settings)?, timeout), &settings.prefix, identity))
    }

    fn on(nodes: Arc<Nodes>, prefix: &str, Identity { database_id, partitions }: &Identity) -> Self {
        let keys = Keys::new(prefix, *partitions);
        let reaches = Reach::all(database_id, &keys, nodes.target.mode == Mode::Cluster);
        Self { nodes, keys, database_id: database_id.clone(), reaches }
    }

    /// The same servers and prefix, with the keys of another number of partitions.
    pub fn with_partitions(&self, partitions: Partitions) -> Self {
        Self::on(
            self.nodes.clone(),
            self.keys.prefix(),
            &Identity { database_id: self.database_id.clone(), partitions },
        )
    }

    /// Whether a call was refused by a moving slot since [`Self::forget_slot_move`].
    pub fn has_met_slot_move(&self) -> bool {
        self.nodes.has_met_slot_move.load(Relaxed)
    }

    pub fn forget_slot_move(&self) {
        self.nodes.has_met_slot_move.store(false, Relaxed);
    }

    fn slot(&self, scope: Scope) -> u16 {
        self.reaches[scope.index()].slot
    }

    pub fn partitions(&self) -> Partitions {
        self.keys.partitions
    }

    pub fn stream_key(&self, partition: Partition) -> String {
        self.keys.stream(partition)
    }
}
