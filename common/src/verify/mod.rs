//! Comparing counts with their edges, and the cache with MySQL, while the service runs.

mod cache;
mod counts;
mod inspect;

pub use cache::{CacheCheck, Findings};
pub use counts::{CountCheck, WrongCount, mend_counts, recount_if_wanted};
pub use inspect::{Counts, compare_counts};
