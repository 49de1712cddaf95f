//! Bringing Redis and MySQL back in step after either has gone back in time.

mod diagnosis;
mod pause;
mod queues;
mod recover;
mod repartition;
mod serving;

pub use diagnosis::looks_healthy;
pub use recover::{Recovery, Takeover, recover, register_metrics, request, request_after_slot_move, settle};
pub use repartition::repartition;
pub use serving::ServingLock;
