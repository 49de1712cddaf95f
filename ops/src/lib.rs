//! likestream's commands for operators. Internal: no stable API.

pub mod bench;
mod contention;
#[path = "commands/dead_letters.rs"]
pub mod dead_letters;
#[path = "commands/dev.rs"]
pub mod dev;
#[path = "commands/drain.rs"]
pub mod drain;
#[path = "commands/export.rs"]
pub mod export;
pub mod import;
#[path = "commands/migrate.rs"]
pub mod migrate;
#[path = "output/progress.rs"]
mod progress;
#[path = "commands/purge.rs"]
pub mod purge;
mod recover;
#[path = "../../common/src/recovery/repartition.rs"]
mod repartition;
pub mod servers;
#[path = "output/spreadsheet.rs"]
mod spreadsheet;
#[path = "commands/status.rs"]
pub mod status;
#[path = "output/table.rs"]
mod table;
#[path = "commands/verify/mod.rs"]
pub mod verify;
