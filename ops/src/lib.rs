//! likestream's commands for operators. Internal: no stable API.

pub mod bench;
pub mod dead_letters;
pub mod dev;
pub mod drain;
pub mod migrate;
mod progress;
mod repartition;
pub mod servers;
pub mod status;
mod table;
pub mod verify;
