//! likestream's vocabulary, settings and store. Internal: no stable API.

mod error;
pub mod http;
pub mod mysql;
mod outage;
mod purge;
pub mod redis;
mod retry;
pub mod settings;
pub mod status;
mod store;
pub mod telemetry;
mod vocabulary;

pub use error::{StoreError, StoreResult};
pub use outage::Outage;
pub use retry::Retry;
pub use store::Store;
pub use vocabulary::*;
