//! likestream's vocabulary, settings and store. Internal: no stable API.

mod error;
#[path = "service/http/mod.rs"]
pub mod http;
#[path = "store/mysql/mod.rs"]
pub mod mysql;
#[path = "service/outage.rs"]
mod outage;
mod purge;
#[path = "store/redis/mod.rs"]
pub mod redis;
#[path = "service/retry.rs"]
mod retry;
#[path = "service/settings.rs"]
pub mod settings;
#[path = "health/status.rs"]
pub mod status;
mod store;
#[path = "service/telemetry.rs"]
pub mod telemetry;
#[path = "model/mod.rs"]
mod vocabulary;

pub use error::{StoreError, StoreResult};
pub use outage::Outage;
pub use retry::Retry;
pub use store::Store;
pub use vocabulary::*;
