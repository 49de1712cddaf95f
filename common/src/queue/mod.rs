//! Queued writes, after the write script has parked them: applying them, and knowing when parking is safe.

mod apply;
mod gate;
pub(crate) mod page;

pub use apply::Applier;
pub use gate::Gate;
