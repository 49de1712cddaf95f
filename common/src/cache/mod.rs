//! Counters and sets in Redis: writing them, reading them, and filling them from MySQL.

mod best_effort;
mod limits;
mod loader;
mod lookaside;
mod mirror;
mod nodes;
mod page;
mod peek;
mod preload;
mod queued;
mod read;
mod reader;
mod recent;
mod release;
mod write;
mod writer;

pub(crate) use limits::WriteLimits;
pub use lookaside::Cache;
pub(crate) use mirror::Mirrors;
pub(crate) use nodes::SETS;
pub use reader::Reader;
pub use release::release_nodes;
pub use write::{Accepted, Written};
pub(crate) use write::{CHANGES_PER_CALL, Purpose, Write, WriteTerms};
pub use writer::Writer;
