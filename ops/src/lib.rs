//! likestream's commands for operators. Internal: no stable API.

pub mod bench;
mod contention;
pub mod dead_letters;
pub mod dev;
pub mod drain;
pub mod export;
pub mod import;
pub mod migrate;
mod progress;
pub mod purge;
mod recover;
mod repartition;
pub mod servers;
mod spreadsheet;
pub mod status;
mod table;
pub mod verify;
