//! What operators see of a deployment, and what its processes tell Redis for that.

mod heartbeat;
mod status;

pub use heartbeat::*;
pub use status::{PartitionStatus, Status, status};
