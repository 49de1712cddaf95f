//! The MySQL half of the store. Every statement runs on MySQL 8.4 and on MariaDB 10.11.

#[path = "../../edges/among.rs"]
mod among;
#[path = "../../changes/log.rs"]
mod changes;
#[path = "../../edges/rows.rs"]
mod commit;
#[path = "../database_row.rs"]
mod database;
#[path = "../../commit/dead_letters.rs"]
mod dead_letters;
#[path = "../../import/mod.rs"]
mod imports;
#[path = "../../edges/lists.rs"]
mod lists;
#[path = "../../edges/lookups.rs"]
mod lookups;
mod options;
#[path = "../checkpoints.rs"]
mod partitions;
mod pool;
#[path = "../../purge/progress.rs"]
mod purges;
#[path = "../../verify/counts.rs"]
mod recount;
#[path = "../schema.rs"]
mod schema;
mod session;
#[path = "../../import/source_table.rs"]
mod source_table;
mod sql;

pub use among::Among;
pub use changes::{ChangeLog, LoggedChange};
pub use commit::{FinalState, RowChange, RowsWritten};
pub use database::DatabaseRow;
pub use dead_letters::DeadLetter;
pub use partitions::PartitionRow;
pub use pool::{Mysql, Usage};
pub use purges::{Purge, PurgeJob, PurgeState};
pub use recount::{CountCheck, WrongCount};
pub use schema::{Identity, Migrated};
pub use session::{NamedLock, Session};
pub use source_table::SourceTable;
