//! The MySQL half of the store. Every statement runs on MySQL 8.4 and on MariaDB 10.11.

mod among;
mod changes;
mod commit;
mod database;
mod dead_letters;
mod imports;
mod lists;
mod lookups;
mod options;
mod partitions;
mod pool;
mod purges;
mod recount;
mod schema;
mod session;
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
